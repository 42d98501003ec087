"""kdqn rebalance status, history, pause and resume"""

import argparse
import time
from typing import Any

from kdqn_daemon.cli import base, case_arguments, wording

STALE_SECONDS = 1200  # one plan may take most of this
UNWELL = ("stopped", "blind", "stale")


class Status(base.CheckingLister):
    """Show what the rebalancer is doing. Exits with 1 if it needs attention.

    Example:
      kdqn rebalance status --config-file /etc/kdqn/kdqn.conf
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.conf import rebalancing as options
        from kdqn_daemon.rebalancing import limits
        from kdqn_daemon.store import moves, values
        from kdqn_daemon.store.database import Database

        conf, now = base.load_config(args), time.time()
        with Database(conf).reading() as connection:
            switches, last = moves.switches(connection), values.get(connection, moves.STATUS)
            records, under_way = moves.remembered(connection, now), moves.under_way(connection)
        if switches.stopped:
            state, reason = "stopped", f"{switches.stopped}. kdqn rebalance resume starts it again"
        elif switches.paused:
            state, reason = "paused", "by an operator"
        elif conf.rebalancing.mode == "off":
            state, reason = "off", "[rebalancing] mode is off"
        elif not last or last["state"] in ("stopped", "paused"):
            state, reason = "new", "no daemon has planned since it was turned on or resumed"
        elif now - last["time"] > STALE_SECONDS:
            state, reason = "stale", f"no daemon has looked since {wording.utc(last['time'])}"
        else:
            state, reason = last["state"], last["reason"]
        if state in UNWELL:
            self.faults.append(wording.printable(reason))
        restraints = limits.restraints(records, options.limits(conf), now)
        names = {each.move.destination: each.destination_name for each in records}
        names |= {each.move.source: each.source_name for each in records}
        shown = {
            "mode": conf.rebalancing.mode,
            "state": state,
            "moves_in_24_hours": restraints.spent,
            "moves_per_day": conf.rebalancing.moves_per_day,
            "open": len(under_way),
            "servers_set_aside": sum("set aside" in why for why in restraints.resting.values()),
            "hosts_set_aside": ", ".join(sorted(names[host] for host in restraints.set_aside)),
            "reason": reason,
        }
        return list(shown), [list(shown.values())]


class History(base.Lister):
    """Show the moves that were planned, with their reasons and how they ended, oldest first.

    Example:
      kdqn rebalance history --limit 20
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("server", nargs="?", help="its UUID (default: all servers)")
        parser.add_argument(
            "--limit", type=case_arguments.between(int, 1, 10**9), default=50, help="default: 50"
        )
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.store import moves
        from kdqn_daemon.store.database import Database

        with Database(base.load_config(args)).reading() as connection:
            found = [each.shown() for each in moves.latest(connection, args.limit, args.server)]
        rows = [each | {"time": wording.utc(each["time"])} for each in found]
        return moves.SHOWN, [list(row.values()) for row in rows]


class Pause(base.Command):
    """Stop the daemon's moves, and cancel all that wait. The pause survives a restart.

    Moves that are under way go on. kdqn rebalance apply and kdqn drain still work.

    Example:
      kdqn rebalance pause
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.store import moves
        from kdqn_daemon.store.database import Database

        with Database(base.load_config(args)).writing() as connection:
            moves.set_switches(connection, paused=True)
            moves.cancel_waiting(connection, "an operator paused the rebalancer", time.time())


class Resume(Pause):
    """Let the daemon move servers again, after a pause or after failures.

    The servers and hosts that were set aside are tried again too.

    Example:
      kdqn rebalance resume
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.store import moves
        from kdqn_daemon.store.database import Database

        with Database(base.load_config(args)).writing() as connection:
            now = time.time()
            moves.set_switches(connection, paused=False, stopped="", resumed=now, counted=now)
