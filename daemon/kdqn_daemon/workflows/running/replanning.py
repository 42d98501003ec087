"""The default search, cut to what a run can spare, and begun from the plan in force."""

import numpy as np

from kdqn_daemon.workflows.heft import heft
from kdqn_daemon.workflows.kernels import timeline
from kdqn_daemon.workflows.kernels.types import Problem, TaskPlan, Weights, blank_plan, makespan
from kdqn_daemon.workflows.search import search

# The search gets its full effort where what it decides lasts this long. That takes a few seconds,
# in which no task starts, and gains about 1%.
FIRST_PLAN_SECONDS = 1000
TASK_SECONDS = 500


def plan(problem: Problem, earlier: dict[int, tuple[int, float]], weights: Weights) -> TaskPlan:
    if len(earlier) < len(problem.runtime):
        return search(problem, weights, min(makespan(heft(problem)) / FIRST_PLAN_SECONDS, 1))
    kept = blank_plan(problem)
    kept.pin[:], starts = zip(*(earlier[task] for task in range(len(earlier))), strict=True)
    # A task that is tried again was planned before its children, so parents still come first.
    kept.order[:] = np.argsort(starts, kind="stable")
    timeline.place_all(problem, kept, *timeline.room_for_gaps(problem))
    between_ends = float(problem.runtime.mean() / problem.speed.sum())
    return search(problem, weights, min(between_ends / TASK_SECONDS, 1), start=kept)
