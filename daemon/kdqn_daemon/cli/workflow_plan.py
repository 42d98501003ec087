"""kdqn workflow plan"""

import argparse
import math
from typing import Any

from kdqn_daemon.cli import base, workflow_arguments
from kdqn_daemon.errors import KdqnError


class PlanWorkflow(base.ShowOne):
    """Choose a node and a time for each task of a workflow.

    Prints the makespan beside HEFT's and a lower bound, in seconds. Several workflows share the
    nodes, and their tasks are then called WORKFLOW/TASK.

    Example:
      kdqn workflow plan survey.xml --nodes nodes.csv --schedule plan.csv --gantt plan.png
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("workflows", nargs="+", metavar="WORKFLOW", help="YAML, Pegasus DAX or WfFormat")
        workflow_arguments.add_shared(parser, nodes_required=True)
        add("--bandwidth", type=float, default=10, metavar="MIB_S", help="per node (default: 10)")
        add("--schedule", metavar="FILE", help="write task,node,start,end as CSV")
        add("--gantt", metavar="FILE", help="draw the schedule as .png, .svg or .pdf")
        add("--started", metavar="FILE", help="finished and running tasks: task,node,start,end")
        add("--now", type=float, metavar="SECONDS", help="default: the latest time in --started")
        add(
            "--method",
            choices=["default", "network", "nns", "heft"],
            default="default",
            help="default: the network and a short search, never worse than HEFT; "
            "network: one greedy pass; nns: as published",
        )
        add("--effort", type=float, default=1, help="scales the search (default: 1)")
        add("--seed", type=int, default=0, metavar="N", help="of the search (default: 0)")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.workflows import gantt, planner, reading, schedule, started

        _check(args)
        if args.gantt:
            gantt.check_format(args.gantt)
        workflow = reading.read_workflows(args.workflows, workflow_arguments.runtimes(args))
        nodes = workflow_arguments.nodes(args, args.bandwidth)
        done: dict[int, schedule.Slot] = {}
        now = 0.0
        if args.started:
            done, now = started.read_started(args.started, workflow, nodes, args.now)
        scheduler = planner.scheduler(args.method, args.model, args.effort, args.seed)
        outcome = planner.plan(workflow, nodes, scheduler, done, now)
        if args.schedule:
            schedule.write_schedule(args.schedule, outcome.slots)
        if args.gantt:
            gantt.draw(args.gantt, outcome, [node.name for node in nodes], now)
        fields = {
            "method": args.method,
            "tasks": len(workflow.tasks),
            "nodes": len(nodes),
            "makespan": round(outcome.makespan, 3),
            "heft": round(outcome.heft, 3),
            "lower_bound": round(outcome.lower_bound, 3),
        }
        return list(fields), list(fields.values())


def _check(args: argparse.Namespace) -> None:
    limits = {
        "bandwidth": (1e-6, 1e12),
        "effort": (0, 1e6),
        "seed": (0, math.inf),
        "now": (0, 1e18),
    }
    for option, (least, most) in limits.items():
        value = getattr(args, option)
        if value is not None and not least <= value <= most:
            raise KdqnError(f"--{option} must be from {least:g} to {most:g}, not {value}")
    if args.now is not None and not args.started:
        raise KdqnError("--now needs --started")
    if args.model and args.method == "heft":
        raise KdqnError("--method heft uses no --model")
