"""Runtimes from outside the workflow's file: a table, or an earlier run."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables
from kdqn_daemon.workflows.declared import MAX_FIGURE, Task

Runtimes = dict[str, float]  # seconds on a node of speed 1, by a task's id or its program
COLUMNS = ("task", "runtime")


def read_runtimes(path: Path | str) -> Runtimes:
    table = tables.read_table(path, COLUMNS)
    seconds = table.numbers("runtime", maximum=MAX_FIGURE, blank=math.nan).tolist()
    rows = zip(table.keys("task"), seconds, strict=True)
    return {task: runtime for task, runtime in rows if not math.isnan(runtime)}


def write_runtimes(path: Path | str, known: Runtimes) -> None:
    tables.write_table(path, COLUMNS, ((task, f"{value:.6f}") for task, value in known.items()))


def apply(known: Runtimes, tasks: Sequence[Task], workflow: str) -> None:
    """Raises KdqnError if none of the runtimes is for any of the tasks."""
    matched = False
    for task in tasks:
        for key in (task.program, task.name, f"{workflow}/{task.name}"):
            if key in known:
                task.runtime, matched = known[key], True
    if not matched and all(task.runtime is None for task in tasks):
        raise KdqnError(f"the runtimes name none of its tasks or programs: {next(iter(known))!r}")


def guess_the_rest(tasks: Sequence[Task]) -> None:
    """Give a task with no runtime the median of its program's, or else of all, or else a second."""
    by_program: dict[str | None, list[float]] = {}
    for task in tasks:
        for key in (task.program, None) if task.runtime is not None else ():
            by_program.setdefault(key, []).append(task.runtime or 0)
    medians = {key: statistics.median(values) for key, values in by_program.items()}
    for task in tasks:
        if task.runtime is None:
            task.runtime = medians.get(task.program, medians.get(None, 1))
