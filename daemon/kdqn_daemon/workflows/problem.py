"""Turn a workflow, its nodes and what has already run into the arrays that the planners use."""

import heapq
from collections.abc import Mapping, Sequence

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.kernels.types import Floats, Ints, Problem
from kdqn_daemon.workflows.nodes import MIB, Node
from kdqn_daemon.workflows.schedule import Slot

MAX_NODES = 2_000
MAX_PAIRS = 20_000_000  # tasks times nodes; several arrays are this large


def pose(
    workflow: Workflow,
    nodes: Sequence[Node],
    started: Mapping[int, Slot] | None = None,
    now: float = 0.0,
) -> Problem:
    """Return the problem of placing, from now on, every task that has not started."""
    started = started or {}
    if len(nodes) > MAX_NODES or len(workflow.tasks) * len(nodes) > MAX_PAIRS:
        raise KdqnError(
            f"{len(workflow.tasks):,} tasks on {len(nodes):,} nodes is past the limit of "
            f"{MAX_NODES:,} nodes and {MAX_PAIRS:,} (task, node) pairs"
        )
    speed = [node.speed for node in nodes]
    bandwidth = np.array([node.bandwidth * MIB for node in nodes], dtype=float)
    link = np.minimum.outer(bandwidth, bandwidth)
    np.fill_diagonal(link, np.inf)
    mean_link = float(link[np.isfinite(link)].mean()) if len(nodes) > 1 else np.inf

    rank, tail, work_below = _paths_to_the_end(workflow, speed, mean_link)
    source = [task for task in _by_rank(workflow, rank) if task not in started]
    number = {task: index for index, task in enumerate(source)}
    column = {node.name: index for index, node in enumerate(nodes)}

    free = np.full(len(nodes), float(now))
    for slot in started.values():
        if slot.node in column:
            free[column[slot.node]] = max(free[column[slot.node]], slot.end)
    release = np.full((len(source), len(nodes)), float(now))
    parents: list[list[tuple[int, float]]] = [[] for _ in source]
    children: list[list[tuple[int, float]]] = [[] for _ in source]
    for child, task in enumerate(source):
        for parent, size in workflow.parents[task].items():
            if parent in started:
                slot = started[parent]
                rate = link[column[slot.node]] if slot.node in column else bandwidth
                release[child] = np.maximum(release[child], slot.end + size / rate)
            else:
                parents[child].append((number[parent], size))
                children[number[parent]].append((child, size))
    for edges in children:
        edges.sort(key=lambda edge: -(edge[1] / mean_link + rank[source[edge[0]]]))
    return Problem(
        np.array(source, dtype=np.int64),
        np.array(workflow.runtimes, dtype=float)[source],
        np.array(rank)[source],
        np.array(tail)[source],
        np.array(work_below)[source],
        *_packed(parents),
        *_packed(children),
        np.array(speed, dtype=float),
        link,
        mean_link,
        free,
        release,
    )


def _paths_to_the_end(
    workflow: Workflow, speed: list[float], mean_link: float
) -> tuple[list[float], list[float], list[float]]:
    mean_pace, fastest = sum(1 / value for value in speed) / len(speed), max(speed)
    rank, tail, below = ([0.0] * len(workflow.tasks) for _ in range(3))
    for task in reversed(workflow.parents_first()):
        rank[task] += workflow.runtimes[task] * mean_pace
        for parent, size in workflow.parents[task].items():
            rank[parent] = max(rank[parent], size / mean_link + rank[task])
            tail[parent] = max(tail[parent], workflow.runtimes[task] / fastest + tail[task])
            below[parent] += (workflow.runtimes[task] + below[task]) / len(workflow.parents[task])
    return rank, tail, below


def _by_rank(workflow: Workflow, rank: list[float]) -> list[int]:
    """Highest rank first, then file order. A parent of no length ties with its child, yet leads."""
    children: list[list[int]] = [[] for _ in rank]
    for task, parents in enumerate(workflow.parents):
        for parent in parents:
            children[parent].append(task)
    key = [(-round(value, 9), task) for task, value in enumerate(rank)]
    waits_for = [len(parents) for parents in workflow.parents]
    ready = sorted(key[task] for task, count in enumerate(waits_for) if not count)
    order = []
    while ready:
        order.append(heapq.heappop(ready)[1])
        for child in children[order[-1]]:
            waits_for[child] -= 1
            if not waits_for[child]:
                heapq.heappush(ready, key[child])
    return order


def _packed(edges: list[list[tuple[int, float]]]) -> tuple[Ints, Ints, Floats]:
    return (
        np.cumsum([0, *map(len, edges)], dtype=np.int64),
        np.array([task for row in edges for task, _ in row], dtype=np.int64),
        np.array([size for row in edges for _, size in row], dtype=float),
    )
