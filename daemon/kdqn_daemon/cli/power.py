"""kdqn power status, reserve, history, pause, resume and wake"""

import argparse
import logging
from typing import Any

from kdqn_daemon.cli import base, case_arguments, cloud_arguments, moving, wording
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.words import utc

LOG = logging.getLogger(__name__)


class Status(base.CheckingLister):
    """Show how many hosts sleep, and what room is kept awake. Exits with 1 if it needs attention.

    Example:
      kdqn power status --config-file /etc/kdqn/kdqn.conf
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import power

        status, faults = power.status(base.load_config(args))
        self.faults += map(wording.printable, faults)
        return status._fields, [status]


class Reserve(base.Lister):
    """Show, by zone and cluster, the hosts that sleep, and why the empty ones stay awake.

    Example:
      kdqn power reserve
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import power
        from kdqn_daemon.power.reserve import Row

        return Row._fields, power.reserve(base.load_config(args))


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
        from kdqn_daemon.actions import power

        found = power.history(base.load_config(args), args.host, args.limit)
        rows = [[utc(each.time), each.name, each.state, each.reason] for each in found]
        return ("time", "host", "state", "reason"), rows


class Pause(base.Command):
    """Put no more hosts to sleep. Hosts still wake when needed. The pause survives a restart.

    Example:
      kdqn power pause
    """

    is_paused = True

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import power

        power.set_paused(base.load_config(args), self.is_paused)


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
        # It would repeat our news.
        logging.getLogger(power_controller.__name__).setLevel(logging.CRITICAL)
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
