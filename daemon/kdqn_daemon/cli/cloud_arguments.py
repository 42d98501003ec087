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

LOG = logging.getLogger(__name__)


def add_source(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--export", metavar="DIRECTORY", help="from kdqn export, and not the cloud")
    base.add_os_cloud(source, "the daemon's [cloud], or else the OS_* variables")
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

    if args.login:
        return args.login
    if connection.is_configured(conf) and not args.os_cloud:
        return connection.from_config(conf)
    return connection.from_clouds_yaml(args.os_cloud)


def tell(gaps: Iterable[str]) -> None:
    """On standard error, so that a table or JSON stays whole."""
    for gap in gaps:
        LOG.warning("Note: %s", wording.printable(gap))
