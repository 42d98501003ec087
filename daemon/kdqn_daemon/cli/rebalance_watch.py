"""kdqn rebalance status, history, pause and resume"""

import argparse
from typing import Any

from kdqn_daemon.cli import base, case_arguments, wording
from kdqn_daemon.words import utc


class Status(base.CheckingLister):
    """Show what the rebalancer is doing. Exits with 1 if it needs attention.

    Example:
      kdqn rebalance status --config-file /etc/kdqn/kdqn.conf
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import rebalancer

        status = rebalancer.status(base.load_config(args))
        if status.needs_attention:
            self.faults.append(wording.printable(status.reason))
        return status._fields, [status]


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
        from kdqn_daemon.actions import rebalancer

        moves = rebalancer.history(base.load_config(args), args.server, args.limit)
        found = [each.shown() for each in moves]
        rows = [each | {"time": utc(each["time"])} for each in found]
        return rebalancer.HISTORY_FIELDS, [list(row.values()) for row in rows]


class Pause(base.Command):
    """Stop the daemon's moves, and cancel all that wait. The pause survives a restart.

    Moves that are under way go on. kdqn rebalance apply and kdqn drain still work.

    Example:
      kdqn rebalance pause
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import rebalancer

        rebalancer.pause(base.load_config(args))


class Resume(Pause):
    """Let the daemon move servers again, after a pause or after failures.

    The servers and hosts that were set aside are tried again too.

    Example:
      kdqn rebalance resume
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import rebalancer

        rebalancer.resume(base.load_config(args))
