"""From a workflow and nodes to a schedule, by any of the methods."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kdqn_daemon.workflows import network, nns
from kdqn_daemon.workflows.bounds import lower_bound
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.heft import heft
from kdqn_daemon.workflows.kernels.types import Problem, TaskPlan, makespan
from kdqn_daemon.workflows.nodes import Node
from kdqn_daemon.workflows.problem import pose
from kdqn_daemon.workflows.schedule import Slot
from kdqn_daemon.workflows.search import search

Scheduler = Callable[[Problem], TaskPlan]


@dataclasses.dataclass(frozen=True)
class Outcome:
    slots: list[Slot]  # every task, those already started too, in order of start
    makespan: float
    heft: float
    lower_bound: float


def scheduler(
    method: str, model: Path | str | None = None, effort: float = 1, seed: int = 0
) -> Scheduler:
    """method is default, network, nns or heft. Raises KdqnError for a bad model file."""
    match method:
        case "default":
            return functools.partial(search, weights=network.load(model), effort=effort, seed=seed)
        case "network":
            return functools.partial(network.schedule, weights=network.load(model))
        case "nns":
            return functools.partial(nns.schedule, layers=nns.load(model))
        case "heft":
            return heft
    raise ValueError(f"no method {method!r}")


def plan(
    workflow: Workflow,
    nodes: Sequence[Node],
    schedule: Scheduler,
    started: Mapping[int, Slot] | None = None,
    now: float = 0.0,
) -> Outcome:
    """Keep the started tasks as they are, and place the rest from now on."""
    slots = list(started.values()) if started else []
    fixed = max((slot.end for slot in slots), default=0.0)
    figures = [fixed] * 3
    if len(slots) < len(workflow.tasks):
        problem = pose(workflow, nodes, started, now)
        chosen = schedule(problem)
        columns = problem.source, chosen.node, chosen.start, chosen.end
        slots += [
            Slot(workflow.tasks[task], nodes[node].name, start, end)
            for task, node, start, end in zip(*(column.tolist() for column in columns), strict=True)
        ]
        figures = [makespan(chosen), makespan(heft(problem)), lower_bound(problem)]
    slots.sort(key=lambda slot: (slot.start, slot.end))
    return Outcome(slots, *(max(figure, fixed) for figure in figures))
