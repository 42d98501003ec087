"""kdqn scale status, history, pause and resume"""

import argparse
import time
from typing import Any

from kdqn_daemon.cli import base, wording
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.scaling.resizing import NEED_ATTENTION, UNWELL

FIGURES = ("size", "wanted", "demand", "forecast")
STALE_CYCLES = 5

Rows = tuple[list[str], list[list[Any]]]


class Status(base.CheckingLister):
    """Show each autoscaled group. Exits with 1 if any needs attention.

    Demand and forecast are in fully busy members.

    Example:
      kdqn scale status --config-file /etc/kdqn/kdqn.conf
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Rows:
        from kdqn_daemon.store import scaling, values
        from kdqn_daemon.store.database import Database

        conf = base.load_config(args)
        with Database(conf).reading() as connection:
            groups = scaling.groups(connection)
            self.faults = list(filter(None, [values.get(connection, scaling.FILE_FAULT)]))
        stale_before = time.time() - max(STALE_CYCLES * conf.scaling.minute_seconds, 60)
        rows = []
        for name, group in groups.items():
            state, reason = group.status.get("state", "new"), group.status.get("reason", "")
            if group.status and group.status["time"] < stale_before:
                state, reason = (
                    "stale",
                    f"no daemon has looked since {wording.utc(group.status['time'])}",
                )
            elif group.paused and state not in UNWELL:
                state = "paused"
            if state in NEED_ATTENTION:
                self.faults.append(f"{name}: {reason}")
            rows.append([name, state, *_figures(group.status), reason])
        return ["group", "state", *FIGURES, "reason"], rows


class History(base.Lister):
    """Show the autoscaler's decisions with their reasons, oldest first.

    Example:
      kdqn scale history web --limit 20
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("group", nargs="?", help="by default, all groups")
        parser.add_argument("--limit", type=int, default=50, help="how many (default: 50)")
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Rows:
        from kdqn_daemon.store import scaling
        from kdqn_daemon.store.database import Database

        if not 0 < args.limit <= 10**9:
            raise KdqnError("--limit must be from 1 to 1000000000")
        with Database(base.load_config(args)).reading() as connection:
            decisions = scaling.decisions(connection, args.group, args.limit)
            if args.group and not decisions:
                _require_known([args.group], scaling.groups(connection))
        rows = [
            [
                wording.utc(row.time),
                row.name,
                row.record["state"],
                *_figures(row.record),
                row.record["reason"],
            ]
            for row in decisions
        ]
        return ["time", "group", "state", *FIGURES, "reason"], rows


class Pause(base.Command):
    """Stop resizing groups. They are still measured, and the pause survives a restart.

    Example:
      kdqn scale pause web
    """

    paused = True

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("groups", nargs="*", metavar="group", help="as in kdqn scale status")
        parser.add_argument("--all", action="store_true", help="every group")
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.store import scaling
        from kdqn_daemon.store.database import Database

        if bool(args.groups) == args.all:
            raise KdqnError("Name the groups, or give --all")
        state = "paused" if self.paused else "resumed"
        with Database(base.load_config(args)).writing() as connection:
            known = scaling.groups(connection)
            _require_known(args.groups, known)
            for name in dict.fromkeys(args.groups or known):
                if known[name].paused != self.paused:
                    scaling.update(connection, name, paused=self.paused)
                    record = {"time": time.time(), "state": state, "reason": "by an operator"}
                    scaling.add_decision(connection, name, record)


class Resume(Pause):
    """Resize paused groups again.

    Example:
      kdqn scale resume --all
    """

    paused = False


def _require_known(names: list[str], known: dict[str, Any]) -> None:
    for name in names:
        if name not in known:
            raise KdqnError(f"There is no group {name!r}; kdqn scale status lists them")


def _figures(record: dict[str, Any]) -> list[float | None]:
    return [None if record.get(key) is None else round(record[key], 2) for key in FIGURES]
