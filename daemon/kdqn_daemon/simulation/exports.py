"""The folder that kdqn export writes: a case, the flavors, and notes on both.

read_history(folder).fleet() is the cloud as it was at the export.
"""

import collections
import dataclasses
import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import pydantic

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables, text
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import Flavor, History, Stay
from kdqn_daemon.simulation import cases, hardware, lifetimes, past
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.words import counted

FLEET, TRACE, USAGE = "fleet.csv", "trace.csv", "usage.csv"
FLAVORS, NOTES = "flavors.csv", "export.json"
FLAVOR_COLUMNS = ("flavor", "vcpus", "memory_mb", "disk_gb")
MOST_FLAVORS = 5000
COMMON_SIZES = 20
MAX_NOTES_BYTES = 4 * 2**20

Seconds = Annotated[float, pydantic.Field(ge=0, le=lifetimes.MAX_SPAN_SECONDS)]


class Notes(pydantic.BaseModel):
    """Its seconds are those of the trace."""

    version: Literal[1] = 1
    exported: datetime.datetime
    now: Seconds
    takeover: Seconds
    disabled: list[str] = []  # hosts that were disabled or down
    gaps: list[str] = []


def write(folder: Path, history: History, case: Case) -> None:
    """case is past.takeover_of(history)."""
    cases.write_fleet(folder / FLEET, case.fleet)
    cases.write_trace(folder / TRACE, case.trace, with_usage=case.usage is not None)
    if case.usage is not None:
        cases.write_usage(folder / USAGE, case.usage)
    else:  # one of an earlier export would not go with this trace
        (folder / USAGE).unlink(missing_ok=True)
    _write_flavors(folder / FLAVORS, history.flavors)
    kept = {host.uuid for host in case.fleet}
    notes = Notes(
        exported=datetime.datetime.fromtimestamp(int(history.now), datetime.UTC),
        # Nova's clock may be ahead of ours.
        now=max(round(history.now - past.origin(history)), case.trace.start[-1]),
        takeover=case.takeover or 0,
        disabled=[h.facts.name for h in history.hosts if not h.usable and h.facts.uuid in kept],
        gaps=list(case.gaps),
    )
    with text.replacing(folder / NOTES) as scratch:
        scratch.write_text(notes.model_dump_json(indent=2) + "\n", encoding="utf-8")


def notes_beside(trace: Path | str) -> Notes | None:
    """Return the notes of the export that a trace belongs to, if it belongs to one."""
    path = Path(trace).with_name(NOTES) if Path(trace).name == TRACE else None
    if not (path and path.exists()):
        return None
    try:
        return Notes.model_validate_json(text.read_text(path, MAX_NOTES_BYTES).lstrip("\ufeff"))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise KdqnError(": ".join(map(str, [path, *first["loc"], first["msg"]]))) from None


def taken_over(case: Case, notes: Notes) -> Case:
    early = set(case.trace.host[case.trace.start < notes.takeover])
    if missing := early - {"", *(host.name for host in case.fleet)}:
        raise KdqnError(
            f"Servers ran on {min(missing)!r}, which is not in the fleet. Put it back, or give "
            "--takeover 0 to place every server afresh."
        )
    return dataclasses.replace(case, takeover=notes.takeover)


def read_history(folder: Path | str) -> History:
    return history_of(Path(folder, FLEET), Path(folder, TRACE))


def history_of(fleet: Path | str, trace: Path | str) -> History:
    """A trace that is no export's ends with the last VM whose host it names."""
    case, notes = cases.read_case(fleet, trace), notes_beside(trace)
    if not (placed := case.trace.host != "").any() and not notes:
        raise KdqnError(f"{trace}: no host column says where the VMs run; see kdqn export")
    now = notes.now if notes else float(case.trace.start[placed][-1])
    history = past.history_of(case, now, set(notes.disabled if notes else ()))
    names = {"", *(host.name for host in case.fleet)}
    running = (case.trace.start <= now) & (case.trace.end > now)
    gaps = list(notes.gaps) if notes else []
    if lost := sum(host not in names for host in case.trace.host[running]):
        gaps.append(f"Left out: {counted(lost, 'running server')} on hosts that the fleet lacks.")
    listed = Path(trace).with_name(FLAVORS)
    if notes and listed.exists():
        flavors = _read_flavors(listed)
    else:
        flavors = _common_flavors(history.stays)
        gaps.append("There is no list of flavors, so the trace's commonest sizes stand in.")
    if any(flavor.server.numa_nodes for flavor in flavors):
        hosts = [
            dataclasses.replace(
                h, facts=hardware.with_cells(h.facts, hardware.cell_count(h.facts) or 1)
            )
            for h in history.hosts
        ]
        history = dataclasses.replace(history, hosts=hosts)
    return dataclasses.replace(history, flavors=flavors, gaps=gaps)


def _write_flavors(path: Path, flavors: Sequence[Flavor]) -> None:
    if not flavors:
        path.unlink(missing_ok=True)
        return
    rows = [
        [
            name,
            *(f"{amount:.15g}" for amount in resources.size(server.resources)),
            *hardware.server_cells(hardware.Needs.of(server, ""))[:-1],
            ";".join(unseen),
        ]
        for name, server, unseen in flavors
    ]
    cases.write_columns(path, FLAVOR_COLUMNS, (*hardware.SERVER_COLUMNS[:-1], "unseen"), rows)


def _read_flavors(path: Path) -> list[Flavor]:
    table = tables.read_table(path, FLAVOR_COLUMNS)
    if len(table) > MOST_FLAVORS:
        raise KdqnError(f"{path}: more than {MOST_FLAVORS:,} flavors")
    table.warn_of_others([*FLAVOR_COLUMNS, *hardware.SERVER_COLUMNS, "unseen"])
    columns = table.keys("flavor"), hardware.read_needs(table), table.text("unseen")
    return [
        Flavor(name, needs.server("", resources.Size(*size), ""), tuple(hardware.names(unseen)))
        for name, needs, unseen, size in zip(*columns, cases.sizes(table).tolist(), strict=True)
    ]


def _common_flavors(stays: Sequence[Stay]) -> list[Flavor]:
    counts = collections.Counter(
        (
            resources.size(s.resources),
            hardware.Needs.of(s._replace(zone="", group="", policy=""), f),
        )
        for s, _, _, _, f, _ in stays
    )
    return [
        Flavor(needs.flavor or _described(size, needs), needs.server("", size, ""))
        for size, needs in sorted(kind for kind, _ in counts.most_common(COMMON_SIZES))
    ]


def _described(size: resources.Size, needs: hardware.Needs) -> str:
    parts = [resources.in_words(needs.server("", size, "").resources), needs.aggregate]
    parts += [*needs.traits, counted(needs.numa_nodes, "NUMA node") if needs.numa_nodes else ""]
    return ", ".join(filter(None, parts))
