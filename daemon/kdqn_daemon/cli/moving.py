"""What the commands that move servers share."""

import argparse
import logging
from typing import TYPE_CHECKING

from kdqn_daemon.cli import base, cloud_arguments, wording

if TYPE_CHECKING:
    from kdqn_daemon.backends.orders import Orders

LOG = logging.getLogger(__name__)
OUTCOME = ("server", "source", "destination", "state", "note")


def add_cloud(parser: argparse.ArgumentParser) -> None:
    cloud_arguments.add_os_cloud(parser, "the daemon's [cloud], or else the OS_* variables")
    base.add_config_file(parser)


def orders(args: argparse.Namespace) -> "Orders":
    """Its news goes to standard error, so that a table or JSON stays whole."""
    from kdqn_daemon.backends import mover
    from kdqn_daemon.backends.orders import Orders

    logging.getLogger(mover.__name__).setLevel(logging.WARNING)  # it would say each thing twice
    conf = base.load_config(args)
    cloud = cloud_arguments.connect(args, conf)
    return Orders(conf, cloud, lambda line: LOG.warning("%s", wording.printable(line)))
