"""The fleet as the predictor reads it: a column for each host.

The first rows are the fields of features.Hosts. A Layout names the rest, which depend on the cloud.
"""

import functools
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import fit, resources, roster
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import MEMORY_MB, PCPU, VCPU
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts
from kdqn_daemon.placement.features import CAPACITY, ROW
from kdqn_daemon.placement.mix import Flavor, Scope

Table = NDArray[np.float32]


class Sections(NamedTuple):
    """Where each section of rows begins, as plain numbers for the compiled replay."""

    free: int  # what is free of each extra class
    per_device: int  # 1 / capacity for each of those that is a device the host has, and else 0
    numa_nodes: int  # free CPUs and free memory of each NUMA node in turn
    scopes: int  # for each scope, 1 if it includes the host
    end: int


class Layout(NamedTuple):
    classes: tuple[str, ...]  # beside CPUs as one total, memory and disk
    numa_nodes: int
    scopes: tuple[Scope, ...]
    sections: Sections

    @classmethod
    def of(cls, fleet: Fleet, scopes: Sequence[Scope]) -> "Layout":
        key = cls, *fleet.usage.classes, *scopes
        return fleet.memo.get(key, lambda: cls._of(fleet, scopes))

    @classmethod
    def _of(cls, fleet: Fleet, scopes: Sequence[Scope]) -> "Layout":
        has_both = all(np.count_nonzero(fleet.usage.total(name)) for name in (PCPU, VCPU))
        known = (*resources.BASIC, *fleet.usage.devices)
        others = [name for name in fleet.usage.classes if name not in known and "@" not in name]
        classes = (*fleet.usage.devices, *others, *((VCPU, PCPU) if has_both else ()))
        lengths = len(ROW), len(classes), len(classes), 2 * fleet.usage.numa_nodes, len(scopes)
        return cls(
            classes, fleet.usage.numa_nodes, tuple(scopes), Sections._make(accumulate(lengths))
        )

    @functools.lru_cache(256)  # noqa: B019 - a layout is a small value
    def needs(self, flavor: Flavor) -> Table:
        """Return its NUMA nodes, CPUs and memory, and then its amount of each extra class."""
        asked = dict(flavor.extras)
        asked[VCPU] = flavor.vcpus - asked.get(PCPU, 0)
        extras = [asked.get(name, 0) for name in self.classes]
        nodes = flavor.numa_nodes if self.numa_nodes else 0
        return np.array([nodes, flavor.vcpus, flavor.memory_mb, *extras], np.float32)


def _relative(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return log ratios to the mean. An unknown value counts as the mean."""
    known = values[np.isfinite(values)]
    if not known.sum():
        return np.zeros(len(values))
    return np.nan_to_num(np.log(np.clip(values / known.mean(), 0.4, 2.5)))


def _inventory(hosts: Sequence[Host], table: Table) -> None:
    sizes = np.array([(*h.size, h.cores) for h in hosts]).T
    sizes = np.maximum(sizes, 1e-3)  # features divide by them
    idle, peak, price = np.array(
        [(h.idle_watts, h.peak_watts, h.price_per_hour) for h in hosts], dtype=np.float64
    ).T
    table[CAPACITY], table[ROW.cores] = sizes[:3], sizes[3]
    table[ROW.idle_watts] = _relative(idle / sizes[0])
    table[ROW.dynamic_watts] = _relative((peak - idle) / sizes[3])
    table[ROW.price] = _relative(price / sizes[0])
    table[ROW.bulk] = 2 * _relative(sizes[0])


def blank(hosts: Sequence[Host]) -> Table:
    """Return the rows of features.Hosts for empty hosts. It is slow, so keep the result."""
    table = np.zeros((len(ROW), len(hosts)), np.float32)
    if hosts:
        _inventory(hosts, table)
    return table


def filled(empty: Table, fleet: Fleet, layout: Layout, project: str) -> Table:
    """Return the table as one project sees it. empty is blank(fleet.hosts)."""
    from kdqn_daemon.placement import compiled  # numba takes half a second to load

    return compiled.gather(sources(empty, fleet, layout, project), np.arange(len(fleet.hosts)))


def sources(empty: Table, fleet: Fleet, layout: Layout, project: str) -> tuple:
    """Return what the compiled code gathers that table from."""

    def scopes() -> Table:
        return np.array([fit.allowed(fleet, each.server) for each in layout.scopes], np.float32)

    key = layout.scopes, frozenset(fleet.asleep), frozenset(fleet.disabled)
    others = fleet.memo.get(key, scopes)
    if layout.classes or layout.numa_nodes:
        others = np.concatenate([_hardware(fleet, layout), others], dtype=np.float32)
    parts = fleet.usage.used, fleet.load.table, fleet.residence.sums, fleet.roster.table
    return empty, *parts, roster.number_of(project), others


def _hardware(fleet: Fleet, layout: Layout) -> list[Amounts]:
    """Return the rows from Sections.free to Sections.scopes."""
    free, total = fleet.usage.free, fleet.usage.total
    devices = (total(name) * resources.is_device(name) for name in layout.classes)
    rows = [*map(free, layout.classes), *((each > 0) / np.maximum(each, 1) for each in devices)]
    for node in range(layout.numa_nodes):
        shared, pinned, memory = (
            resources.in_numa_node(name, node) for name in (VCPU, PCPU, MEMORY_MB)
        )
        # Where a host has dedicated CPUs, its NUMA servers are most likely pinned.
        rows += np.where(total(pinned) > 0, free(pinned), free(shared)), free(memory)
    return rows
