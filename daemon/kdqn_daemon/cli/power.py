"""kdqn power status, reserve, history, pause, resume and wake"""

import argparse
import logging
import time
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import backends, base, cloud_arguments, moving

if TYPE_CHECKING:
    from kdqn_daemon.actions.power import PowerStep

COLUMNS = ("host", "state", "reason")
POLL_SECONDS, PATIENCE_SECONDS = 2, 1800


class Status(base.Lister):
    """Show how many hosts sleep, and what room is kept awake. Exits with 1 if it needs attention.

    Example:
      kdqn power status --config-file /etc/kdqn/kdqn.conf
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import power

        status = backends.of_daemon(args).call(power.status)
        return base.rows(list(vars(status)), [status])


class Reserve(base.Lister):
    """Show, by zone and cluster, the hosts that sleep, and why the empty ones stay awake.

    Example:
      kdqn power reserve
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import power
        from kdqn_daemon.power.reserve import Row

        return Row._fields, backends.of_daemon(args).call(power.reserve)


class History(base.Lister):
    """Show each step of hosts going to sleep and waking, with its reason, oldest first.

    Example:
      kdqn power history kvm12
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("host", nargs="?", default="", help="as in kdqn hosts (default: all)")
        base.add_limit(parser)
        base.add_daemon(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import power

        found = backends.of_daemon(args).call(power.history, args.host, args.limit)
        return base.rows(("time", "host", "state", "reason"), reversed(found))


class Pause(base.Order):
    """Put no more hosts to sleep. Hosts still wake when needed. The pause survives a restart.

    Example:
      kdqn power pause
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import power

        backends.of_daemon(args).call(power.pause)


class Resume(base.Order):
    """Let the daemon put hosts to sleep again, after a pause or kdqn power wake --all.

    Example:
      kdqn power resume
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import power

        backends.of_daemon(args).call(power.resume)


class Wake(base.Lister):
    """Wake hosts that kdqn put to sleep, and wait for them. Exits with 1 unless all came back.

    On a controller it needs no daemon. Through the API, the leading daemon wakes them.

    Examples:
      kdqn power wake kvm12
      kdqn power wake --all
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", nargs="*", metavar="HOST", help="as in kdqn hosts")
        parser.add_argument("--all", action="store_true", help="every one; it also pauses sleep")
        moving.add_cloud(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import power, power_controller, waking

        waking.require_choice(args.hosts, args.all)
        if api := backends.api(args):
            return base.rows(COLUMNS, self._checked(_by_the_leader(api, args.hosts)))
        # It would repeat our news.
        logging.getLogger(power_controller.__name__).setLevel(logging.CRITICAL)
        subject = "all" if args.all else f"hosts {' '.join(args.hosts)}"
        with backends.recording(args, "power wake", subject, needs_database=False) as caller:
            cloud = cloud_arguments.connect(args, caller.conf)
            ends = waking.wake(caller, cloud, args.hosts, moving.say)
            return base.rows(COLUMNS, self._checked(list(map(power.step_of, ends))))

    def _checked(self, ends: "list[PowerStep]") -> "list[PowerStep]":
        if missing := sorted(each.host for each in ends if each.state != "awake"):
            self.faults.append(f"Not awake: {', '.join(missing)}")
        return ends


def _by_the_leader(api: backends.Backend, hosts: list[str]) -> "list[PowerStep]":
    from kdqn_daemon.actions import power, waking
    from kdqn_daemon.power import changes

    names = hosts or [each.host for each in api.call(power.present) if each.state in changes.OPEN]
    api.call(power.wake, tuple(hosts), not hosts)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        steps = [each for each in api.call(power.present) if each.host in names]
        if not any(waking.is_changing(each.state) for each in steps) or time.monotonic() > deadline:
            return steps
        # One that was shutting down can be woken only now.
        if asleep := tuple(each.host for each in steps if each.state == "asleep"):
            api.call(power.wake, asleep)
        time.sleep(POLL_SECONDS)
