"""A case to replay: a fleet, a trace of VMs and, optionally, their CPU usage."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.simulation import columns, lifetimes

Floats = NDArray[np.float64]
Indexes = NDArray[np.int64]

TICK_SECONDS = 300  # between usage rows, and between samples of the metrics
LARGEST, MAX_WATTS, MAX_USAGE_PERCENT = 1e12, 1e6, 1e4
REJECTED = -1
FLEET_COLUMNS = (
    *("host", "vcpus", "memory_mb", "disk_gb", "cpu_allocation_ratio"),
    *("idle_watts", "peak_watts", "price_per_hour"),
)
TRACE_COLUMNS = ("vm", "start", "end", "vcpus", "memory_mb", "disk_gb", "project")


def objects(values: Sequence[object]) -> NDArray[np.object_]:
    """Return a flat array, even of tuples."""
    return np.fromiter(values, object, len(values))


@dataclasses.dataclass(frozen=True)
class Trace:
    """VMs in order of arrival."""

    names: NDArray[np.object_]
    start: Floats  # seconds
    end: Floats  # infinite for a VM that outlives the trace
    size: Floats  # a row for each VM: vCPUs, memory in MB, disk in GB
    project: NDArray[np.object_]  # empty when unknown
    series: Indexes  # each VM's column in Case.usage
    # These three may be left out: VMs are then plain, movable and new, with no recorded host.
    # The first has the rest of each Server, as columns.without_size() gives it.
    needs: NDArray[np.object_] = dataclasses.field(default_factory=lambda: objects([]))
    host: NDArray[np.object_] = dataclasses.field(default_factory=lambda: objects([]))
    age: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))  # at its start

    def __post_init__(self) -> None:
        for name, usual in (("needs", Server("", resources.Extras())), ("host", ""), ("age", 0)):
            if not len(given := getattr(self, name)):
                object.__setattr__(self, name, objects([usual] * len(self)).astype(given.dtype))

    def __len__(self) -> int:
        return len(self.start)

    def server(self, vm: int, uuid: str | None = None) -> Server:
        """Return a VM as the fleet knows it. In a replay, its UUID is its position."""
        size = resources.Size._make(self.size[vm].tolist())
        return columns.with_size(self.needs[vm], uuid or str(vm), size, self.project[vm])

    def amounts(self, name: str) -> Floats:
        """Return what each VM asks for of a class that is no part of its size."""
        return np.array([needs.resources.get(name, 0.0) for needs in self.needs])

    @classmethod
    def merged(cls, traces: Sequence["Trace"]) -> "Trace":
        names = [field.name for field in dataclasses.fields(cls)]
        whole = cls(*(np.concatenate([getattr(t, name) for t in traces]) for name in names))
        return whole.take(np.argsort(whole.start, kind="stable"))

    def take(self, chosen: NDArray[np.bool_] | Indexes | slice) -> "Trace":
        return Trace(*(getattr(self, field.name)[chosen] for field in dataclasses.fields(self)))


@dataclasses.dataclass(frozen=True)
class Case:
    fleet: Sequence[Host]
    trace: Trace
    # A row for each tick, repeating, of busy shares. Without it every vCPU is fully busy.
    usage: NDArray[np.float32] | None = None
    # With this, VMs that started earlier run on their recorded hosts, the figures count from
    # here, and an empty host draws its idle watts.
    takeover: float | None = None
    gaps: Sequence[str] = ()  # what is not known of the cloud that it comes from

    def shuffled(self, seed: int) -> "Case":
        """Return it with the hosts in an arbitrary order, as Nova offers them."""
        by_name = sorted(self.fleet, key=lambda host: host.name)
        order = np.random.default_rng(seed).permutation(len(by_name))
        return dataclasses.replace(self, fleet=[by_name[row] for row in order])

    @property
    def capacity(self) -> Floats:
        return np.array([h.size for h in self.fleet], dtype=np.float64)

    @property
    def running_costs(self) -> Floats:
        """Rows of cores, idle watts, peak watts and price; an unknown figure is the mean."""
        rows = [(h.cores, h.idle_watts, h.peak_watts, h.price_per_hour) for h in self.fleet]
        costs = np.ma.masked_invalid(np.array(rows, dtype=np.float64))
        return np.ascontiguousarray(costs.filled(costs.mean(axis=0).filled(0)).T)


def _positive(table: tables.Table, column: str) -> Floats:
    values = table.numbers(column, maximum=LARGEST)
    table.require(values > 0, column, "must be above 0")
    table.require(values >= 1 / LARGEST, column, "is too small")
    return values


def sizes(table: tables.Table) -> Floats:
    """Return a row of vCPUs, memory and disk for each of a table's."""
    disk = table.numbers("disk_gb", maximum=LARGEST)
    return np.stack([_positive(table, "vcpus"), _positive(table, "memory_mb"), disk], axis=1)


