"""Arguments of the commands that read a cloud."""

import argparse
import logging
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from kdqn_daemon.cli import base, wording
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from openstack.connection import Connection
    from oslo_config import cfg

    from kdqn_daemon.actions.planning import Reading
    from kdqn_daemon.fleet.history import History

LOG = logging.getLogger(__name__)


def add_os_cloud(parser: "argparse._ActionsContainer", default: str) -> None:
    parser.add_argument(
        "--os-cloud", metavar="NAME", help=f"entry of clouds.yaml (default: {default})"
    )


def add_source(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--export", metavar="DIRECTORY", help="from kdqn export, and not the cloud")
    add_os_cloud(source, "the daemon's [cloud], or else the OS_* variables")
    base.add_config_file(parser)


def optional_config(args: argparse.Namespace) -> "cfg.ConfigOpts":
    """For commands that need no daemon, whose file the user may not be allowed to read."""
    from kdqn_daemon import conf

    try:
        return base.load_config(args)
    except KdqnError as error:
        is_named = args.config_file or os.environ.get("KDQN_CONFIG_FILE")
        if is_named or not isinstance(error.__cause__, PermissionError):
            raise
        tell([f"{error}. Its settings, such as exclusions, do not count here."])
        return conf.load([], search=False)


def connect(args: argparse.Namespace, conf: "cfg.ConfigOpts") -> "Connection":
    from kdqn_daemon.cloud import connection

    if connection.is_configured(conf) and not args.os_cloud:
        return connection.from_config(conf)
    return connection.from_clouds_yaml(args.os_cloud)


def history(args: argparse.Namespace) -> "History":
    """Return the cloud that add_source() chose, as it is now, and say what is not known of it."""
    from kdqn_daemon.actions import histories
    from kdqn_daemon.simulation import exports

    if args.export:
        found = exports.read_history(args.export)
    else:
        conf = optional_config(args)
        found = histories.present(connect(args, conf), conf)
    tell(found.gaps)
    return found


def reading(args: argparse.Namespace) -> "Reading":
    """Return all that a plan rests on, from the source that add_source() chose, with its notes."""
    from kdqn_daemon.actions import planning

    conf = optional_config(args)
    found = (
        planning.exported(args.export, conf)
        if args.export
        else planning.Live(conf, connect(args, conf)).read()
    )
    tell(dict.fromkeys([*found.history.hazards, *found.history.gaps, *found.notes]))
    return found


def tell(gaps: Iterable[str]) -> None:
    """On standard error, so that a table or JSON stays whole."""
    for gap in gaps:
        LOG.warning("Note: %s", wording.printable(gap))
