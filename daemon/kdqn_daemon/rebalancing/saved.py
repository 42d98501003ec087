"""A plan as a CSV file, and the second look at it before it is carried out."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import Move, Purpose
from kdqn_daemon.rebalancing.planning_input import PlanningInput

MOST_MOVES = 10_000
LONGEST_TEXT = 255


class Line(NamedTuple):
    """A move, with its hosts by name, so that a plan made on an export holds for the cloud."""

    server: str
    source: str
    destination: str
    memory_gb: float
    purpose: str
    reason: str
    name: str = ""  # the server's
    project: str = ""


def lines(fleet: Fleet, planned: Iterable[Move]) -> list[Line]:
    def name(host: str) -> str:
        return fleet.hosts[fleet.row_of[host]].name

    return [
        Line(
            m.server,
            name(m.source),
            name(m.destination),
            m.memory_mb / 1024,
            m.purpose.value,
            m.reason,
            m.name,
            m.project,
        )
        for m in planned
    ]


def write(path: Path | str, plan: Sequence[Line]) -> None:
    tables.write_table(path, Line._fields, plan)


def read(path: Path | str) -> list[Line]:
    """Only the first three columns are needed. A server's memory is taken from the cloud."""
    table = tables.read_table(path, Line._fields[:3], advice="see kdqn rebalance plan --out")
    if len(table) > MOST_MOVES:
        raise KdqnError(f"{path}: more than {MOST_MOVES:,} moves")
    table.warn_of_others(Line._fields)
    for column in filter(table.has, Line._fields):
        lengths = np.array([len(cell) for cell in table.text(column)])
        if lengths.max() > LONGEST_TEXT and column not in ("reason", "name"):
            raise table.error(int(lengths.argmax()), column, "is too long")
        if column in Line._fields[:3]:
            table.require(lengths > 0, column, "is empty")
    purposes = [each.lower() or Purpose.ORDERED for each in table.text("purpose")]
    known = np.isin(purposes, list(Purpose))
    table.require(known, "purpose", f"is not one of {', '.join(Purpose)}")
    columns = table.text("server"), table.text("source"), table.text("destination")
    return [
        Line(server.lower(), source, destination, 0, purpose, reason or "the plan asks for it")
        for server, source, destination, purpose, reason in zip(
            *columns, purposes, table.text("reason"), strict=True
        )
    ]


def recheck(planning: PlanningInput, plan: Sequence[Line]) -> tuple[Draft, dict[int, str]]:
    """Return the moves that still hold, and by its place, why each of the others does not."""
    draft, dropped = Draft(planning, is_ordered=True).copy(), {}
    rows = {host.name: row for row, host in enumerate(draft.fleet.hosts)}
    for place, line in enumerate(plan):
        if fault := _fault(draft, line, rows):
            dropped[place] = fault
        else:
            only = draft.only(rows[line.destination])
            draft.move(draft.fleet.servers[line.server], only, Purpose(line.purpose), line.reason)
    return draft, dropped


def _fault(draft: Draft, line: Line, rows: dict[str, int]) -> str | None:
    if unknown := {line.source, line.destination} - rows.keys():
        return f"there is no host {min(unknown)!r}"
    if not (resident := draft.fleet.servers.get(line.server)):
        return "there is no such server on any host"
    source, row = draft.fleet.row_of[resident.host], rows[line.destination]
    if draft.fleet.hosts[rows[line.source]].is_down:
        return f"{line.source} is down"
    if source != rows[line.source] or source == row:
        return f"it is on {draft.name(source)} now"
    if hindrance := draft.hindrance(line.server):
        return hindrance
    if not draft.pool[source]:
        return f"{line.source} is disabled, down or opted out"
    if not (mask := draft.destinations(resident))[row]:
        return f"{line.destination} is {draft.causes(resident)[row]}"
    if draft.cool(resident, mask)[row]:
        return None
    unknown_load = "" if draft.planning.load.is_known[row] else ", whose load is unknown"
    return f"it may overload {line.destination}{unknown_load}"
