"""A makespan that no schedule can beat."""

import numpy as np

from kdqn_daemon.workflows.kernels.types import Floats, Problem

THRESHOLDS = 32


def lower_bound(problem: Problem) -> float:
    if not len(problem.runtime):
        return 0.0
    head, path = _earliest_times(problem)
    return max(path, _poured(problem), _crowded(problem, head))


def _earliest_times(problem: Problem) -> tuple[Floats, float]:
    """Each task's earliest start, and the last end, if no task ever waited for a node."""
    end = np.empty_like(problem.release)
    head = np.empty(len(end))
    fastest_link = problem.link.max(axis=0, where=np.isfinite(problem.link), initial=1.0)
    for task in range(len(end)):
        start = np.maximum(problem.release[task], problem.free)
        edges = slice(problem.first_parent[task], problem.first_parent[task + 1])
        if edges.stop > edges.start:
            here = end[problem.parent[edges]]
            sent = here.min(axis=1)[:, None] + problem.parent_bytes[edges, None] / fastest_link
            start = np.maximum(start, np.minimum(here, sent).max(axis=0))
        head[task] = start.min()
        end[task] = start + problem.runtime[task] / problem.speed
    return head, float(end.min(axis=1).max())


def _poured(problem: Problem) -> float:
    """The end, if the work could be split at will over the nodes as they come free."""
    order = np.argsort(problem.free)
    speed, free = problem.speed[order], problem.free[order]
    return float(((problem.runtime.sum() + np.cumsum(speed * free)) / np.cumsum(speed)).min())


def _crowded(problem: Problem, head: Floats) -> float:
    """Tasks that cannot start before h, and have t still to follow, must all fit between."""
    best = 0.0
    shares = np.linspace(0, 1, THRESHOLDS)
    for after in np.unique(np.quantile(problem.tail, shares, method="lower")):
        tasks = np.flatnonzero(problem.tail >= after)
        tasks = tasks[np.argsort(-head[tasks])]
        spans = head[tasks] + np.cumsum(problem.runtime[tasks]) / problem.speed.sum()
        best = max(best, float(spans.max() + after))
    return best
