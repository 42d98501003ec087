"""What the commands share."""

import argparse
import inspect
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from cliff import command, lister, show

from kdqn_daemon.cli import wording
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.words import utc

if TYPE_CHECKING:
    from oslo_config import cfg

LONGEST_REASON = 500


class Command(command.Command):
    """A command whose docstring, with its example, is its help."""

    auth_required = True  # for the openstack command

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Declare the command's own arguments. Many need only to reach the daemon."""
        add_daemon(parser)

    def run(self, parsed_args: argparse.Namespace) -> int:
        """After its output, a command fails with whatever needs attention."""
        parsed_args.faults = self.faults = list[str]()
        manager = getattr(self.app, "client_manager", None)  # the openstack command's
        parsed_args.login = manager and manager.sdk_connection
        if name := getattr(self.app_args, "os_cloud", None):
            if "os_cloud" not in parsed_args:
                raise KdqnError(f"kdqn {self.cmd_name} takes no --os-cloud")
            parsed_args.os_cloud = name
        status = super().run(parsed_args)
        if self.faults:
            raise KdqnError("\n".join(map(wording.printable, self.faults)))
        return status

    def get_epilog(self) -> str:
        """cliff's reads the metadata of every installed package, to name the command's plugin."""
        return ""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.description = inspect.getdoc(self)
        parser.formatter_class = argparse.RawDescriptionHelpFormatter
        self.add_arguments(parser)
        return parser


class Lister(Command, lister.Lister):
    """Prints rows; take_action returns (column names, rows)."""

    def produce_output(self, parsed_args: argparse.Namespace, column_names: Any, data: Any) -> int:
        """Keep names from running as formulas in a spreadsheet, or as codes in a terminal."""
        data = ([str(each) if isinstance(each, str) else each for each in row] for row in data)
        if parsed_args.formatter not in wording.STRUCTURED:
            data = ([wording.cell(each, parsed_args.formatter) for each in row] for row in data)
        return super().produce_output(parsed_args, column_names, list(data))


class ShowOne(Command, show.ShowOne):
    """Prints one thing; take_action returns (field names, values)."""


def add_config_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-file",
        action="append",
        default=[],
        metavar="FILE",
        help="the daemon's configuration (default: $KDQN_CONFIG_FILE, or /etc/kdqn/kdqn.conf)",
    )


def add_os_cloud(parser: "argparse._ActionsContainer", default: str) -> None:
    parser.add_argument(
        "--os-cloud", metavar="NAME", help=f"entry of clouds.yaml (default: {default})"
    )


def add_daemon(parser: argparse.ArgumentParser) -> None:
    add_os_cloud(parser, "this controller's daemon, and no API")
    add_config_file(parser)


def add_reason(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reason",
        default="",
        type=lambda text: text[:LONGEST_REASON].encode(errors="replace").decode(),
        help="kept in the audit trail, beside your name",
    )


def add_limit(parser: argparse.ArgumentParser) -> None:
    def count(text: str) -> int:
        if not 1 <= int(text) <= 10**9:
            raise argparse.ArgumentTypeError("it must be from 1 to 1000000000")
        return int(text)

    parser.add_argument("--limit", type=count, default=50, help="how many (default: 50)")


class Order(Command):
    """A command that changes something."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_reason(parser)
        add_daemon(parser)


def rows(columns: Sequence[str], items: Iterable[Any]) -> tuple[Sequence[str], list[list[Any]]]:
    """Return those attributes of each item, as a Lister's result."""
    return columns, [
        [utc(each.time) if name == "time" else getattr(each, name) for name in columns]
        for each in items
    ]


def load_config(args: argparse.Namespace) -> "cfg.ConfigOpts":
    from kdqn_daemon import conf

    files = args.config_file or filter(None, [os.environ.get("KDQN_CONFIG_FILE")])
    return conf.load([f"--config-file={file}" for file in files])
