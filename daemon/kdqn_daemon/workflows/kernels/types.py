"""What the kernels take and return: tuples of arrays, which numba reads in place."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]

ANY_NODE = -1


class Problem(NamedTuple):
    """Tasks to place on nodes. Tasks are numbered in HEFT's order, so parents come first."""

    source: Ints  # each task's index in its workflow
    runtime: Floats
    rank: Floats  # HEFT's upward rank: the longest path to the end, at mean speeds
    tail: Floats  # the longest path after the task, on the fastest node with no transfers
    work_below: Floats  # the runtimes that wait for the task; parents share a child equally
    first_parent: Ints  # task t's incoming edges are first_parent[t] to first_parent[t + 1]
    parent: Ints
    parent_bytes: Floats
    first_child: Ints
    child: Ints  # each task's most critical child comes first
    child_bytes: Floats
    speed: Floats
    link: Floats  # [node, node] bytes a second; infinite from a node to itself
    mean_link: float
    free: Floats  # [node] when it can take its first task
    release: Floats  # [task, node] when the inputs from tasks outside the problem are there


class TaskPlan(NamedTuple):
    """Where and when each task runs. order and pin are the choices; the rest follows from them."""

    order: Ints  # in which the tasks are placed
    pin: Ints  # [task] its node, or ANY_NODE for the one on which it ends first
    node: Ints
    start: Floats
    end: Floats


class Weights(NamedTuple):
    """A perceptron with two hidden layers. Matrices are [inputs, outputs]."""

    first: Singles
    first_bias: Singles
    second: Singles
    second_bias: Singles
    output: Singles


def blank_plan(problem: Problem) -> TaskPlan:
    tasks = len(problem.runtime)
    pin, node = np.full((2, tasks), ANY_NODE)
    return TaskPlan(np.arange(tasks), pin, node, np.zeros(tasks), np.zeros(tasks))


def makespan(plan: TaskPlan) -> float:
    return float(plan.end.max(initial=0))
