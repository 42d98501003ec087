"""The (ready task, node) pairs that the network chooses from, and what it sees of each.

Every feature is a ratio, so one network serves any number of tasks and nodes and any unit of time.
"""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.workflows.kernels.jit import compiled
from kdqn_daemon.workflows.kernels.timeline import first_fit
from kdqn_daemon.workflows.kernels.types import Floats, Ints, Problem, Singles

# A shortlist keeps a step's cost the same however wide the workflow is.
TASKS = 8  # the ready tasks of highest rank
NODES = 4  # for each, the nodes on which it would end first
PAIRS = TASKS * NODES
FIRST_FEATURES = 36  # backlog and lookahead add more
TINY = 1e-12


class Shortlist(NamedTuple):
    """[task slot, choice] arrays; a slot's first choice is the node on which it ends first."""

    node: Ints
    gap: Ints
    start: Floats
    end: Floats


@compiled
def fill_shortlist(
    problem: Problem, tasks: Ints, arrival: Floats, gaps: Floats, counts: Ints, short: Shortlist
) -> int:
    """Returns the work done, as place_all counts it."""
    work = 0
    for slot in range(len(tasks)):
        task = tasks[slot]
        for node in range(len(counts)):
            length = problem.runtime[task] / problem.speed[node]
            gap, start, tried = first_fit(gaps, counts, node, arrival[task, node], length)
            work += 4 + tried
            at = min(node, NODES)  # the column after the last is scratch
            while at > 0 and short.end[slot, at - 1] > start + length:
                short.node[slot, at] = short.node[slot, at - 1]
                short.gap[slot, at] = short.gap[slot, at - 1]
                short.start[slot, at] = short.start[slot, at - 1]
                short.end[slot, at] = short.end[slot, at - 1]
                at -= 1
            short.node[slot, at], short.gap[slot, at] = node, gap
            short.start[slot, at], short.end[slot, at] = start, start + length
    return work


@compiled
def squash(value: float, unit: float) -> float:
    return value / (abs(value) + unit)


@compiled
def describe(
    problem: Problem,
    tasks: Ints,
    short: Shortlist,
    arrival: Floats,
    gaps: Floats,
    counts: Ints,
    ready: int,
    work_left: float,
    share_left: float,
    out: Singles,
) -> None:
    """Write one row of out for each shortlisted pair, slot by slot."""
    nodes = len(counts)
    choices = min(nodes, NODES)
    total_speed = fastest = committed = busy_until = 0.0
    for node in range(nodes):
        idle_from = gaps[node, counts[node] - 1, 0]
        total_speed += problem.speed[node]
        fastest = max(fastest, problem.speed[node])
        committed += idle_from * problem.speed[node]
        busy_until = max(busy_until, idle_from)
    level = (committed + work_left) / total_speed  # the end, if the rest could be poured evenly
    pace = nodes / total_speed

    longest, mean, soonest, path_end = TINY, 0.0, np.inf, 0.0
    for slot in range(len(tasks)):
        length = problem.runtime[tasks[slot]] * pace
        longest = max(longest, length)
        mean += length / len(tasks)
        soonest = min(soonest, short.start[slot, 0])
        path_end = max(path_end, short.end[slot, 0] + problem.tail[tasks[slot]])
    horizon = max(level, path_end, busy_until)
    grain = horizon / 20 + TINY
    unit = mean + grain / 50
    top_rank = problem.rank[tasks[0]] + TINY

    for slot in range(len(tasks)):
        task = tasks[slot]
        length = problem.runtime[task] * pace
        tail, best_end = problem.tail[task], short.end[slot, 0]
        edge = problem.first_child[task]
        children = problem.first_child[task + 1] - edge
        child, output, elsewhere = task, 0.0, 0.0
        if children:
            child, output = problem.child[edge], problem.child_bytes[edge] / problem.mean_link
            elsewhere = np.inf
            for node in range(nodes):
                elsewhere = min(elsewhere, arrival[child, node])
        joins = problem.first_parent[child + 1] - problem.first_parent[child] if children else 0
        transfers_below = max(problem.rank[task] - length - tail * fastest * pace, 0.0)
        latest_input = 0.0
        for node in range(nodes):
            latest_input = max(latest_input, arrival[task, node])

        for choice in range(choices):
            node, gap = short.node[slot, choice], short.gap[slot, choice]
            start, end = short.start[slot, choice], short.end[slot, choice]
            # What taking this place would cost the others that want it.
            harm, rival_end = 0.0, 0.0
            for other in range(len(tasks)):
                wants = other != slot and short.node[other, 0] == node
                if wants and short.start[other, 0] < end and start < short.end[other, 0]:
                    delay = end - short.start[other, 0]
                    if choices > 1:
                        delay = min(delay, short.end[other, 1] - short.end[other, 0])
                    harm = max(harm, delay)
                    rival_end = max(
                        rival_end, short.end[other, 0] + delay + problem.tail[tasks[other]]
                    )
            child_here = max(end, arrival[child, node]) if children else end
            child_away = max(end + output, elsewhere)
            row = slot * choices + choice

            # The whole problem
            out[row, 0] = share_left
            out[row, 1] = squash(ready, 2.0 * nodes)
            out[row, 2] = squash(path_end - level, grain)
            out[row, 3] = squash(unit, grain)
            # The task
            out[row, 4] = slot == 0
            out[row, 5] = problem.rank[task] / top_rank
            out[row, 6] = squash(top_rank - problem.rank[task], unit)
            out[row, 7] = length / longest
            out[row, 8] = squash(problem.runtime[task] * nodes, work_left + TINY)
            out[row, 9] = squash(children, 2.0)
            out[row, 10] = squash(output, unit)
            out[row, 11] = squash(tail, unit)
            out[row, 12] = squash(short.end[slot, min(1, choices - 1)] - best_end, unit / 4)
            # The node
            out[row, 13] = problem.speed[node] / fastest
            out[row, 14] = squash(problem.speed[node] * pace - 1, 0.5)
            # The pair, now
            out[row, 15] = end <= best_end
            out[row, 16] = squash(end - best_end, length / 4 + unit / 100)
            out[row, 17] = squash(end - best_end, grain)
            out[row, 18] = squash(start - soonest, unit)
            out[row, 19] = squash(start - gaps[node, gap, 0], unit / 2)
            out[row, 20] = gap < counts[node] - 1
            out[row, 21] = squash(latest_input - arrival[task, node], unit)
            out[row, 22] = squash(harm, unit / 2)
            # The pair, looking ahead
            out[row, 23] = squash(max(rival_end - horizon, 0.0), grain)
            out[row, 24] = squash(end + tail - horizon, unit)
            out[row, 25] = squash(end + tail - horizon, grain / 2)
            out[row, 26] = squash(end - level, unit)
            out[row, 27] = squash(child_away - child_here, unit)
            out[row, 28] = squash(min(child_here, child_away) - end, unit)
            out[row, 29] = squash(end - busy_until, unit)
            out[row, 30] = squash(child_away - child_here, 4 * grain)
            # Whether spreading out now will be paid for in transfers later
            out[row, 31] = squash(transfers_below, 10 * grain)
            out[row, 32] = squash(output, 10 * grain)
            out[row, 33] = squash(joins, 3.0)
            out[row, 34] = gaps[node, counts[node] - 1, 0] / (busy_until + TINY)
            out[row, 35] = squash(end + problem.rank[task] - length - horizon, 4 * grain)
