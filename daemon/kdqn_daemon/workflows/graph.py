"""A workflow: tasks, and the data that flows between them."""

import dataclasses
import graphlib
from collections.abc import Sequence

from kdqn_daemon.errors import KdqnError


@dataclasses.dataclass(frozen=True)
class Workflow:
    tasks: list[str]
    runtimes: list[float]  # seconds on a node of speed 1
    parents: list[dict[int, float]]  # for each task: parent's index -> bytes that it sends

    def parents_first(self) -> list[int]:
        """Return the tasks' indices in topological order. Raises KdqnError on a cycle."""
        try:
            return list(graphlib.TopologicalSorter(dict(enumerate(self.parents))).static_order())
        except graphlib.CycleError as error:
            cycle = [self.tasks[task] for task in error.args[1]]
            shown = cycle if len(cycle) <= 8 else [*cycle[:6], "...", cycle[-1]]
            raise KdqnError(f"the tasks form a cycle: {' -> '.join(shown)}") from None


def merge(named: Sequence[tuple[str, Workflow]]) -> Workflow:
    """Join workflows that will share nodes. With several, a task is called "workflow/task"."""
    if len(named) == 1:
        return named[0][1]
    merged = Workflow([], [], [])
    taken: set[str] = set()
    for name, workflow in named:
        prefix, copy, offset = name, 1, len(merged.tasks)
        while prefix in taken:
            copy += 1
            prefix = f"{name}-{copy}"
        taken.add(prefix)
        merged.tasks.extend(f"{prefix}/{task}" for task in workflow.tasks)
        merged.runtimes.extend(workflow.runtimes)
        merged.parents.extend(
            {parent + offset: size for parent, size in parents.items()}
            for parents in workflow.parents
        )
    return merged