def read_fleet(path: Path | str, is_whole: bool = False) -> list[Host]:
    """Watts and prices may be left empty."""
    advice = "kdqn export writes such a file"
    table = tables.read_table(path, FLEET_COLUMNS[:5], advice=advice, is_whole=is_whole)
    table.warn_of_others([*FLEET_COLUMNS, *columns.HOST_COLUMNS])
    cores, memory, disk = sizes(table).T
    idle, peak, price = (
        table.numbers(name, maximum=most, blank=math.nan)
        for name, most in zip(FLEET_COLUMNS[5:], (MAX_WATTS, MAX_WATTS, LARGEST), strict=True)
    )
    table.require(~(peak < idle), "peak_watts", "is below idle_watts")
    vcpus = np.round(cores * _positive(table, "cpu_allocation_ratio"), 9)
    figures = np.stack([cores, vcpus, memory, disk, idle, peak, price])
    hosts = []
    for name, row in zip(table.keys("host"), figures.T.tolist(), strict=True):
        costs = [None if math.isnan(figure) else figure for figure in row[4:]]
        capacity = resources.plain(*row[1:4])
        hosts.append(Host(name, name, row[0], capacity, costs[0], costs[1], costs[2]))
    return columns.equipped(hosts, table)


def _read_usage(path: Path | str) -> tuple[dict[str, int], NDArray[np.float32]]:
    table = tables.read_table(path, ["0"])
    names = [name for name in table.names if name.isdecimal()]
    usage = np.stack([table.numbers(n, maximum=MAX_USAGE_PERCENT) / 100 for n in names], axis=1)
    return {name: column for column, name in enumerate(names)}, usage.astype(np.float32)


def _require_recorded_hosts(table: tables.Table, hosts: list[Host], early: NDArray) -> None:
    if early.any() and not table.has("host"):
        raise KdqnError(f"{table.path}: a takeover needs a host column, to say where VMs ran")
    names = {"", *(host.name for host in hosts)}
    is_known = np.array([name in names for name in table.text("host")])
    table.require(is_known | ~early, "host", "is not in the fleet")


def read_case(
    fleet: Path | str,
    trace: Path | str,
    usage: Path | str | None = None,
    takeover: float | None = None,
    *,
    is_whole: bool = False,
) -> Case:
    """Read the files of docs/reference/formats.md. An error names the file, line and column."""
    hosts = read_fleet(fleet, is_whole)
    required = TRACE_COLUMNS[:6] + (("usage",) if usage else ())
    table = tables.read_table(trace, required, is_whole=is_whole)
    table.warn_of_others([*TRACE_COLUMNS, *columns.SERVER_COLUMNS, "usage", "host", "age"])
    start, end = lifetimes.read(table)
    series, shares = np.zeros(len(table), np.int64), None
    if usage:
        known, shares = _read_usage(usage)
        series = np.array([known.get(f"{x:g}", -1) for x in table.numbers("usage").tolist()])
        table.require(series >= 0, "usage", f"is not a column of {usage}")
    names = table.keys("vm")
    vms = Trace(
        np.array(names, dtype=object),
        start,
        end,
        sizes(table),
        np.array(table.text("project"), dtype=object),
        series,
        objects(columns.read_servers(table)),
        objects(table.text("host")),
        table.numbers("age", maximum=LARGEST, blank=0),
    )
    if takeover is not None:
        if takeover > start.max():
            raise KdqnError(f"{trace}: no VM starts after the takeover at {takeover:.15g} s")
        _require_recorded_hosts(table, hosts, start < takeover)
    if any(needs.numa_nodes for needs in vms.needs):
        hosts = [host.with_numa_nodes(host.numa_node_count or 1) for host in hosts]
    if (np.diff(start) < 0).any():
        # The rows' order means nothing here, so names break ties, with vm9 before vm10.
        order = sorted(range(len(vms)), key=lambda vm: (start[vm], len(names[vm]), names[vm]))
        vms = vms.take(np.array(order))
    return Case(hosts, vms, shares, takeover)


def _cell(value: float | None) -> str:
    return "" if value is None or math.isinf(value) else f"{value:.15g}"


def write_columns(
    path: Path | str, header: Sequence[str], optional: Sequence[str], rows: list[list[str]]
) -> None:
    """Leave out the optional columns that no row fills."""
    names = [*header, *optional]
    kept = [n for n in range(len(names)) if n < len(header) or any(row[n] for row in rows)]
    tables.write_table(path, [names[n] for n in kept], ([row[n] for n in kept] for row in rows))


def write_fleet(path: Path | str, fleet: Sequence[Host]) -> None:
    rows = [
        [
            h.name,
            *map(_cell, (h.cores, h.size.memory_mb, h.size.disk_gb, h.size.vcpus / h.cores)),
            *map(_cell, (h.idle_watts, h.peak_watts, h.price_per_hour)),
            *columns.host_row(h),
        ]
        for h in fleet
    ]
    write_columns(path, FLEET_COLUMNS, columns.HOST_COLUMNS, rows)


def write_trace(path: Path | str, trace: Trace, *, with_usage: bool = False) -> None:
    numbers = np.column_stack([trace.start, trace.end, trace.size]).tolist()
    rows = [
        [
            *(trace.names[vm], *map(_cell, numbers[vm]), trace.project[vm]),
            str(trace.series[vm]) if with_usage else "",
            *columns.server_row(trace.needs[vm]),
            *(trace.host[vm], _cell(trace.age[vm] or None)),
        ]
        for vm in range(len(trace))
    ]
    write_columns(path, TRACE_COLUMNS, ("usage", *columns.SERVER_COLUMNS, "host", "age"), rows)


def write_usage(path: Path | str, usage: NDArray[np.float32]) -> None:
    header = [str(column) for column in range(usage.shape[1])]
    tables.write_table(path, header, np.rint(usage * 100).astype(int).tolist())
