"""Workflows' graphs, really run on unlike Dask workers: by kdqn, by HEFT's plan and by Dask alone.

python -m benchmarks.workflow_execution --nodes NODES.csv FILE...

Each task sleeps for its runtime over its worker's speed. Runtimes are scaled to a mean of 0.4 s,
and each is then off by a random factor that no scheduler is told, the same for all three.
"""

import argparse
import dataclasses
import functools
import logging
import statistics
import tempfile
import time
from pathlib import Path

import distributed
import numpy as np

from kdqn_daemon.workflows import declared, network, reading
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.heft import heft
from kdqn_daemon.workflows.nodes import Node, read_nodes
from kdqn_daemon.workflows.running import command, journal, replanning
from kdqn_daemon.workflows.running.cluster import Cluster
from kdqn_daemon.workflows.running.dispatcher import Dispatcher
from kdqn_daemon.workflows.running.run import Run

MEAN_SECONDS = 0.4
NOISE = 0.25  # the standard deviation of the factor's logarithm
SLEEP = ["sh", "-c", 'exec sleep "$(($1 / SPEED))e-3"', "sh"]  # microseconds over thousandths


class FixedPlan(Dispatcher):
    def has_drifted(self, now: float) -> bool:
        return False


def scaled(path: Path, nodes: list[Node]) -> tuple[list[declared.Task], Workflow]:
    tasks, edges = reading.read_tasks(path)
    workflow, _ = declared.link(tasks, edges)
    speed = statistics.mean(node.speed for node in nodes)
    stated = np.multiply(workflow.runtimes, MEAN_SECONDS * speed / np.mean(workflow.runtimes))
    real = stated * np.random.default_rng(0).lognormal(-(NOISE**2) / 2, NOISE, len(tasks))
    for task, seconds in zip(tasks, real, strict=True):
        task.command, task.reads, task.writes = [*SLEEP, str(round(seconds * 1e6))], {}, {}
    return tasks, dataclasses.replace(workflow, runtimes=stated.tolist())


def by_plan(
    cluster: Cluster, tasks: list[declared.Task], nodes: list[Node], dispatcher: Dispatcher
) -> float:
    """The time includes all planning."""
    with tempfile.TemporaryDirectory() as folder, journal.opened(Path(folder), "run") as record:
        run, began = Run(tasks, dispatcher, record, nodes, retries=0), time.monotonic()
        run.carry_out(cluster)
        assert not run.faults, run.faults
        return time.monotonic() - began


def _after(job: command.Job, *_parents: object) -> tuple[float, str]:
    return command.execute(job)


def by_dask(client: distributed.Client, tasks: list[declared.Task], workflow: Workflow) -> float:
    """The whole graph at once. A key starts with the task's stage, whose time Dask learns."""
    depth: dict[int, int] = {}
    for task in workflow.parents_first():
        depth[task] = 1 + max((depth[parent] for parent in workflow.parents[task]), default=0)
    began = time.monotonic()
    keys = [(f"stage{depth[task]}at{began}", task) for task in range(len(tasks))]
    graph = {
        key: (
            functools.partial(_after, command.Job(task.command, {}, "/", "/dev/null")),
            *(keys[parent] for parent in parents),
        )
        for key, task, parents in zip(keys, tasks, workflow.parents, strict=True)
    }
    assert not any(fault for _, fault in client.get(graph, keys))
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--nodes", required=True)
    parser.add_argument("files", nargs="+", type=Path)
    args = parser.parse_args()
    nodes, ratios = read_nodes(args.nodes), []
    ours = functools.partial(replanning.plan, weights=network.load())
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = local | {"nthreads": 1, "silence_logs": logging.ERROR}
    workers = {
        node.name: {
            "cls": distributed.Nanny,
            "options": options | {"env": {"SPEED": round(1000 * node.speed)}},
        }
        for node in nodes
    }
    scheduler = {"cls": distributed.Scheduler, "options": local | {"dashboard": False}}
    with (
        distributed.SpecCluster(workers, scheduler, silence_logs=logging.ERROR) as processes,
        distributed.Client(processes) as client,
    ):
        cluster = Cluster(client, processes.scheduler_address)
        print("| Workflow | Tasks | kdqn, s | HEFT's plan | Dask's scheduler |")
        for number, path in enumerate([args.files[0], *args.files]):
            tasks, workflow = scaled(path, nodes)
            seconds = by_plan(cluster, tasks, nodes, Dispatcher(workflow, ours))
            fixed = by_plan(cluster, tasks, nodes, FixedPlan(workflow, lambda p, _: heft(p)))
            rivals = fixed / seconds, by_dask(client, tasks, workflow) / seconds
            if number:  # the first round loads and compiles
                ratios.append(rivals)
                cells = " | ".join(f"{ratio:.3f}" for ratio in rivals)
                print(f"| {path.stem} | {len(tasks)} | {seconds:.1f} | {cells} |", flush=True)
    for name, column in zip(("HEFT's plan", "Dask"), zip(*ratios, strict=True), strict=True):
        wins = f"longer in {sum(ratio > 1 for ratio in column)} of {len(column)}"
        print(f"{name}: {statistics.geometric_mean(column):.3f} of kdqn's time; {wins}")


if __name__ == "__main__":
    main()
