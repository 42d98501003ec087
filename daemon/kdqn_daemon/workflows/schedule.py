"""A schedule: the node and times of each task."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kdqn_daemon.files import tables


class Slot(NamedTuple):
    task: str
    node: str
    start: float
    end: float


def read_schedule(path: Path | str) -> list[Slot]:
    table = tables.read_table(path, Slot._fields)
    times = (table.numbers(column).tolist() for column in ("start", "end"))
    return list(map(Slot, table.text("task"), table.text("node"), *times))


def write_schedule(path: Path | str, slots: Iterable[Slot]) -> None:
    rows = ((task, node, f"{start:.6f}", f"{end:.6f}") for task, node, start, end in slots)
    tables.write_table(path, Slot._fields, rows)
