"""kdqn workflow run"""

import argparse
import contextlib
import functools
import importlib.util
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import base, workflow_arguments
from kdqn_daemon.cli.case_arguments import between
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from kdqn_daemon.workflows.declared import Task
    from kdqn_daemon.workflows.nodes import Node
    from kdqn_daemon.workflows.running.cluster import Cluster

MOST_LOCAL_WORKERS = 256
RESUME = "Finished tasks are kept; run the same command to go on."


class Run(base.ShowOne):
    """Plan a workflow, and run its commands on Dask workers.

    It starts its own workers on this machine, unless --scheduler is given. Logs and records go to
    the folder WORKFLOW.run. A second run skips the tasks whose results still hold.

    Example:
      kdqn workflow run words.yaml --directory work --gantt run.png
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("workflow", type=Path, metavar="WORKFLOW", help="our own YAML, or Pegasus 5 YAML")
        add("--directory", type=Path, help="where commands run (default: the workflow's folder)")
        workflow_arguments.add_shared(parser, nodes_required=False)
        cluster = parser.add_mutually_exclusive_group().add_argument
        count = between(int, 1, MOST_LOCAL_WORKERS)
        cluster("--workers", type=count, metavar="N", help="local ones (default: one a CPU)")
        cluster("--scheduler", metavar="ADDRESS", help="of a Dask cluster, as tls://HOST:8786")
        add("--tls-ca", metavar="FILE", help="the cluster's certificate authority")
        add("--tls-cert", metavar="FILE", help="this client's certificate")
        add("--tls-key", metavar="FILE", help="its key, if that is not in the same file")
        add("--retries", type=between(int, 0, 100), default=1, help="of each task (default: 1)")
        add("--again", action="store_true", help="run finished tasks too")
        add("--gantt", metavar="FILE", help="draw the run under its plan, as .png, .svg or .pdf")

    def run(self, parsed_args: argparse.Namespace) -> int:
        self._faults: list[str] = []
        super().run(parsed_args)
        if self._faults:
            raise KdqnError("\n".join([*self._faults, RESUME]))
        return 0

    def take_action(self, args: argparse.Namespace) -> Any:
        _check(args)
        from kdqn_daemon.workflows import declared, gantt, network, reading, runtimes, schedule
        from kdqn_daemon.workflows.running import (
            attempts,
            disk,
            dispatcher,
            journal,
            replanning,
            run,
            wiring,
        )

        if args.gantt:
            gantt.check_format(args.gantt)
        tasks, edges = reading.read_tasks(args.workflow)
        stated, name = workflow_arguments.runtimes(args), reading.name_of(args.workflow)
        planner = functools.partial(replanning.plan, weights=network.load(args.model))
        nodes, directory = _nodes(args), (args.directory or args.workflow.parent).resolve()
        with reading.naming(args.workflow):
            _check_tasks(tasks, directory)
            if not (blank := journal.RunHistory(directory, name)).folder.exists():
                wiring.edges(tasks, blank)  # a run that cannot begin leaves no folder
        with journal.opened(directory, name) as record:
            with disk.naming(record.folder):
                attempts.undo_all(record)
            with reading.naming(args.workflow):
                for task in tasks:
                    task.runtime = record.runtimes.get(task.name, task.runtime)
                if stated:
                    runtimes.apply(stated, tasks, name)
                runtimes.guess_the_rest(tasks)
                workflow, _ = declared.link(tasks, edges + wiring.edges(tasks, record))
            skipped = set() if args.again else record.finished(tasks, workflow)
            order = dispatcher.Dispatcher(workflow, planner, skipped)
            earlier = record.slots([tasks[index].name for index in skipped])
            resumed_at = max((slot.end for slot in earlier), default=0)
            work = run.Run(tasks, order, record, nodes, args.retries, resumed_at)
            if order.left:
                with _noting(work.faults), _cluster(args, nodes) as cluster:
                    work.carry_out(cluster)
            with _noting(work.faults):
                work.undo_open_attempts()
                if record.runtimes:
                    runtimes.write_runtimes(record.folder / "runtimes.csv", record.runtimes)
                    slots = record.slots([tasks[index].name for index in order.done])
                    schedule.write_schedule(record.folder / "schedule.csv", slots)
        if args.gantt and work.first_plan:
            gantt.draw_run(args.gantt, work.first_plan, work.slots)
        self._faults = work.faults
        fields = {
            "tasks": len(tasks),
            "skipped": len(skipped),
            "finished": len(work.slots),
            "unfinished": len(tasks) - len(order.done),
            "makespan": round(max((slot.end for slot in work.slots), default=0), 3),
            "planned": round(max((slot.end for slot in work.first_plan), default=0), 3),
            "plans": work.plans,
            "folder": str(record.folder),
        }
        return list(fields), list(fields.values())


@contextlib.contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    """A signal or an error ends the block, but not the command, which has a summary to give."""
    usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (KeyboardInterrupt, KdqnError) as error:
        faults.append(str(error) or "Interrupted.")
    finally:
        signal.signal(signal.SIGTERM, usual_handler)


def _check(args: argparse.Namespace) -> None:
    if not importlib.util.find_spec("distributed"):
        raise KdqnError("Running a workflow needs Dask: pip install '.[daemon,dask]'")
    if not args.scheduler and (args.tag or args.stack):
        raise KdqnError("--tag and --stack need --scheduler, which their servers' workers join")
    if args.workers and args.nodes:
        raise KdqnError("Give --workers or --nodes, not both")
    files = list(filter(None, [args.tls_ca, args.tls_cert, args.tls_key]))
    if (args.scheduler or "").startswith("tls://"):
        if not args.tls_ca or not args.tls_cert:
            raise KdqnError("A tls:// scheduler needs --tls-ca and --tls-cert")
    elif files:
        raise KdqnError("The --tls flags need a --scheduler that starts with tls://")
    for file in files:
        if not os.access(file, os.R_OK):
            raise KdqnError(f"Cannot read {file}")


def _check_tasks(tasks: list["Task"], directory: Path) -> None:
    if not directory.is_dir():
        raise KdqnError(f"the directory {directory} does not exist")
    for task in tasks:
        if not any(task.command):
            raise KdqnError(f"task {task.name!r} has no command; only YAML workflows can be run")


def _nodes(args: argparse.Namespace) -> list["Node"]:
    from kdqn_daemon.workflows.nodes import DEFAULT_BANDWIDTH, Node

    nodes = workflow_arguments.nodes(args, DEFAULT_BANDWIDTH)
    if args.scheduler:
        return nodes
    if len(nodes) > MOST_LOCAL_WORKERS:
        raise KdqnError(f"More than {MOST_LOCAL_WORKERS} nodes need a --scheduler")
    count = args.workers or len(os.sched_getaffinity(0))
    return nodes or [Node(f"local-{number + 1}", 1) for number in range(count)]


def _cluster(
    args: argparse.Namespace, nodes: list["Node"]
) -> contextlib.AbstractContextManager["Cluster"]:
    from kdqn_daemon.workflows.running import cluster

    if not args.scheduler:
        return cluster.embedded([node.name for node in nodes])
    tls = cluster.Tls(args.tls_ca, args.tls_cert, args.tls_key) if args.tls_ca else None
    return cluster.remote(args.scheduler, tls)
