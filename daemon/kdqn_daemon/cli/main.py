"""The kdqn program."""

import functools
import importlib.metadata
import io
import logging
import os
import sys
from typing import Any

from cliff import app, commandmanager

from kdqn_daemon.errors import KdqnError

# Help loads every one of these modules, so they import anything heavy inside take_action.
COMMANDS: dict[str, str] = {
    # Placement
    "status": "status:Status",
    "clusters": "clusters:Clusters",
    "hosts": "hosts:Hosts",
    "servers": "hosts:Servers",
    "explain": "explain:Explain",
    "goal": "goal:Goal",
    "generate": "generate:Generate",
    "replay": "replay:Replay",
    "compare": "compare:Compare",
    "train": "train:Train",
    "report": "report:Report",
    # Cloud
    "doctor": "doctor:Doctor",
    "audit": "audit:Audit",
    "export": "export:Export",
    "capacity": "capacity:Capacity",
    "failover": "failover:Failover",
    "model list": "model:List",
    "model promote": "model:Promote",
    "model rollback": "model:Rollback",
    "aggregate remove": "aggregate_remove:Remove",
    # Moves
    "rebalance plan": "rebalance:PlanMoves",
    "rebalance apply": "rebalance:Apply",
    "rebalance list": "rebalance:List",
    "rebalance show": "rebalance:Show",
    "rebalance approve": "rebalance:Approve",
    "rebalance reject": "rebalance:Reject",
    "rebalance status": "rebalance_watch:Status",
    "rebalance history": "rebalance_watch:History",
    "rebalance pause": "rebalance_watch:Pause",
    "rebalance resume": "rebalance_watch:Resume",
    "drain": "drain:Drain",
    "maintenance plan": "maintenance:PlanRound",
    "maintenance start": "maintenance:Start",
    "maintenance status": "maintenance:Status",
    "maintenance pause": "maintenance:Pause",
    "maintenance resume": "maintenance:Resume",
    "maintenance cancel": "maintenance:Cancel",
    "maintenance done": "maintenance:Done",
    # Sleeping hosts
    "power status": "power:Status",
    "power reserve": "power:Reserve",
    "power history": "power:History",
    "power pause": "power:Pause",
    "power resume": "power:Resume",
    "power wake": "power:Wake",
    # Scaling
    "scale status": "scale:Status",
    "scale history": "scale:History",
    "scale pause": "scale:Pause",
    "scale resume": "scale:Resume",
    "scale replay": "scale_replay:Replay",
    # Applications
    "app plan": "app_plan:PlanApp",
    "app deploy": "app_plan:Deploy",
    "app list": "app_manage:List",
    "app show": "app_manage:Show",
    "app delete": "app_manage:Delete",
    # Workflows
    "workflow plan": "workflow_plan:PlanWorkflow",
    "workflow run": "workflow_run:Run",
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

    def build_option_parser(self, *args: Any, **kwargs: Any) -> Any:
        parser = super().build_option_parser(*args, **kwargs)
        parser.add_argument(
            "--os-cloud", metavar="NAME", help="entry of clouds.yaml, to go through its kdqn API"
        )
        return parser

    def configure_logging(self) -> None:
        if file := self.options.log_file:
            try:
                open(file, "a", opener=functools.partial(os.open, mode=0o600)).close()
            except OSError as error:
                raise KdqnError(f"Cannot write {file}: {error.strerror}") from error
        super().configure_logging()

    def interact(self) -> None:
        self.run_subcommand(["help"])


def main(argv: list[str]) -> int:
    logging.getLogger("alembic").setLevel(logging.WARNING)  # cliff shows every library's INFO
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        return Kdqn().run(argv)
    except KdqnError as error:  # cliff prints errors itself, unless --debug is given
        print(error, file=sys.stderr)
        return 1
