"""What the network sees of the work that is not placed yet.

The backlog is the run of next tasks that, even if spread evenly over the nodes, would end the
workflow latest. It is usually what a merge waits for, so it should end together on every node.
"""

import numpy as np

from kdqn_daemon.workflows.kernels.features import FIRST_FEATURES, NODES, TINY, Shortlist, squash
from kdqn_daemon.workflows.kernels.jit import compiled
from kdqn_daemon.workflows.kernels.types import Floats, Ints, Problem, Singles

BACKLOG_END = FIRST_FEATURES + 12
WINDOW = 24  # tasks looked at, so that a step costs the same in any workflow
PLACED = -1  # in waits_for


@compiled
def _level(problem: Problem, gaps: Floats, counts: Ints, soonest: float, work: float) -> float:
    """When that work would end, if it could be poured over the nodes."""
    level = np.inf
    for _ in range(2):  # the second pass leaves out nodes that are busy for longer
        volume, speed = work, 0.0
        for node in range(len(counts)):
            free = max(gaps[node, counts[node] - 1, 0], soonest)
            if free <= level:
                volume += free * problem.speed[node]
                speed += problem.speed[node]
        level = volume / speed * (1 + 1e-12)
    return level


@compiled
def _unfilled(problem: Problem, backlog: Ints, task: int, room: float) -> float:
    """The room that is left when the backlog's other tasks are taken in order, if they fit."""
    for other in backlog:
        if other != task and problem.runtime[other] <= room:
            room -= problem.runtime[other]
    return room


@compiled
def describe(
    problem: Problem,
    tasks: Ints,
    short: Shortlist,
    waits_for: Ints,
    gaps: Floats,
    counts: Ints,
    work_left: float,
    window: Ints,
    out: Singles,
) -> int:
    """Go on with the rows that features.describe began. Returns how much of window is filled."""
    nodes, soonest, mean = len(counts), np.inf, 0.0
    for slot in range(len(tasks)):
        soonest = min(soonest, short.start[slot, 0])
        mean += problem.runtime[tasks[slot]] / len(tasks)
    total_speed = 0.0
    for node in range(nodes):
        total_speed += problem.speed[node]

    seen = size = 0
    work = level = finish = 0.0
    tail = np.inf
    for task in range(tasks[0], min(tasks[0] + 4 * WINDOW, len(waits_for))):
        if waits_for[task] != PLACED and seen < WINDOW:
            window[seen] = task
            seen += 1
            work += problem.runtime[task]
            tail = min(tail, problem.tail[task])
            even = _level(problem, gaps, counts, soonest, work)
            if even + tail > finish:
                size, level, finish = seen, even, even + tail
    backlog, waiting, least = window[:size], 0, np.inf
    for task in backlog:
        waiting += waits_for[task] > 0
        least = min(least, problem.runtime[task])
    whole = _level(problem, gaps, counts, soonest, work_left)
    grain = max(finish, whole) / 20 + TINY
    unit = mean * nodes / total_speed + grain / 50

    choices = min(nodes, NODES)
    for slot in range(len(tasks)):
        task, freed = tasks[slot], 0.0
        for edge in range(problem.first_child[task], problem.first_child[task + 1]):
            if waits_for[problem.child[edge]] == 1:
                freed += problem.runtime[problem.child[edge]]
        for choice in range(choices):
            end, speed = short.end[slot, choice], problem.speed[short.node[slot, choice]]
            unfilled = _unfilled(problem, backlog, task, (level - end) * speed) / speed
            row = out[slot * choices + choice, FIRST_FEATURES:]
            # The backlog
            row[0] = squash(finish - whole, grain)
            row[1] = squash(size, 2.0 * nodes)
            row[2] = waiting / (size + TINY)
            row[3] = size == WINDOW
            # The task
            row[4] = size > 0 and task <= backlog[-1]
            row[5] = squash(min(least, work_left), problem.runtime[task] + TINY)
            row[6] = squash(freed / total_speed, unit)
            row[7] = squash(problem.work_below[task] * nodes, work_left + TINY)
            # The pair
            row[8] = squash(level - end, unit)
            row[9] = squash(end + problem.tail[task] - max(finish, whole), unit / 4)
            row[10] = squash(unfilled, unit / 4)
            row[11] = squash(unfilled, grain / 4)
    return seen
