"""Cases as plain arrays for the compiled replay."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.learning.compiled.lanes import WIDTH
from kdqn_daemon.placement import expected
from kdqn_daemon.placement import table as tables
from kdqn_daemon.placement.features import CAPACITY, ROW
from kdqn_daemon.placement.history import RequestHistory
from kdqn_daemon.placement.mix import FLAVORS, Flavor, Mix, Scope
from kdqn_daemon.placement.room import CPU, Free
from kdqn_daemon.placement.table import Layout, Sections, Table
from kdqn_daemon.simulation import columns, workload
from kdqn_daemon.simulation.cases import Case, Floats, Indexes, Trace

SIGNS = {"affinity": 1, "anti-affinity": -1, "": 0}
MOST_RECORDS = 4  # that a VM adds to


class Episode(NamedTuple):
    table: Table  # padded to whole lanes with hosts on which nothing fits
    sections: Sections
    devices: int  # how many of the extra classes are; they come first
    hosts: int
    costs: Floats  # Case.running_costs
    start: Floats
    end: Floats
    leaving_order: Indexes
    vms: Table  # a features.Vm for each VM; a run fills in how lasting it is
    records: Indexes  # a number for each of its Outlook.groups; 0 is none
    needs: Table  # Layout.needs for each VM
    scope: Indexes
    is_possible: NDArray[np.bool_]  # whether it would fit some host, if that were empty
    project: Indexes  # 0 is none
    group: Indexes  # 0 is none; negative for anti-affinity
    series: Indexes
    usage: Table  # no rows when every vCPU is fully busy
    mix: Indexes  # which of the following mixes each VM met
    mix_sizes: Indexes
    mix_needs: Table
    mix_demand: Table
    mix_pressure: Table  # that demand, by expected.by_pressure
    mix_fills_devices: NDArray[np.bool_]
    guesses: int  # how many flavors at the end of each mix
    peak_load: float  # the most that is asked of the scarcest resource, over its capacity
    scored_from: float  # what comes earlier only fills the pool
    takeover: float  # until then VMs are spread, as stock Nova does

    @property
    def is_tight(self) -> bool:
        return self.peak_load > 0.88

    @property
    def is_overcommitted(self) -> bool:
        return bool((self.table[ROW.cpu_capacity] > self.table[ROW.cores]).any())


def _foresee(
    trace: Trace, servers: list[Server], is_possible: list[bool]
) -> tuple[Floats, Indexes, list[Mix], Indexes]:
    """Return what the daemon's RequestHistory makes of each request, whatever becomes of it."""
    history, bursts, mix = RequestHistory(), np.zeros(len(trace)), []
    mixes, records = [history.demand.mix], np.zeros((len(trace), MOST_RECORDS), int)
    numbers: dict[object, int] = {}
    for vm, (now, server) in enumerate(zip(trace.start.tolist(), servers, strict=True)):
        if is_possible[vm]:
            _, bursts[vm], groups = history.request(server, now)
            records[vm, : len(groups)] = [numbers.setdefault(g, len(numbers) + 1) for g in groups]
        if history.demand.mix is not mixes[-1]:
            mixes.append(history.demand.mix)
        mix.append(len(mixes) - 1)
    return bursts, records, mixes, np.array(mix)


def _numbered(names: list, blank: object) -> tuple[list, Indexes]:
    """Return the distinct names, blank first, and each name's place among them."""
    numbers = {blank: 0}
    places = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    return list(numbers), places


def _mix_arrays(
    mixes: list[Mix], layout: Layout, table: Table
) -> tuple[Indexes, Table, Table, Table, NDArray[np.bool_], int]:
    at, most, sizes, fills = layout.sections, FLAVORS + expected.MOST_GUESSES, [], []
    needs = np.ones((len(mixes), most, 3 + len(layout.classes)), np.float32)
    demand = np.zeros((len(mixes), most, len(layout.scopes)), np.float32)
    for number, mix in enumerate(mixes):
        found = expected.with_guesses(np.array([*map(layout.needs, mix.flavors)]), mix, table, at)
        sizes.append(len(found.needs))
        fills.append(found.fills_devices)
        needs[number, : sizes[-1]] = found.needs
        demand[number][: sizes[-1], list(map(layout.scopes.index, mix.scopes))] = found.demand
    pressure = expected.by_pressure(demand, table, at)
    return np.array(sizes), needs, demand, pressure, np.array(fills), sizes[-1] - found.seen


def prepare(case: Case, scored_from: float = 0) -> Episode:
    trace, fleet = case.trace, Fleet(case.fleet)
    ungrouped = functools.cache(lambda needs: needs.shape)
    rows = zip(map(tuple, trace.size.tolist()), map(ungrouped, trace.needs), strict=True)
    distinct, kind = _numbered(list(rows), None)
    kinds = [columns.with_size(needs, "", Size(*size), "") for size, needs in distinct[1:]]
    kind -= 1
    scopes, scope = _numbered(list(map(Scope.of, kinds)), Scope())
    layout, hosts = Layout.of(fleet, scopes), len(case.fleet)
    table = np.zeros((layout.sections.end, -(-hosts // WIDTH) * WIDTH), np.float32)
    table[CAPACITY] = table[ROW.cores] = 1e-3
    table[:, :hosts] = tables.filled(tables.blank(case.fleet), fleet, layout, "")

    is_possible = np.array([fit.hosts(fleet, server).any() for server in kinds])[kind]
    owned = functools.cache(lambda number, project: kinds[number]._replace(project=project))
    servers = list(map(owned, kind.tolist(), trace.project))
    bursts, records, mixes, mix = _foresee(trace, servers, is_possible.tolist())
    group = _numbered([needs.group for needs in trace.needs], "")[1]
    needs = np.array([layout.needs(Flavor.of(server)) for server in kinds], np.float32)[kind]
    amounts = dataclasses.replace(trace, size=needs[:, CPU:].astype(float) * is_possible[:, None])
    capacity = Free.of(table, layout.sections).amounts.sum(axis=1)
    return Episode(
        table,
        layout.sections,
        len(fleet.usage.devices),
        hosts,
        case.running_costs,
        np.ascontiguousarray(trace.start),
        np.ascontiguousarray(trace.end),
        np.argsort(trace.end, kind="stable"),
        np.column_stack([trace.size, np.zeros(len(trace)), bursts]).astype(np.float32),
        records,
        needs,
        scope[kind],
        is_possible,
        _numbered(trace.project.tolist(), "")[1],
        group * np.array([SIGNS[needs.policy] for needs in trace.needs], int),
        np.ascontiguousarray(trace.series),
        np.zeros((0, 1), np.float32) if case.usage is None else np.ascontiguousarray(case.usage),
        mix,
        *_mix_arrays(mixes, layout, table[:, :hosts]),
        float((workload.peak_demand(amounts) / np.maximum(capacity, 1)).max()),
        float(max(scored_from, case.takeover or 0)),
        float(case.takeover or 0),
    )
