"""The problems that an agent trains on, and its learning curve."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from kdqn_daemon.workflows import generate
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.heft import heft
from kdqn_daemon.workflows.kernels.features import TINY
from kdqn_daemon.workflows.kernels.types import Problem, TaskPlan, makespan
from kdqn_daemon.workflows.nodes import Node
from kdqn_daemon.workflows.problem import pose

Model = TypeVar("Model")

POINTS = 10
EXAM_SIZE = 100
EXAM_SEED = (1, 1)  # no single training seed gives this stream


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """Workflows and nodes that are not given are generated afresh for each problem."""

    workflows: Sequence[Workflow] = ()
    nodes: Sequence[Node] = ()
    node_count: int | None = None
    tasks: tuple[int, int] = (10, 120)
    generator: Callable[[np.random.Generator, int], Workflow] = generate.varied_workflow

    def draw(self, rng: np.random.Generator) -> Problem:
        nodes = self.nodes or generate.random_nodes(rng, self.node_count)
        if self.workflows:
            return pose(self.workflows[int(rng.integers(len(self.workflows)))], nodes)
        tasks = round(generate.log_uniform(rng, *self.tasks))
        problem = pose(self.generator(rng, tasks), nodes)
        if rng.random() < 0.1:  # as when a run is planned again half-way
            problem.free[1:] = rng.uniform(0, 2 * problem.runtime.mean(), len(nodes) - 1)
        return problem

    def exam(self) -> list[Problem]:
        if self.workflows and self.nodes:
            return [pose(workflow, self.nodes) for workflow in self.workflows]
        rng = np.random.default_rng(EXAM_SEED)
        return [self.draw(rng) for _ in range(EXAM_SIZE)]


class Point(NamedTuple):
    episodes: int
    over_heft: float  # the geometric mean of makespan / HEFT's makespan


def learning_curve(
    training: Iterable[tuple[int, Model]],
    episodes: int,
    exam: Sequence[Problem],
    schedule: Callable[[Problem, Model], TaskPlan],
) -> Iterator[tuple[Point, Model]]:
    """Run a training, and examine the model at its start, its end and evenly between."""
    rivals = [makespan(heft(problem)) + TINY for problem in exam]
    examined = -1
    for done, model in training:
        if (point := min(done * POINTS // episodes, POINTS)) > examined:
            examined = point
            ours = [makespan(schedule(problem, model)) + TINY for problem in exam]
            yield Point(done, statistics.geometric_mean(np.divide(ours, rivals))), model
