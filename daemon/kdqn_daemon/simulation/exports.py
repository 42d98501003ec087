"""The folder that kdqn export writes: a History, as files that are also a case to replay."""

import collections
import dataclasses
import datetime
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables, text
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import SAMPLES, UNKNOWN_HOST, Flavor, History, Samples
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.simulation import cases, columns, past
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.words import counted

if TYPE_CHECKING:
    from kdqn_daemon.simulation.notes import Notes

FLEET, TRACE, USAGE, LOAD = "fleet.csv", "trace.csv", "usage.csv", "load.csv"
FLAVORS, NOTES = "flavors.csv", "export.json"
FLAVOR_COLUMNS = ("flavor", "vcpus", "memory_mb", "disk_gb")
LOAD_COLUMNS = ("host", "server", *map(str, range(SAMPLES)))
MOST_FLAVORS = 5000
COMMON_SIZES = 20


def write(folder: Path, history: History, case: Case) -> None:
    """case is past.takeover_of(history)."""
    from kdqn_daemon.simulation.notes import Notes

    def named(*statuses: Status) -> list[str]:
        return [host.name for host in history.hosts if host.status in statuses]

    for name in (USAGE, LOAD, FLAVORS):  # one of an earlier export would not go with this trace
        (folder / name).unlink(missing_ok=True)
    cases.write_fleet(folder / FLEET, history.hosts)
    cases.write_trace(folder / TRACE, case.trace, with_usage=case.usage is not None)
    if case.usage is not None:
        cases.write_usage(folder / USAGE, case.usage)
    if history.load:
        _write_load(folder / LOAD, history.hosts, history.load)
    if history.flavors:
        _write_flavors(folder / FLAVORS, history.flavors)
    zero = past.origin(history)
    now = max(round(history.now - zero), case.trace.start[-1])  # Nova's clock may be ahead of ours
    notes = Notes(
        exported=datetime.datetime.fromtimestamp(zero + now, datetime.UTC),
        now=now,
        takeover=case.takeover or 0,
        since=history.since - zero,
        rows=len(case.trace),
        disabled=named(Status.DISABLED, Status.DISABLED_AND_DOWN),
        down=named(Status.DOWN, Status.DISABLED_AND_DOWN),
        asleep=named(Status.ASLEEP),
        gaps=list(case.gaps),
        hazards=list(history.hazards),
    )
    with text.replacing(folder / NOTES) as scratch:
        scratch.write_text(notes.model_dump_json(indent=2) + "\n", encoding="utf-8")


def notes_beside(trace: Path | str) -> "Notes | None":
    """Return the notes of the export that a trace belongs to, if it belongs to one."""
    if Path(trace).name != TRACE or not (path := Path(trace).with_name(NOTES)).exists():
        return None
    from kdqn_daemon.simulation import notes  # pydantic takes a tenth of a second to load

    return notes.read(path)


def read_case(
    fleet: Path | str,
    trace: Path | str,
    usage: Path | str | None = None,
    takeover: float | None = None,
) -> tuple[Case, "Notes | None"]:
    """Read a case that may be an export's, and refuse an export that is not whole."""
    notes = notes_beside(trace)
    case = cases.read_case(fleet, trace, usage, takeover, is_whole=bool(notes))
    if not notes:
        return case, None
    if len(case.trace) < notes.rows:
        raise KdqnError(
            f"{trace}: it is cut short, with {len(case.trace):,} of {notes.rows:,} rows. If you "
            f'removed them on purpose, remove "rows" from {NOTES}.'
        )
    listed = {*notes.disabled, *notes.down, *notes.asleep}
    if unknown := listed - {host.name for host in case.fleet}:
        path = Path(trace).with_name(NOTES)
        raise KdqnError(f"{path}: it names the host {min(unknown)!r}, which {fleet} lacks")
    hosts = [
        dataclasses.replace(host, status=notes.status(host.name)) if host.name in listed else host
        for host in case.fleet
    ]
    return dataclasses.replace(case, fleet=hosts, gaps=notes.gaps), notes


def for_replay(case: Case) -> Case:
    """Leave out the hosts that are out of service, unless they held servers."""
    occupied = set(case.trace.host)
    return dataclasses.replace(
        case, fleet=[host for host in case.fleet if host.is_usable or host.name in occupied]
    )


def taken_over(case: Case, notes: "Notes") -> Case:
    _require_hosts(case, case.trace.start < notes.takeover, ", or give --takeover 0")
    return dataclasses.replace(case, takeover=notes.takeover)


def _require_hosts(case: Case, rows: np.ndarray, advice: str = "") -> None:
    known = {"", UNKNOWN_HOST, *(host.name for host in case.fleet)}
    if missing := set(case.trace.host[rows]) - known:
        raise KdqnError(
            f"Servers ran on {min(missing)!r}, which is not in the fleet. Put it back{advice}."
        )


def read_history(folder: Path | str) -> History:
    usage = Path(folder, USAGE)
    needs_usage = usage.exists() and not Path(folder, LOAD).exists()
    return history_of(Path(folder, FLEET), Path(folder, TRACE), usage if needs_usage else None)


