"""NNS as published (Melnik and Nasonov, 2019): its state, actions, reward and network."""

import collections
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import arrays
from kdqn_daemon.workflows.kernels.types import Floats, Problem, Singles, TaskPlan, blank_plan

KIND = "published NNS network"
VERSION = 1
SHIPPED = Path(__file__).with_name("nns.npz")
SLOTS = 5
PAPER_NODES = 4
PAPER_TASKS = (5, 30)
HIDDEN = (1024, 512, 256)
SHORTEST = 1e-3  # of the worst time; the reward would divide by zero after a task of no length
LARGEST_INPUT = 1e6  # when next to no work is left, the other times dwarf the worst time

Layers = list[tuple[Singles, Singles]]  # ([inputs, outputs], bias)


def layer_shapes(nodes: int) -> list[tuple[int, int]]:
    return list(
        itertools.pairwise([5 + nodes + 3 * SLOTS + 2 * nodes * SLOTS, *HIDDEN, nodes * SLOTS])
    )


def worst_time(problem: Problem) -> float:
    """Every task on the slowest node, plus every transfer."""
    work = problem.runtime.sum() / problem.speed.min()
    return float(work + problem.parent_bytes.sum() / problem.link.min()) or 1.0


class Episode:
    """Action slot * nodes + node puts that slot's ready task at the end of that node's queue."""

    def __init__(self, problem: Problem) -> None:
        self.plan = blank_plan(problem)
        self._problem = problem
        self._worst = worst_time(problem)
        self._origin = problem.free.min()
        self._free = problem.free.copy()
        self._placed = 0
        self._waits_for = np.diff(problem.first_parent)
        self._children = np.diff(problem.first_child)
        self._ready: collections.deque[int] = collections.deque()
        self._local = np.zeros_like(problem.release)  # [task, node] bytes of input already there
        self._arrival = problem.release.copy()
        self._admit(np.flatnonzero(self._waits_for == 0))
        transfers = problem.parent_bytes / problem.mean_link
        mean_transfer = transfers.sum() / max(len(transfers), 1)
        totals = [problem.runtime.sum(), np.median(problem.runtime), transfers.sum(), mean_transfer]
        self._totals = np.array(totals) / self._worst

    @property
    def done(self) -> bool:
        return not self._ready

    def observe(self) -> tuple[Singles, NDArray[np.bool_]]:
        """Return the state, and which actions are allowed."""
        problem, nodes = self._problem, len(self._free)
        tasks = list(itertools.islice(self._ready, SLOTS))
        runtime = problem.runtime[tasks, None] / self._worst
        local = self._local[tasks] / problem.mean_link / self._worst
        children = self._children[tasks, None] / len(problem.runtime)
        slots = np.zeros((SLOTS, 3 + 2 * nodes))
        slots[: len(tasks)] = np.hstack(
            [runtime, local.sum(axis=1, keepdims=True), children, runtime / problem.speed, local]
        )
        free = (self._free - self._origin) / self._worst
        state = np.concatenate([[self._share], self._totals, free, slots.ravel()])
        state = np.minimum(state, LARGEST_INPUT)
        return state.astype(np.float32), np.arange(SLOTS * nodes) < len(tasks) * nodes

    def step(self, action: int) -> float:
        """Return the reward: worst time / current makespan * share of tasks scheduled."""
        problem, plan = self._problem, self.plan
        slot, node = divmod(action, len(self._free))
        task = self._ready[slot]
        del self._ready[slot]
        start = max(self._free[node], self._arrival[task, node])
        self._free[node] = end = start + problem.runtime[task] / problem.speed[node]
        plan.order[self._placed], plan.pin[task], plan.node[task] = task, node, node
        plan.start[task], plan.end[task] = start, end
        self._placed += 1

        edges = slice(problem.first_child[task], problem.first_child[task + 1])
        children, sizes = problem.child[edges], problem.child_bytes[edges]
        there = end + sizes[:, None] / problem.link[node]
        self._arrival[children] = np.maximum(self._arrival[children], there)
        self._local[children, node] += sizes
        self._waits_for[children] -= 1
        self._admit(children[self._waits_for[children] == 0])
        return self._share / max((self._free.max() - self._origin) / self._worst, SHORTEST)

    @property
    def _share(self) -> float:
        return self._placed / len(self._problem.runtime)

    def _admit(self, tasks: NDArray[np.int64]) -> None:
        # In file order: the problem's own numbering would hand NNS the priorities of HEFT.
        self._ready.extend(tasks[np.argsort(self._problem.source[tasks])].tolist())


def best_action(layers: Layers, state: Singles, allowed: NDArray[np.bool_]) -> int:
    values: Floats | Singles = state
    for matrix, bias in layers[:-1]:
        values = np.maximum(values @ matrix + bias, 0)
    matrix, bias = layers[-1]
    return int(np.argmax((values @ matrix + bias)[allowed]))  # the allowed actions come first


def schedule(problem: Problem, layers: Layers) -> TaskPlan:
    trained_for, nodes = len(layers[-1][1]) // SLOTS, len(problem.speed)
    if trained_for != nodes:
        raise KdqnError(
            f"NNS has outputs for each node, and this model is for {trained_for} nodes, not "
            f"{nodes}. Make one with: kdqn workflow train --method nns --nodes FILE --out MODEL"
        )
    episode = Episode(problem)
    while not episode.done:
        episode.step(best_action(layers, *episode.observe()))
    return episode.plan


def save(path: Path | str, layers: Layers, about: Mapping[str, Any]) -> None:
    """Half precision halves a file of some 730,000 weights."""
    named: dict[str, Any] = {}
    for number, (matrix, bias) in enumerate(layers):
        named[f"matrix{number}"], named[f"bias{number}"] = matrix.astype(np.float16), bias
    arrays.save(path, KIND, VERSION, about, named)


def load(path: Path | str | None = None) -> Layers:
    """Read a model, by default the shipped one. Raises KdqnError for a damaged or foreign file."""
    _, found = arrays.load(path or SHIPPED, KIND, VERSION)
    absent = np.zeros(0, np.float32)
    layers = [
        (found.get(f"matrix{number}", absent), found.get(f"bias{number}", absent))
        for number in range(len(HIDDEN) + 1)
    ]
    expected = [(shape, shape[1:]) for shape in layer_shapes(layers[-1][1].size // SLOTS)]
    if [(matrix.shape, bias.shape) for matrix, bias in layers] != expected:
        raise KdqnError(f"{path}: damaged: its layers do not fit together")
    return layers
