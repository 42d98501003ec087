"""The kdqn program."""

import importlib.metadata
import sys

from cliff import app, commandmanager

from kdqn_daemon.errors import KdqnError

# Help loads every one of these modules, so they import anything heavy inside take_action.
COMMANDS: dict[str, str] = {
    # Placement
    "status": "status:Status",
    "clusters": "clusters:Clusters",
    "explain": "explain:Explain",
    "goal": "goal:Goal",
    "generate": "generate:Generate",
    "replay": "replay:Replay",
    "compare": "compare:Compare",
    "train": "train:Train",
    # Cloud
    # Scaling
    "scale replay": "scale_replay:Replay",
    # Applications
    # Workflows
    "workflow plan": "workflow_plan:Plan",
    "workflow train": "workflow_train:Train",
}


class Kdqn(app.App):
    def __init__(self) -> None:
        manager = commandmanager.CommandManager()
        for name, target in COMMANDS.items():
            target = f"kdqn_daemon.cli.{target}"
            manager.commands[name] = importlib.metadata.EntryPoint(name, target, "kdqn")
        super().__init__(
            description="Learned placement, autoscaling and scheduling for OpenStack.",
            version=importlib.metadata.version("nova-kdqn"),
            command_manager=manager,
            deferred_help=True,
        )

    def interact(self) -> None:
        self.run_subcommand(["help"])


def main(argv: list[str]) -> int:
    try:
        return Kdqn().run(argv)
    except KdqnError as error:  # cliff prints errors itself, unless --debug is given
        print(error, file=sys.stderr)
        return 1
