"""kdqn scale status, history, pause and resume"""

import argparse
from typing import Any

from kdqn_daemon.cli import base
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.words import utc


class Status(base.CheckingLister):
    """Show each autoscaled group. Exits with 1 if any needs attention.

    Demand and forecast are in fully busy members.

    Example:
      kdqn scale status --config-file /etc/kdqn/kdqn.conf
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import scaling

        groups, self.faults = scaling.status(base.load_config(args))
        return scaling.GroupStatus._fields, groups


class History(base.Lister):
    """Show the autoscaler's decisions with their reasons, oldest first.

    Example:
      kdqn scale history web --limit 20
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("group", nargs="?", help="by default, all groups")
        parser.add_argument("--limit", type=int, default=50, help="how many (default: 50)")
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import scaling

        if not 0 < args.limit <= 10**9:
            raise KdqnError("--limit must be from 1 to 1000000000")
        found = scaling.history(base.load_config(args), args.group, args.limit)
        return ["time", *scaling.GroupStatus._fields], [[utc(time), *each] for time, each in found]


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
        from kdqn_daemon.actions import scaling

        if bool(args.groups) == args.all:
            raise KdqnError("Name the groups, or give --all")
        scaling.set_paused(base.load_config(args), args.groups, self.paused)


class Resume(Pause):
    """Resize paused groups again.

    Example:
      kdqn scale resume --all
    """

    paused = False
