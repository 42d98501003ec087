import argparse
import contextlib
from typing import Any

from kdqn_daemon.cli import backends, base, wording
from kdqn_daemon.placement import goals


class Goal(base.ShowOne):
    """Show the goal in force and why; or fix or free that of the auto strategy.

    A change holds on this controller, across restarts, until you edit [placement] goal.

    Example:
      kdqn goal --fix energy=2,utilisation=1
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_reason(parser)
        base.add_config_file(parser)
        change = parser.add_mutually_exclusive_group()
        change.add_argument(
            "--fix", metavar="WEIGHTS", help=f"weights over {', '.join(goals.OBJECTIVES)}"
        )
        change.add_argument("--free", action="store_true", help="follow the pool's state again")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.serving import control
        from kdqn_daemon.serving.commands import Commands

        weights = None if args.fix is None else goals.parse(args.fix)._asdict()
        action = "goal free" if args.free else "goal fix"
        recording = backends.recording(args, action, args.fix or "", needs_database=False)
        with recording if weights or args.free else contextlib.nullcontext():
            socket_path = base.load_config(args).socket_path
            goal = control.ask(socket_path, Commands.goal, weights, args.free)
        return wording.fields(vars(goal), args)
