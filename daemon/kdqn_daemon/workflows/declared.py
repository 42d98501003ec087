"""Tasks as a file declares them, and the checks that turn them into a workflow."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Sequence

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows.graph import Workflow

MAX_TASKS = 100_000
MAX_FIGURE = 1e18  # sums of these stay finite

Edge = tuple[str, str]  # parent, child


@dataclasses.dataclass
class Task:
    name: str
    runtime: float | None
    reads: dict[str, float | None]  # file -> bytes
    writes: dict[str, float | None]
    program: str = ""  # tasks of one program tend to take about as long
    command: list[str] = dataclasses.field(default_factory=list)
    streams: dict[str, str] = dataclasses.field(default_factory=dict)  # stdin, stdout, stderr

    @property
    def inputs(self) -> list[str]:
        """What it only reads. A Pegasus job need not list its streams, and may edit a file."""
        files = dict.fromkeys(filter(None, [*self.reads, self.streams.get("stdin")]))
        return [file for file in files if file not in self.writes]

    @property
    def outputs(self) -> list[str]:
        """What it writes anew."""
        streams = [file for stream, file in self.streams.items() if stream != "stdin"]
        return list(dict.fromkeys([*(f for f in self.writes if f not in self.reads), *streams]))


def figure(value: object, what: str) -> float | None:
    """Return a runtime or a size, or None if the file leaves it out."""
    if value is None or value == "":
        return None
    number = math.nan
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            number = float(value)
    if not abs(number) <= MAX_FIGURE:
        raise KdqnError(f"{what} is {value!r:.40}, not a number up to {MAX_FIGURE:g}")
    return number


def edges_by_file(tasks: Sequence[Task]) -> list[Edge]:
    """A task waits for those that write what it reads. Changing a file is not writing it."""
    writers = collections.defaultdict(list)
    for task in tasks:
        for file in task.writes.keys() - task.reads.keys():
            writers[file].append(task.name)
    return [
        (writer, task.name) for task in tasks for file in task.reads for writer in writers[file]
    ]


def link(tasks: Sequence[Task], edges: Sequence[Edge]) -> tuple[Workflow, list[str]]:
    """Join tasks by their edges. Also returns a phrase for each kind of odd figure.

    An edge carries the files that the parent writes and the child reads, at the child's sizes.
    """
    index = _index(tasks)
    odd = collections.Counter(filter(None, (_oddity("runtime", task.runtime) for task in tasks)))
    parents: list[dict[int, float]] = [{} for _ in tasks]
    for parent, child in dict.fromkeys(edges):
        if child not in index:
            raise KdqnError(f"task {parent!r} has an unknown child, {child!r}")
        if parent not in index:
            raise KdqnError(f"task {child!r} has an unknown parent, {parent!r}")
        sent = _bytes_sent(tasks[index[parent]], tasks[index[child]], odd)
        parents[index[child]][index[parent]] = sent
    workflow = Workflow(list(index), [max(task.runtime or 0.0, 0.0) for task in tasks], parents)
    workflow.parents_first()
    return workflow, [f"{kind}: {count}" for kind, count in odd.items()]


def _index(tasks: Sequence[Task]) -> dict[str, int]:
    if not tasks:
        raise KdqnError("the workflow has no tasks")
    if len(tasks) > MAX_TASKS:
        raise KdqnError(f"{len(tasks):,} tasks are past the limit of {MAX_TASKS:,}")
    if all(task.runtime is None for task in tasks):
        raise KdqnError(
            "no task has a runtime; give --runtimes, with a CSV file of task,runtime or the "
            "runtimes.csv of an earlier run"
        )
    index: dict[str, int] = {}
    for number, task in enumerate(tasks):
        if index.setdefault(task.name, number) != number:
            raise KdqnError(f"two tasks have the id {task.name!r}")
    return index


def _oddity(what: str, value: float | None) -> str | None:
    if value is None:
        return f"missing {what}s, taken as 0"
    return f"negative {what}s, taken as 0" if value < 0 else None


def _bytes_sent(parent: Task, child: Task, odd: collections.Counter[str]) -> float:
    shared = sorted(child.reads.keys() & parent.writes.keys())
    if not shared:
        odd["edges that carry no file"] += 1
    total = 0.0
    for name in shared:
        written, read = parent.writes[name], child.reads[name]
        size = written if read is None else read
        if kind := _oddity("size", size):
            odd[kind] += 1
        elif written not in (size, None):
            odd["sizes on which writer and reader differ, taken from the reader"] += 1
        total += max(size or 0.0, 0.0)
    return total
