"""The tasks of a run that have finished or are running."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kdqn_daemon.files import tables
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.nodes import Node
from kdqn_daemon.workflows.schedule import Slot

LOG = logging.getLogger(__name__)


def read_started(
    path: Path | str, workflow: Workflow, nodes: Sequence[Node], now: float | None = None
) -> tuple[dict[int, Slot], float]:
    """Read task,node,start,end, where a running task's end is empty or an estimate after now.

    Returns the slots by task index, and now, which defaults to the latest time in the file.
    A finished task may have run on a node that is no longer listed.
    """
    table = tables.read_table(path, Slot._fields)
    names, places = table.keys("task"), table.text("node")
    starts, ends = table.numbers("start"), table.numbers("end", blank=math.nan)
    if now is None:
        now = float(np.fmax(starts, ends).max())
    index = {name: task for task, name in enumerate(workflow.tasks)}
    speed = {node.name: node.speed for node in nodes}
    listed = np.array([place in speed for place in places])
    table.require(np.array([name in index for name in names]), "task", "is not in the workflow")
    table.require(np.array([bool(place) for place in places]), "node", "is empty")
    table.require(listed | (ends <= now), "node", "runs a task, but is not one of the nodes")
    table.require(starts <= now, "start", f"is after now, {now:g}; leave out tasks yet to start")
    table.require(~(ends < starts), "end", "is before the start")

    started = {}
    for name, place, start, end in zip(names, places, starts.tolist(), ends.tolist(), strict=True):
        if math.isnan(end):  # a task that is overdue may end at any moment
            end = max(now, start + workflow.runtimes[index[name]] / speed[place])
        started[index[name]] = Slot(name, place, start, end)
    finished = {index[name] for name, end in zip(names, ends, strict=True) if end <= now}
    for row, name in enumerate(names):
        if unfinished := workflow.parents[index[name]].keys() - finished:
            parent = min(unfinished)
            state = "has not finished" if parent in started else "is not listed"
            problem = f"{name!r} has started, but its parent {workflow.tasks[parent]!r} {state}"
            raise table.error(row, "task", problem)
    if gone := sorted(set(places) - speed.keys()):
        LOG.warning("Taking it that files can still be fetched from %s", ", ".join(gone))
    return started, now
