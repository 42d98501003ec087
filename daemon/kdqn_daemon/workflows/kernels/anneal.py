"""Simulated annealing over plans."""

import copy
import math

import numpy as np

from kdqn_daemon.workflows.kernels.jit import compiled
from kdqn_daemon.workflows.kernels.moves import mutate
from kdqn_daemon.workflows.kernels.timeline import place_all, room_for_gaps
from kdqn_daemon.workflows.kernels.types import Floats, Ints, Problem, TaskPlan, makespan

COOLING = 0.02  # the last temperature over the first
ANOTHER_MOVE = 0.3
WORK_PER_TRIAL = 60


def anneal(
    problem: Problem,
    plan: TaskPlan,
    rng: np.random.Generator,
    *,
    loose: bool,
    heat: float,
    budget: float,
    good_enough: float,
) -> TaskPlan:
    """Return a plan at least as short. heat is in makespans per task; budget is in work."""
    if not loose:  # in order of time, a move's neighbours are the tasks that run beside it
        order = plan.order[np.lexsort((plan.end[plan.order], plan.start[plan.order]))]
        plan = plan._replace(order=order, pin=plan.node.copy())
    best, now, trial = (copy.deepcopy(plan) for _ in range(3))
    temperature = heat * makespan(plan) / len(plan.order)
    limits = temperature, float(budget), float(good_enough)
    _anneal(problem, best, now, trial, loose, *limits, rng, *room_for_gaps(problem))
    return best


@compiled
def _copy(source: TaskPlan, target: TaskPlan) -> None:
    for i in range(len(source.order)):
        target.order[i], target.pin[i] = source.order[i], source.pin[i]
        target.node[i], target.start[i] = source.node[i], source.start[i]
        target.end[i] = source.end[i]


@compiled
def _latest(times: Floats) -> float:
    latest = 0.0
    for i in range(len(times)):
        latest = max(latest, times[i])
    return latest


@compiled
def _anneal(
    problem: Problem,
    best: TaskPlan,
    now: TaskPlan,
    trial: TaskPlan,
    loose: bool,
    temperature: float,
    budget: float,
    good_enough: float,
    rng: np.random.Generator,
    gaps: Floats,
    counts: Ints,
) -> None:
    shortest = current = _latest(best.end)
    work = 0
    while work < budget and shortest > good_enough:
        _copy(now, trial)
        mutate(problem, trial, loose, rng)
        while rng.random() < ANOTHER_MOVE:
            mutate(problem, trial, loose, rng)
        work += WORK_PER_TRIAL + place_all(problem, trial, gaps, counts)
        length = _latest(trial.end)
        allowance = -temperature * COOLING ** (work / budget) * math.log(1 - rng.random())
        if length <= current + allowance:
            now, trial, current = trial, now, length
            if length < shortest:
                shortest = length
                _copy(now, best)
