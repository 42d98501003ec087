"""What the commands that move servers share."""

import argparse
import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from kdqn_daemon.cli import backends, base, cloud_arguments, wording

if TYPE_CHECKING:
    from openstack.connection import Connection
    from oslo_config import cfg

LOG = logging.getLogger(__name__)
OUTCOME = ("server", "source", "destination", "state", "note")


def add_cloud(parser: argparse.ArgumentParser) -> None:
    base.add_reason(parser)
    base.add_os_cloud(parser, "the daemon's [cloud], or else the OS_* variables")
    base.add_config_file(parser)


def say(line: str) -> None:
    """On standard error, so that JSON stays whole."""
    LOG.warning("%s", wording.printable(line))


@contextlib.contextmanager
def order(
    args: argparse.Namespace, action: str | None, subject: str
) -> Iterator[tuple["cfg.ConfigOpts", "Connection", Callable]]:
    """Yield the arguments of an order. With an action, it goes in the audit trail."""
    from kdqn_daemon.actions import mover, power_controller

    for module in (mover, power_controller):  # they would say each thing twice
        logging.getLogger(module.__name__).setLevel(logging.WARNING)
    with backends.recording(args, action, subject) if action else contextlib.nullcontext():
        conf = base.load_config(args)
        yield conf, cloud_arguments.connect(args, conf), say
