"""What the network sees of how well the next tasks would pack after each pair.

It is a rough sketch: the tasks of the window in order, each at the end of the node where it ends
first, with no gaps filled. The network learns how far to trust it.
"""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.workflows.kernels.backlog import BACKLOG_END, WINDOW
from kdqn_daemon.workflows.kernels.features import NODES, PAIRS, TINY, Shortlist, squash
from kdqn_daemon.workflows.kernels.jit import compiled
from kdqn_daemon.workflows.kernels.types import Floats, Ints, Problem, Singles

FEATURES = BACKLOG_END + 4
MOST_NODES = 16  # the window is too short to fill more


class Sketch(NamedTuple):
    first_edge: Ints  # the edges within the window, by child, as in Problem
    parent: Ints  # a place in the window
    transfer: Floats
    node: Ints  # [place]
    end: Floats
    free: Floats  # [node]
    ready: Floats
    latest: Floats  # [pair] when the workflow would end
    mean: Floats  # the same, on average over the window's tasks


def blank_sketch() -> Sketch:
    whole = [np.zeros(size, np.int64) for size in (WINDOW + 1, WINDOW**2, WINDOW)]
    first_edge, parent, node = whole
    sizes = WINDOW, MOST_NODES, MOST_NODES, PAIRS, PAIRS
    return Sketch(first_edge, parent, np.zeros(WINDOW**2), node, *map(np.zeros, sizes))


@compiled
def _link(problem: Problem, window: Ints, sketch: Sketch) -> None:
    edges = 0
    for place in range(len(window)):
        task = window[place]
        for edge in range(problem.first_parent[task], problem.first_parent[task + 1]):
            for earlier in range(place if problem.parent[edge] >= window[0] else 0):
                if window[earlier] == problem.parent[edge]:
                    sketch.parent[edges] = earlier
                    sketch.transfer[edges] = problem.parent_bytes[edge] / problem.mean_link
                    edges += 1
        sketch.first_edge[place + 1] = edges


@compiled
def _append(problem: Problem, task: int, place: int, arrival: Floats, sketch: Sketch) -> None:
    nodes = len(problem.speed)
    for node in range(nodes):
        sketch.ready[node] = max(sketch.free[node], arrival[task, node])
    for edge in range(sketch.first_edge[place], sketch.first_edge[place + 1]):
        parent = sketch.parent[edge]
        for node in range(nodes):
            there = sketch.end[parent] + sketch.transfer[edge] * (node != sketch.node[parent])
            sketch.ready[node] = max(sketch.ready[node], there)
    best, soonest = 0, np.inf
    for node in range(nodes):
        end = sketch.ready[node] + problem.runtime[task] / problem.speed[node]
        if end < soonest:
            best, soonest = node, end
    sketch.node[place], sketch.end[place], sketch.free[best] = best, soonest, soonest


@compiled
def describe(
    problem: Problem,
    tasks: Ints,
    short: Shortlist,
    arrival: Floats,
    gaps: Floats,
    counts: Ints,
    window: Ints,
    sketch: Sketch,
    out: Singles,
) -> int:
    """Fill in the last of each row. Returns the work done, as place_all counts it."""
    nodes = len(counts)
    if nodes > MOST_NODES:
        return 0
    _link(problem, window, sketch)
    choices, best, best_mean = min(nodes, NODES), np.inf, np.inf
    for pair in range(len(out)):
        slot, choice = pair // choices, pair % choices
        chosen, end = short.node[slot, choice], short.end[slot, choice]
        for node in range(nodes):
            sketch.free[node] = gaps[node, counts[node] - 1, 0]
        sketch.free[chosen] = max(sketch.free[chosen], end)
        latest, total = end + problem.tail[tasks[slot]], 0.0
        for place in range(len(window)):
            if window[place] == tasks[slot]:
                sketch.node[place], sketch.end[place] = chosen, end
            else:
                _append(problem, window[place], place, arrival, sketch)
            finish = sketch.end[place] + problem.tail[window[place]]
            latest, total = max(latest, finish), total + finish
        for node in range(nodes):
            latest = max(latest, sketch.free[node])
        sketch.latest[pair], sketch.mean[pair] = latest, total / len(window)
        best, best_mean = min(best, latest), min(best_mean, sketch.mean[pair])
    for pair in range(len(out)):
        row = out[pair, BACKLOG_END:]
        row[0] = squash(sketch.latest[pair] - best, best / 300 + TINY)
        row[1] = squash(sketch.latest[pair] - best, best / 30 + TINY)
        row[2] = squash(sketch.mean[pair] - best_mean, best / 100 + TINY)
        row[3] = len(window) / WINDOW
    return len(out) * (len(window) + sketch.first_edge[len(window)]) * nodes // 2