def history_of(fleet: Path | str, trace: Path | str, usage: Path | None = None) -> History:
    """A trace that is no export's ends with the last VM whose host it names."""
    case, notes = read_case(fleet, trace, usage)
    if not (placed := case.trace.host != "").any() and not notes:
        raise KdqnError(f"{trace}: no host column says where the VMs run; see kdqn export")
    now = notes.now if notes else float(case.trace.start[placed][-1])
    running = (case.trace.start <= now) & (case.trace.end > now)
    _require_hosts(case, running)
    zero = notes.exported.timestamp() - now if notes else 0
    history, gaps = past.history_of(case, now, zero), list(case.gaps)
    listed, load = Path(trace).with_name(FLAVORS), Path(trace).with_name(LOAD)
    if notes and listed.exists():
        flavors = _read_flavors(listed)
    else:
        flavors = _common_flavors(history)
        gaps.append("There is no list of flavors, so the trace's commonest sizes stand in.")
    hosts = history.hosts
    if any(flavor.server.numa_nodes for flavor in flavors):
        hosts = [host.with_numa_nodes(host.numa_node_count or 1) for host in hosts]
    return dataclasses.replace(
        history,
        hosts=hosts,
        since=zero + notes.since if notes and notes.since is not None else history.since,
        flavors=flavors,
        gaps=gaps,
        load=_read_load(load, hosts) if notes and load.exists() else _load_of(case, running, now),
        hazards=notes.hazards if notes else (),
    )


def _write_load(path: Path, hosts: Sequence[Host], load: Samples) -> None:
    owners = [*((host.name, "") for host in hosts), *(("", server) for server in load.servers)]
    rows = zip(owners, [*load.hosts, *load.servers.values()], strict=True)
    cells = ([*owner, *("" if math.isnan(x) else f"{x:g}" for x in row)] for owner, row in rows)
    tables.write_table(path, LOAD_COLUMNS, cells)


def _read_load(path: Path, hosts: Sequence[Host]) -> Samples:
    table = tables.read_table(path, LOAD_COLUMNS, is_whole=True)
    series = np.column_stack([table.measurements(name) for name in LOAD_COLUMNS[2:]])
    of_hosts, servers = (dict(zip(table.text(n), series, strict=True)) for n in LOAD_COLUMNS[:2])
    servers.pop("", None)
    unknown = np.full(SAMPLES, np.nan)
    return Samples(np.array([of_hosts.get(host.name, unknown) for host in hosts]), servers)


def _load_of(case: Case, running: np.ndarray, now: float) -> Samples | None:
    """Work it out from each VM's column of usage."""
    if case.usage is None:
        return None
    trace, row_of = case.trace, {host.name: row for row, host in enumerate(case.fleet)}
    ticks = int(min(now, trace.start[-1]) // cases.TICK_SECONDS) - np.arange(SAMPLES)
    shares = np.where(ticks[:, None] < 0, np.nan, case.usage[ticks % len(case.usage)]).T
    rows = np.array([row_of.get(host, -1) for host in trace.host])
    (vms,) = (running & (rows >= 0)).nonzero()
    busy, hosts = shares[trace.series[vms]] * trace.size[vms, :1], np.zeros((len(row_of), SAMPLES))
    np.add.at(hosts, rows[vms], busy)
    return Samples(hosts, dict(zip(trace.names[vms], busy, strict=True)))


def _write_flavors(path: Path, flavors: Sequence[Flavor]) -> None:
    rows = [
        [
            name,
            *(f"{amount:.15g}" for amount in resources.size(server.resources)),
            *columns.server_row(server._replace(flavor="")),
            ";".join(unseen),
        ]
        for name, server, unseen in flavors
    ]
    cases.write_columns(path, FLAVOR_COLUMNS, (*columns.SERVER_COLUMNS, "unseen"), rows)


def _read_flavors(path: Path) -> list[Flavor]:
    table = tables.read_table(path, FLAVOR_COLUMNS, is_whole=True)
    if len(table) > MOST_FLAVORS:
        raise KdqnError(f"{path}: more than {MOST_FLAVORS:,} flavors")
    table.warn_of_others([*FLAVOR_COLUMNS, *columns.SERVER_COLUMNS, "unseen"])
    cells = table.keys("flavor"), columns.read_servers(table), table.text("unseen")
    return [
        Flavor(n, columns.with_size(server, "", resources.Size(*size), ""), (*columns.names(u),))
        for n, server, u, size in zip(*cells, cases.sizes(table).tolist(), strict=True)
    ]


def _common_flavors(history: History) -> list[Flavor]:
    counts, shapes = collections.Counter[tuple](), {}
    for server, _, _ in history.boots():
        shape = server.shape._replace(zone="", flavor=server.flavor)
        shapes[kind := (shape.kind, shape.flavor)] = shape
        counts[kind] += 1
    common = [shapes[kind] for kind, _ in counts.most_common(COMMON_SIZES)]
    found = [Flavor(shape.flavor or _described(shape), shape) for shape in common]
    return sorted(found, key=lambda each: (resources.size(each.server.resources), each.name))


def _described(shape: Server) -> str:
    parts = [resources.in_words(shape.resources), shape.aggregate, *shape.traits]
    parts.append(counted(shape.numa_nodes, "NUMA node") if shape.numa_nodes else "")
    return ", ".join(filter(None, parts))
