"""What the commands share."""

import argparse
import inspect
import os
from typing import TYPE_CHECKING, Any

from cliff import command, lister, show

from kdqn_daemon.cli import wording
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from oslo_config import cfg


class Command(command.Command):
    """A command whose docstring, with its example, is its help."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Declare the command's own arguments. Many need only the daemon's configuration."""
        add_config_file(parser)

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


class CheckingLister(Lister):
    """Prints rows, and then fails with the faults that take_action has listed, if any."""

    faults: list[str]

    def run(self, parsed_args: argparse.Namespace) -> int:
        self.faults = []
        super().run(parsed_args)
        if self.faults:
            raise KdqnError("\n".join(self.faults))
        return 0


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


def load_config(args: argparse.Namespace) -> "cfg.ConfigOpts":
    from kdqn_daemon import conf

    files = args.config_file or filter(None, [os.environ.get("KDQN_CONFIG_FILE")])
    return conf.load([f"--config-file={file}" for file in files])
