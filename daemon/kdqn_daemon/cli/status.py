import argparse
from typing import Any

from kdqn_daemon.cli import backends, base, wording


class Status(base.ShowOne):
    """Show the daemon's mode, goal, model and counters, and what it lacks.

    Example:
      kdqn status --config-file /etc/kdqn/kdqn.conf
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import status

        return wording.fields(vars(backends.of_daemon(args).call(status.status)), args)
