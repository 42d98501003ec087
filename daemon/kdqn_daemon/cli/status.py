import argparse
from typing import Any

from kdqn_daemon.cli import base, wording


class Status(base.ShowOne):
    """Show the daemon's mode, goal, model and counters, and what it lacks.

    Example:
      kdqn status --config-file /etc/kdqn/kdqn.conf
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        return wording.fields(base.call_daemon(args, "status"), args)
