"""Each node's idle gaps, and list scheduling into them.

gaps[node, i] is (opens, closes), in order of time; the last of counts[node] gaps never closes.
"""

import numpy as np

from kdqn_daemon.workflows.kernels.jit import compiled
from kdqn_daemon.workflows.kernels.types import ANY_NODE, Floats, Ints, Problem, TaskPlan


def room_for_gaps(problem: Problem) -> tuple[Floats, Ints]:
    tasks, nodes = problem.release.shape
    return np.empty((nodes, tasks + 1, 2)), np.empty(nodes, np.int64)


@compiled
def clear(problem: Problem, gaps: Floats, counts: Ints) -> float:
    """Empty every node. Returns the length below which a gap is of no use to any task."""
    fastest, least = 0.0, np.inf
    for node in range(len(counts)):
        counts[node] = 1
        gaps[node, 0, 0], gaps[node, 0, 1] = problem.free[node], np.inf
        fastest = max(fastest, problem.speed[node])
    for task in range(len(problem.runtime)):
        least = min(least, problem.runtime[task])
    return least / fastest


@compiled
def first_fit(
    gaps: Floats, counts: Ints, node: int, ready: float, length: float
) -> tuple[int, float, int]:
    """Return the first gap that holds the task, its start there, and how many gaps were tried."""
    found = gap = counts[node] - 1
    while gap > 0 and gaps[node, gap - 1, 1] >= ready + length:
        gap -= 1
        if gaps[node, gap, 0] + length <= gaps[node, gap, 1]:
            found = gap
    return found, max(ready, gaps[node, found, 0]), counts[node] - gap


@compiled
def occupy(
    gaps: Floats, counts: Ints, node: int, gap: int, start: float, end: float, shortest: float
) -> None:
    """Cut start..end out of a gap, and keep what is left on either side if a task could use it."""
    opens, closes = gaps[node, gap, 0], gaps[node, gap, 1]
    before, after = opens + shortest <= start, end + shortest <= closes
    if before and after:
        for i in range(counts[node], gap, -1):
            gaps[node, i, 0], gaps[node, i, 1] = gaps[node, i - 1, 0], gaps[node, i - 1, 1]
        counts[node] += 1
        gaps[node, gap, 1], gaps[node, gap + 1, 0] = start, end
    elif before:
        gaps[node, gap, 1] = start
    elif after:
        gaps[node, gap, 0] = end
    else:
        counts[node] -= 1
        for i in range(gap, counts[node]):
            gaps[node, i, 0], gaps[node, i, 1] = gaps[node, i + 1, 0], gaps[node, i + 1, 1]


@compiled
def place_all(problem: Problem, plan: TaskPlan, gaps: Floats, counts: Ints) -> int:
    """Carry out a plan's order and pins. Returns the work done: edges and gaps looked at."""
    shortest = clear(problem, gaps, counts)
    work = 0
    for step in range(len(plan.order)):
        task = plan.order[step]
        first, last = problem.first_parent[task], problem.first_parent[task + 1]
        pin = plan.pin[task]
        low, high = (0, len(counts)) if pin == ANY_NODE else (pin, pin + 1)
        best_node, best_gap, best_start, best_end = low, 0, 0.0, np.inf
        for node in range(low, high):
            ready = problem.release[task, node]
            for edge in range(first, last):
                parent = problem.parent[edge]
                transfer = problem.parent_bytes[edge] / problem.link[plan.node[parent], node]
                ready = max(ready, plan.end[parent] + transfer)
            length = problem.runtime[task] / problem.speed[node]
            gap, start, tried = first_fit(gaps, counts, node, ready, length)
            work += 2 + last - first + tried
            if start + length < best_end:
                best_node, best_gap, best_start, best_end = node, gap, start, start + length
        occupy(gaps, counts, best_node, best_gap, best_start, best_end, shortest)
        plan.node[task], plan.start[task], plan.end[task] = best_node, best_start, best_end
        work += 6
    return work
