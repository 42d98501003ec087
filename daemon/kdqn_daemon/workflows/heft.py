"""HEFT with insertion (Topcuoglu, Hariri and Wu, 2002)."""

from kdqn_daemon.workflows.kernels import timeline
from kdqn_daemon.workflows.kernels.types import Problem, TaskPlan, blank_plan


def heft(problem: Problem) -> TaskPlan:
    """Take the tasks by falling rank, and put each where it ends first."""
    plan = blank_plan(problem)
    timeline.place_all(problem, plan, *timeline.room_for_gaps(problem))
    return plan
