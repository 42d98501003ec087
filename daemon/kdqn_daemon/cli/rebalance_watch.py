"""kdqn rebalance status, history, pause and resume"""

import argparse
from typing import Any

from kdqn_daemon.cli import backends, base


class Status(base.Lister):
    """Show what the rebalancer is doing. Exits with 1 if it needs attention.

    Example:
      kdqn rebalance status --config-file /etc/kdqn/kdqn.conf
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import rebalancer

        status = backends.of_daemon(args).call(rebalancer.status)
        return base.rows(list(vars(status)), [status])


class History(base.Lister):
    """Show the moves that were planned, with their reasons and how they ended, oldest first.

    Example:
      kdqn rebalance history --limit 20
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("server", nargs="?", default="", help="its UUID (default: all servers)")
        base.add_limit(parser)
        base.add_daemon(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import rebalancer

        moves = backends.of_daemon(args).call(rebalancer.history, args.server, args.limit)
        return base.rows(list(rebalancer.PlannedMove.__annotations__)[1:], reversed(moves))


class Pause(base.Order):
    """Stop the daemon's moves, and cancel all that wait. The pause survives a restart.

    Moves that are under way go on. kdqn rebalance apply and kdqn drain still work.

    Example:
      kdqn rebalance pause
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import rebalancer

        backends.of_daemon(args).call(rebalancer.pause)


class Resume(base.Order):
    """Let the daemon move servers again, after a pause or after failures.

    The servers and hosts that were set aside are tried again too.

    Example:
      kdqn rebalance resume
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import rebalancer

        backends.of_daemon(args).call(rebalancer.resume)
