"""Describes the candidate hosts, a column at a time. This runs for every host of every request."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from nova.objects import base
from nova.scheduler import utils as scheduler_utils
from oslo_utils import timeutils

from nova_kdqn import names, protocol
from nova_kdqn.conf import CONF
from nova_kdqn.describe import HostState, RequestSpec, field, text
from nova_kdqn.protocol import CAPACITY, FREE, UNBACKED, USED

STALE_METRIC_SECONDS = 600
SMALL_PAGE_KB = 64  # at the most
LARGE_PAGES, ANY_PAGES = -2, -3  # as nova.virt.hardware has hw:mem_page_size

Columns = dict[str, Sequence[float]]


def _stored(*names: str) -> Callable[[Any], Any]:
    """Read fields of a versioned object from where it keeps them. Its properties are far slower."""
    return operator.attrgetter(*map(base.get_attrname, names))


_cells_of, _objects = _stored("cells"), _stored("objects")
_cpuset, _pcpuset, _pinned_cpus = _stored("cpuset"), _stored("pcpuset"), _stored("pinned_cpus")
_mempages, _size_and_total = _stored("mempages"), _stored("size_kb", "total")
_of_cell = _stored("cpuset", "pcpuset", "memory", "cpu_usage", "pinned_cpus", "memory_usage")


class Reports(NamedTuple):
    columns: Columns
    aggregates: list[protocol.Aggregate]
    locations: list[protocol.Location]
    metadata: list[Mapping[str, str]]  # of those aggregates


def of(spec: RequestSpec, hosts: Sequence[HostState]) -> Reports:
    found = _aggregates(hosts)
    columns = {**_resources(hosts), **_devices(hosts)}
    columns |= _unbacked(spec, hosts)
    if field(spec, "numa_topology"):  # other servers take nothing from a cell
        columns |= _cells(hosts)
    found.columns.update({name: column for name, column in columns.items() if any(column)})
    found.columns.update(_conditions(spec, hosts))
    return found


def aggregate_metadata(hosts: Sequence[HostState]) -> list[Mapping[str, str]]:
    found = {id(aggregate): aggregate for host in hosts for aggregate in host.aggregates}
    return [field(aggregate, "metadata") or {} for aggregate in found.values()]


def _dedicated_cpus(host: HostState) -> tuple[int, int]:
    """Return how many CPUs Placement has as PCPU, and how many of them are taken."""
    total = pinned = 0
    for cell in _cells_of(host.numa_topology):
        if dedicated := _pcpuset(cell):
            # With neither cpu_dedicated_set nor cpu_shared_set, libvirt puts every CPU in both.
            if not dedicated.isdisjoint(_cpuset(cell)):
                break
            total += len(dedicated)
            pinned += len(_pinned_cpus(cell))
    return total, pinned


def _resources(hosts: Sequence[HostState]) -> Columns:
    """Capacity is the total times the ratio, and usage includes what the host reserves."""
    rows = []
    for host in hosts:
        dedicated, pinned = (0, 0) if host.numa_topology is None else _dedicated_cpus(host)
        rows.append(
            (
                host.vcpus_total + dedicated,
                int(host.vcpus_total * (host.cpu_allocation_ratio or 1)),
                dedicated,
                int(host.total_usable_ram_mb * (host.ram_allocation_ratio or 1)),
                int(host.total_usable_disk_gb * (host.disk_allocation_ratio or 1)),
                host.vcpus_used - pinned if host.vcpus_total else 0,
                pinned,
                host.total_usable_ram_mb - host.free_ram_mb,
                host.disk_mb_used / 1024,  # free_disk_mb is wrong for volumes in a batch
                host.num_instances,
                host.num_io_ops,
            )
        )
    return dict(zip(_RESOURCE_COLUMNS, zip(*rows, strict=True), strict=True))


_RESOURCE_COLUMNS = (
    "cores",
    *(
        kind + name
        for kind in (CAPACITY, USED)
        for name in ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB")
    ),
    "instances",
    "builds",
)


def _huge_pages_mb(host: HostState) -> tuple[float, float]:
    """Return the memory in huge pages, and how much of it is free."""
    total = free = 0
    for cell in () if host.numa_topology is None else _cells_of(host.numa_topology):
        for pages in _mempages(cell):
            size_kb, count = _size_and_total(pages)
            if count and size_kb > SMALL_PAGE_KB:
                total, free = total + count * size_kb, free + pages.free_kb
    return total / 1024, free / 1024


def _unbacked(spec: RequestSpec, hosts: Sequence[HostState]) -> Columns:
    cells = field(field(spec, "numa_topology"), "cells")
    size_kb = field(cells[0], "pagesize") or 0 if cells else 0
    rows = []
    for host in hosts:
        huge_mb, free_huge = _huge_pages_mb(host)
        unusable = free_huge  # Nova counts these pages as free memory
        if size_kb == LARGE_PAGES or size_kb > SMALL_PAGE_KB:
            unusable = host.free_ram_mb - free_huge
        elif size_kb == ANY_PAGES:
            unusable = min(unusable, host.free_ram_mb - free_huge)
        memory = host.total_usable_ram_mb * ((host.ram_allocation_ratio or 1) - 1) + unusable
        # Nova's free_disk_mb allows for thin disks that may still grow, and for others' files.
        disk = host.total_usable_disk_gb * (host.disk_allocation_ratio or 1)
        rows.append((huge_mb, memory, disk - (host.disk_mb_used + host.free_disk_mb) / 1024))
    names = protocol.HUGE_PAGES, UNBACKED + "MEMORY_MB", UNBACKED + "DISK_GB"
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def _devices(hosts: Sequence[HostState]) -> Columns:
    ports, others = [0] * len(hosts), [0] * len(hosts)
    for place, host in enumerate(hosts):
        for pool in host.pci_stats.pools if host.pci_stats else ():
            (ports if pool.get("physical_network") else others)[place] += pool["count"]
    return {FREE + protocol.SRIOV_NET_VF: ports, FREE + protocol.PCI_DEVICE: others}


def _cells(hosts: Sequence[HostState]) -> Columns:
    rows: list[list[tuple[float, ...]]] = []  # by cell, and then by host
    for place, host in enumerate(hosts):
        cpu_ratio, ram_ratio = host.cpu_allocation_ratio or 1, host.ram_allocation_ratio or 1
        cells = () if host.numa_topology is None else _cells_of(host.numa_topology)
        for number, cell in enumerate(cells):
            if number == len(rows):
                rows.append([(0,) * len(_CELL_COLUMNS)] * len(hosts))
            shared, dedicated, memory, cpus_used, pinned, memory_used = _of_cell(cell)
            rows[number][place] = (
                int(len(shared) * cpu_ratio),
                len(dedicated),
                int(memory * ram_ratio),
                cpus_used,
                len(pinned),
                memory_used,
            )
    return {
        f"{name}@{number}": column
        for number, cell in enumerate(rows)
        for name, column in zip(_CELL_COLUMNS, zip(*cell, strict=True), strict=True)
    }


_CELL_COLUMNS = [kind + name for kind in (CAPACITY, USED) for name in ("VCPU", "PCPU", "MEMORY_MB")]


def _conditions(spec: RequestSpec, hosts: Sequence[HostState]) -> Columns:
    """Return the columns that are usually all 0, or unknown."""
    columns: Columns = {}
    if any(failed := [host.failed_builds for host in hosts]):
        columns["failed_builds"] = failed
        columns["buried"] = [h.failed_builds and h.failed_builds * _is_buried(h) for h in hosts]
    if members := set(field(field(spec, "instance_group"), "members") or ()):
        columns["members"] = [len(members.intersection(list(host.instances))) for host in hosts]
    destination = field(spec, "requested_destination")
    if field(destination, "allow_cross_cell_move") and (home := field(destination, "cell")):
        columns["other_cell"] = [host.cell_uuid != home.uuid for host in hosts]
    if any(_objects(host.metrics) for host in hosts if host.metrics is not None):
        columns["busy"] = [_busy(host) for host in hosts]
    return columns


def _busy(host: HostState) -> float:
    for metric in host.metrics or ():
        if metric.name == "cpu.percent":
            when = field(metric, "timestamp")
            if when and not timeutils.is_older_than(when, STALE_METRIC_SECONDS):
                return metric.value / 100
    return math.nan


def _is_buried(host: HostState) -> bool:
    option = "build_failure_weight_multiplier"
    return scheduler_utils.get_weight_multiplier(host, option, CONF.filter_scheduler[option]) > 0


def _aggregates(hosts: Sequence[HostState]) -> Reports:
    """Return the aggregates, each combination of them that occurs, and each host's combination."""
    numbers: dict[tuple[int, ...], int] = {}
    # All hosts share Nova's one object for an aggregate, whose fields are slow to read.
    column = [numbers.setdefault(tuple(map(id, h.aggregates)), len(numbers)) for h in hosts]
    examples = dict(zip(column, hosts, strict=True)).values()
    found = {id(aggregate): aggregate for host in examples for aggregate in host.aggregates}
    places = {key: place for place, key in enumerate(found)}
    metadata = {key: field(aggregate, "metadata") or {} for key, aggregate in found.items()}
    aggregates = [
        protocol.Aggregate(
            name=text(field(aggregate, "name")),
            hosts=len(field(aggregate, "hosts") or ()),
            strategy=text(metadata[key].get(names.STRATEGY_KEY)),
        )
        for key, aggregate in found.items()
    ]
    locations = []
    for keys in numbers:
        zones = filter(None, (metadata[key].get("availability_zone") for key in keys))
        zone = text(next(zones, None) or CONF.default_availability_zone)
        locations.append(protocol.Location(zone=zone, aggregates=[places[key] for key in keys]))
    return Reports({"location": column}, aggregates, locations, list(metadata.values()))
