"""What the commands that move servers share."""

import argparse
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from kdqn_daemon.cli import base, cloud_arguments, wording

if TYPE_CHECKING:
    from openstack.connection import Connection
    from oslo_config import cfg

LOG = logging.getLogger(__name__)
OUTCOME = ("server", "source", "destination", "state", "note")


def add_cloud(parser: argparse.ArgumentParser) -> None:
    cloud_arguments.add_os_cloud(parser, "the daemon's [cloud], or else the OS_* variables")
    base.add_config_file(parser)


def arguments(args: argparse.Namespace) -> tuple["cfg.ConfigOpts", "Connection", Callable]:
    """Return those of an order. Its news goes to standard error, so that JSON stays whole."""
    from kdqn_daemon.actions import mover, power_controller

    for module in (mover, power_controller):  # they would say each thing twice
        logging.getLogger(module.__name__).setLevel(logging.WARNING)
    conf = base.load_config(args)
    cloud = cloud_arguments.connect(args, conf)
    return conf, cloud, lambda line: LOG.warning("%s", wording.printable(line))
