import argparse
import logging
from typing import Any

from kdqn_daemon.cli import backends, base, wording

LOG = logging.getLogger(__name__)


class Remove(base.Lister):
    """Delete every host aggregate that the daemon has made, and no other.

    One that has metadata is in use, so it stays unless you force it.

    Example:
      kdqn aggregate remove --config-file /etc/kdqn/kdqn.conf
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--force", action="store_true", help="delete those in use too")
        base.add_reason(parser)
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import aggregates

        with backends.recording(args, "aggregate remove", "force" * args.force) as caller:
            conf = caller.conf
            changes, held_back = aggregates.remove(conf, args.force)
        for sentence in held_back:
            LOG.warning("%s. To delete it, add --force", wording.printable(sentence))
        if conf.aggregates.publish:
            LOG.warning("[aggregates] publish is still true, so a daemon will make them again")
        return ["change"], [[change] for change in changes]
