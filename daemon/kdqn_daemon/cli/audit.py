import argparse
from typing import Any

from kdqn_daemon.cli import backends, base

COLUMNS = ("time", "actor", "via", "action", "subject", "reason", "outcome", "actor_id")


class Audit(base.Lister):
    """Show who or what did each thing, when and why, oldest first.

    Example:
      kdqn audit --people --limit 20
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--people", action="store_true", help="leave out the daemon's steps")
        base.add_limit(parser)
        base.add_daemon(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import audit

        found = backends.of_daemon(args).call(audit.trail, args.people, args.limit)
        return base.rows(COLUMNS[: -1 if args.formatter == "table" else None], reversed(found))
