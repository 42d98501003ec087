"""kdqn power status, reserve, history, pause, resume and wake"""

import argparse
import logging
import time
from typing import Any

from kdqn_daemon.cli import base, case_arguments, cloud_arguments, moving, wording
from kdqn_daemon.errors import KdqnError

LOG = logging.getLogger(__name__)
STALE_SECONDS = 1200  # one plan may take most of this


def _is_stale(last: dict[str, Any], conf: Any) -> bool:
    return time.time() - last["time"] > STALE_SECONDS + conf.power.interval


class Status(base.CheckingLister):
    """Show how many hosts sleep, and what room is kept awake. Exits with 1 if it needs attention.

    Example:
      kdqn power status --config-file /etc/kdqn/kdqn.conf
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.power import changes
        from kdqn_daemon.power.changes import PowerState
        from kdqn_daemon.store import power, values
        from kdqn_daemon.store.database import Database

        conf = base.load_config(args)
        with Database(conf).reading() as connection:
            present, is_paused = power.present(connection).values(), power.is_paused(connection)
            last = values.get(connection, power.STATUS, {})
        away = [each for each in present if each.state in changes.OPEN]
        failed = sorted(each.name for each in away if each.state == PowerState.FAILED)
        if conf.power.mode == "off":
            state, reason, last = "off", "[power] mode is off", {}
            if away:
                self.faults.append("Nothing will wake the hosts. Run kdqn power wake --all.")
        elif not last:
            state, reason = "new", "no daemon has planned since it was turned on"
        elif _is_stale(last, conf):
            state, reason = "stale", f"no daemon has looked since {wording.utc(last['time'])}"
        elif is_paused and last["state"] != "blind":
            state, reason = "paused", "hosts still wake, but none is put to sleep"
        else:
            state, reason = last["state"], last["reason"]
        if state in ("stale", "blind"):
            self.faults.append(wording.printable(reason))
        if failed:
            self.faults.append("Some hosts failed to wake; kdqn power history says why.")
        states = [each.state for each in present]
        shown = {
            "mode": conf.power.mode,
            "state": state,
            "marked": last.get("marked"),
            "asleep": states.count(PowerState.ASLEEP),
            "changing": len(away) - len(failed) - states.count(PowerState.ASLEEP),
            "would_sleep": states.count(PowerState.WOULD_SLEEP),
            "failed": ", ".join(failed),
            "missed_pct": last.get("missed_pct"),
            "reason": reason,
        }
        return list(shown), [list(shown.values())]


class Reserve(base.Lister):
    """Show, by zone and cluster, the hosts that sleep, and why the empty ones stay awake.

    Example:
      kdqn power reserve
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.power.reserve import Row
        from kdqn_daemon.store import power, values
        from kdqn_daemon.store.database import Database

        conf = base.load_config(args)
        with Database(conf).reading() as connection:
            last = values.get(connection, power.STATUS, {})
        if conf.power.mode == "off" or "reserve" not in last or _is_stale(last, conf):
            raise KdqnError("No daemon has planned lately; kdqn power status says why")
        return Row._fields, last["reserve"]


class History(base.Lister):
    """Show each step of hosts going to sleep and waking, with its reason, oldest first.

    Example:
      kdqn power history kvm12
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("host", nargs="?", help="as in kdqn hosts (default: all)")
        parser.add_argument(
            "--limit", type=case_arguments.between(int, 1, 10**9), default=50, help="default: 50"
        )
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.store import power
        from kdqn_daemon.store.database import Database

        with Database(base.load_config(args)).reading() as connection:
            found = power.latest(connection, args.limit, args.host)
        rows = [[wording.utc(each.time), each.name, each.state, each.reason] for each in found]
        return ("time", "host", "state", "reason"), rows


class Pause(base.Command):
    """Put no more hosts to sleep. Hosts still wake when needed. The pause survives a restart.

    Example:
      kdqn power pause
    """

    is_paused = True

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.store import power, values
        from kdqn_daemon.store.database import Database

        with Database(base.load_config(args)).writing() as connection:
            values.put(connection, power.PAUSED, self.is_paused)


class Resume(Pause):
    """Let the daemon put hosts to sleep again, after a pause or kdqn power wake --all.

    Example:
      kdqn power resume
    """

    is_paused = False


class Wake(base.CheckingLister):
    """Wake hosts that kdqn put to sleep, and wait for them. Exits with 1 unless all came back.

    It needs no daemon.

    Examples:
      kdqn power wake kvm12
      kdqn power wake --all
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", nargs="*", metavar="HOST", help="as in kdqn hosts")
        parser.add_argument("--all", action="store_true", help="every one; it also pauses sleep")
        moving.add_cloud(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import power_controller, waking
        from kdqn_daemon.power.changes import PowerState

        if bool(args.hosts) == args.all:
            raise KdqnError("Name some hosts, or else give --all")
        logging.getLogger(power_controller.__name__).setLevel(
            logging.CRITICAL
        )  # it would repeat our news
        conf = base.load_config(args)
        ends = waking.wake(
            conf,
            cloud_arguments.connect(args, conf),
            args.hosts,
            lambda line: LOG.warning("%s", wording.printable(line)),
        )
        if missing := sorted(each.name for each in ends if each.state != PowerState.AWAKE):
            self.faults.append(wording.printable(f"Not awake: {', '.join(missing)}"))
        return ("host", "state", "reason"), [[each.name, each.state, each.reason] for each in ends]
