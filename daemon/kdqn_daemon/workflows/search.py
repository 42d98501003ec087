"""The default method: the network's sampled schedules, improved by annealing.

The budget counts work, not seconds, so a seed gives the same plan on a busy machine.
"""

import functools

import numpy as np

from kdqn_daemon.workflows.bounds import lower_bound
from kdqn_daemon.workflows.heft import heft
from kdqn_daemon.workflows.kernels.anneal import anneal
from kdqn_daemon.workflows.kernels.rollout import roll_out
from kdqn_daemon.workflows.kernels.types import Problem, TaskPlan, Weights, makespan

BUDGET = 4e8  # about 2 s
BUDGET_PER_TASK = 1e7  # a few tasks do not need all of it
MOST_ROUNDS = 8
ROUND_PER_PAIR = 4_000  # the work that a round needs to settle, per pair of tasks
SAMPLING = 0.3  # of each round
POLISHING = 0.2  # of the budget
TEMPERATURES = (1.0, 2.0, 4.0, 8.0)
CLOSE_ENOUGH = 1e-5  # to the lower bound


def search(
    problem: Problem,
    weights: Weights | None,
    effort: float = 1,
    seed: int = 0,
    start: TaskPlan | None = None,
) -> TaskPlan:
    """Return a plan no longer than HEFT's, nor than start.

    Without weights, every round starts from HEFT and anneals for the whole of its budget.
    """
    rng = np.random.default_rng(seed)
    good_enough = lower_bound(problem) * (1 + CLOSE_ENOUGH)
    improve = functools.partial(anneal, problem, rng=rng, good_enough=good_enough)
    baseline = min(start, heft(problem), key=makespan) if start else heft(problem)
    best = min(baseline, roll_out(problem, weights)[0], key=makespan) if weights else baseline

    # A small problem settles long before the budget ends, and gains more from fresh starts.
    tasks = len(baseline.order)
    budget = min(BUDGET, BUDGET_PER_TASK * tasks) * effort
    rounds = int(np.clip(budget / (ROUND_PER_PAIR * tasks**2), 1, MOST_ROUNDS))
    for _ in range(rounds):
        if makespan(best) <= good_enough:
            break
        plan, left = baseline, budget * (1 - POLISHING) / rounds
        if weights:
            plan = _best_sample(problem, weights, left * SAMPLING, rng)
            plan = min(plan, best, key=makespan) if rounds == 1 else plan
            left *= 1 - SAMPLING
        plan = improve(plan, loose=True, heat=0.3, budget=left / 2)
        plan = improve(plan, loose=False, heat=0.1, budget=left / 2)
        best = min(best, plan, key=makespan)
    return improve(best, loose=False, heat=0.03, budget=budget * POLISHING)


def _best_sample(
    problem: Problem, weights: Weights, budget: float, rng: np.random.Generator
) -> TaskPlan:
    best, spent = roll_out(problem, weights, TEMPERATURES[0], rng)
    while spent < budget:
        plan, work = roll_out(problem, weights, TEMPERATURES[rng.integers(len(TEMPERATURES))], rng)
        best, spent = min(best, plan, key=makespan), spent + work
    return best
