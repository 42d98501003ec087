"""kdqn scale status, history, pause and resume"""

import argparse
from typing import Any

from kdqn_daemon.cli import backends, base

COLUMNS = ("group", "state", "size", "wanted", "demand", "forecast", "reason")


class Status(base.Lister):
    """Show each autoscaled group. Exits with 1 if any needs attention.

    Demand and forecast are in fully busy members.

    Example:
      kdqn scale status --config-file /etc/kdqn/kdqn.conf
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import scaling

        return base.rows(COLUMNS, backends.of_daemon(args).call(scaling.status))


class History(base.Lister):
    """Show the autoscaler's decisions with their reasons, oldest first.

    Example:
      kdqn scale history web --limit 20
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("group", nargs="?", default="", help="by default, all groups")
        base.add_limit(parser)
        base.add_daemon(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import scaling

        found = backends.of_daemon(args).call(scaling.history, args.group, args.limit)
        return base.rows(("time", *COLUMNS), reversed(found))


class Pause(base.Order):
    """Stop resizing groups. They are still measured, and the pause survives a restart.

    Example:
      kdqn scale pause web
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("groups", nargs="*", metavar="group", help="as in kdqn scale status")
        parser.add_argument("--all", action="store_true", help="every group")
        super().add_arguments(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import scaling

        backends.of_daemon(args).call(scaling.pause, tuple(args.groups), args.all)


class Resume(Pause):
    """Resize paused groups again.

    Example:
      kdqn scale resume --all
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import scaling

        backends.of_daemon(args).call(scaling.resume, tuple(args.groups), args.all)
