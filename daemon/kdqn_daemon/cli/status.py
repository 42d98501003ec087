import argparse
from typing import Any

from kdqn_daemon.cli import base, wording


class Status(base.ShowOne):
    """Show the daemon's mode, goal, model and counters, and what it lacks.

    Example:
      kdqn status --config-file /etc/kdqn/kdqn.conf
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.serving import control
        from kdqn_daemon.serving.commands import Commands

        status = control.ask(base.load_config(args).socket_path, Commands.status)
        return wording.fields(vars(status), args)
