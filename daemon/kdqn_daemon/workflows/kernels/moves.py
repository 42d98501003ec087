"""Small random changes to a plan's order and pins. Parents always stay ahead of their children."""

import numpy as np

from kdqn_daemon.workflows.kernels.jit import compiled
from kdqn_daemon.workflows.kernels.types import ANY_NODE, Ints, Problem, TaskPlan

SHIFT, UNPIN, REPIN, SWAP, TRADE, CARRY = range(6)
# Running totals of the moves' chances. Loose moves reshape a plan, since unpinned tasks follow
# along; tight ones keep every other task on its node, which evens out the last seconds.
LOOSE = np.cumsum([0.5, 0.15, 0.15, 0.1, 0.05, 0.05])
TIGHT = np.cumsum([0.2, 0.0, 0.2, 0.5, 0.05, 0.05])


@compiled
def _reach(tasks: int, rng: np.random.Generator) -> int:
    """Mostly near, sometimes far."""
    return int(tasks ** rng.random())


@compiled
def _shift(problem: Problem, order: Ints, at: int, rng: np.random.Generator) -> None:
    """Move a task up or down the order, at most until it meets a parent or a child."""
    task = order[at]
    if rng.random() < 0.5:
        step, first, relatives = -1, problem.first_parent, problem.parent
    else:
        step, first, relatives = 1, problem.first_child, problem.child
    for _ in range(_reach(len(order), rng)):
        if not 0 <= at + step < len(order):
            return
        for edge in range(first[task], first[task + 1]):
            if relatives[edge] == order[at + step]:
                return
        order[at], order[at + step] = order[at + step], task
        at += step


@compiled
def _carry(plan: TaskPlan, task: int, first: Ints, relatives: Ints) -> None:
    for edge in range(first[task], first[task + 1]):
        if plan.node[relatives[edge]] == plan.node[task]:
            plan.pin[relatives[edge]] = plan.pin[task]


@compiled
def _partner(plan: TaskPlan, at: int, rng: np.random.Generator) -> int:
    """A task near this one in the order, on another node if a few tries find one."""
    tasks, other = len(plan.order), at
    for _ in range(4):
        other = plan.order[(at + _reach(tasks, rng) * (1 if rng.random() < 0.5 else -1)) % tasks]
        if plan.node[other] != plan.node[plan.order[at]]:
            break
    return other


@compiled
def mutate(problem: Problem, plan: TaskPlan, loose: bool, rng: np.random.Generator) -> None:
    order, pin, node = plan.order, plan.pin, plan.node
    tasks, nodes = len(order), len(problem.speed)
    move, luck = 0, rng.random()
    while move < CARRY and luck >= (LOOSE[move] if loose else TIGHT[move]):
        move += 1
    at = int(rng.random() * tasks)
    task = order[at]
    here = node[task]
    there = (here + 1 + int(rng.random() * (nodes - 1))) % nodes
    if move == SHIFT:
        _shift(problem, order, at, rng)
        if loose and rng.random() < 0.5:
            pin[task] = ANY_NODE
    elif move == UNPIN:
        for later in order[at : at + _reach(tasks, rng)]:
            pin[later] = ANY_NODE
    elif move == REPIN:
        pin[task] = there
    elif move == SWAP:
        other = _partner(plan, at, rng)
        pin[task], pin[other] = node[other], here
    elif move == TRADE:  # two nodes trade all their tasks from here on
        for later in order[at:]:
            if node[later] == here or node[later] == there:
                pin[later] = here + there - node[later]
    else:  # the task takes along the relatives that share its node
        pin[task] = there
        _carry(plan, task, problem.first_parent, problem.parent)
        _carry(plan, task, problem.first_child, problem.child)
