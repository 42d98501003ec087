"""placement/room.py and inputs.survey for the compiled replay, sixteen hosts at a time."""

from typing import Any, NamedTuple

import numpy as np

from kdqn_daemon.fleet.usage import is_in_use
from kdqn_daemon.learning.compiled.lanes import WIDTH, fill, inline, load, store, total
from kdqn_daemon.placement import features
from kdqn_daemon.placement.features import ROW, SLACK, Hosts, RoomTaken, Summary
from kdqn_daemon.placement.room import CPU, EXTRAS, NODES, RAM
from kdqn_daemon.placement.table import Sections, Table

_is_in_use = inline(is_in_use)
_whole, _nearly, _spanning = map(inline, (features.whole, features.nearly, features.spanning))
_worth, _weights = inline(features.worth), inline(features.weights)


class Usual(NamedTuple):
    """The arrays of inputs.Survey, which survey() fills. Inlined code cannot allocate."""

    length: Table  # how many flavors there are, and Expected.seen
    needs: Table
    per: Table  # 1 / needs
    weights: Table  # by flavor, scope and features.Weights
    worth: Table


@inline
def _multiples(
    cpu: Any, ram: Any, rows: Table, first: int, at: Sections, usual: Usual, k: int
) -> Any:
    times = np.minimum(cpu * usual.per[k, CPU], ram * usual.per[k, RAM])
    for extra in range(at.per_device - at.free):
        if usual.needs[k, EXTRAS + extra]:
            free = load(rows, (at.free + extra) * rows.shape[1] + first)
            times = np.minimum(times, free * usual.per[k, EXTRAS + extra])
    return np.maximum(times, 0)


@inline
def _places(cpu: Any, ram: Any, rows: Table, first: int, at: Sections, usual: Usual, k: int) -> Any:
    places, nodes = _whole(_multiples(cpu, ram, rows, first, at, usual, k)), usual.needs[k, NODES]
    if not nodes:
        return places
    parts = most = fill(0)
    for row in range(at.numa_nodes, at.scopes, 2):
        by_cpu = load(rows, row * rows.shape[1] + first) * (nodes * usual.per[k, CPU])
        by_ram = load(rows, (row + 1) * rows.shape[1] + first) * (nodes * usual.per[k, RAM])
        own = np.maximum(_whole(np.minimum(by_cpu, by_ram)), 0)
        parts, most = parts + own, np.maximum(most, own)
    return np.minimum(places, _spanning(parts, most, nodes))


@inline
def _row(table: Table, row: int, first: int) -> Any:
    return load(table, row * table.shape[1] + first)


@inline
def survey(
    table: Table, at: Sections, hosts: int, busy: float, demand: Table, usual: Usual
) -> Summary:
    cpu = ram = staying_cpu = staying_ram = empty = cpu_squares = 0.0
    cpu_used = ram_used = cpu_total = ram_total = 0.0
    for h in range(hosts):
        per_cpu, per_ram = 1 / table[ROW.cpu_capacity, h], 1 / table[ROW.ram_capacity, h]
        cpu += table[ROW.cpu_used, h] * per_cpu
        cpu_squares += (table[ROW.cpu_used, h] * per_cpu) ** 2
        ram += table[ROW.ram_used, h] * per_ram
        staying_cpu += (table[ROW.cpu_used, h] - table[ROW.leaving_cpu, h]) * per_cpu
        staying_ram += (table[ROW.ram_used, h] - table[ROW.leaving_ram, h]) * per_ram
        empty += not _is_in_use(table[ROW.cpu_used, h])
        cpu_used += table[ROW.cpu_used, h]
        ram_used += table[ROW.ram_used, h]
        cpu_total += table[ROW.cpu_capacity, h]
        ram_total += table[ROW.ram_capacity, h]
    fullness, count = max(cpu_used / cpu_total, ram_used / ram_total), int(usual.length[0])
    for k in range(count):
        usual.worth[k] = usual.needs[k, CPU]
    for extra in range(at.per_device - at.free):
        devices = free = 0.0
        for h in range(hosts):
            per_device = table[at.per_device + extra, h]
            devices += 1 / per_device if per_device else 0
            free += table[at.free + extra, h]
        for k in range(count if devices else 0):
            wanted = usual.needs[k, EXTRAS + extra]
            if wanted:
                usual.worth[k] = _worth(usual.worth[k], wanted / devices, cpu_total)
                fullness = max(fullness, 1 - free / devices)

    whole_demand = per_vcpu = risk = device_demand = 0.0
    for k in range(count):
        for scope in range(demand.shape[1]):
            whole_demand += demand[k, scope] * usual.worth[k] * usual.per[k, CPU]
    for k in range(count):
        scale, flavor_share = usual.worth[k] * usual.per[k, CPU] / whole_demand, 0.0
        for scope in range(demand.shape[1]):
            flavor_share += demand[k, scope] * scale
        per_vcpu += flavor_share * usual.per[k, CPU]
        device_demand += flavor_share * (usual.worth[k] > usual.needs[k, CPU])
        for scope in range(demand.shape[1]):
            places = scope_cpu = fill(0)
            share = demand[k, scope] * scale * (demand[k, scope] > 1e-12)
            for first in range(0, table.shape[1] * (share > 0), WIDTH):
                allowed, capacity = _row(table, at.scopes + scope, first), _row(table, 0, first)
                free_cpu = capacity - _row(table, ROW.cpu_used, first)
                free_ram = _row(table, ROW.ram_capacity, first) - _row(table, ROW.ram_used, first)
                places = places + allowed * _places(free_cpu, free_ram, table, first, at, usual, k)
                scope_cpu = scope_cpu + allowed * capacity
            found = _weights(share, flavor_share, usual.worth[k], total(places), total(scope_cpu))
            usual.weights[k, scope, 0], usual.weights[k, scope, 1] = found.usual, found.scarce
            usual.weights[k, scope, 2] = found.last
            risk += found.risk * (k < usual.length[1])
    shares = cpu / hosts, ram / hosts, staying_cpu / hosts, staying_ram / hosts, empty / hosts
    cpu_per_ram = (cpu_used + 0.01 * cpu_total) / (ram_used + 0.01 * ram_total)
    spread = np.sqrt(max(cpu_squares / hosts - (cpu / hosts) ** 2, 0))
    return Summary(*shares, fullness, busy, 1 / per_vcpu, cpu_per_ram, spread, risk, device_demand)


@inline
def _is_roomy(table: Table, row: int, first: int, vm: Table) -> Any:
    cpu, ram = _row(table, row, first), _row(table, row + 1, first)
    return np.minimum(cpu - vm[CPU] / vm[NODES], ram - vm[RAM] / vm[NODES]) >= -SLACK


@inline
def take(table: Table, at: Sections, first: int, vm: Table, after: Table) -> Any:
    """As Free.less, into the same rows of after. Returns 1 where its devices and NUMA nodes fit."""
    fits, taken = fill(1), fill(0)
    for row in range(at.free, at.per_device):
        left = _row(table, row, first) - vm[EXTRAS + row - at.free]
        store(after, row * WIDTH, left)
        fits = fits * (left >= -SLACK) if vm[EXTRAS + row - at.free] else fits
    for row in range(at.numa_nodes, at.scopes, 2):
        cpu, ram = _row(table, row, first), _row(table, row + 1, first)
        if vm[NODES]:
            rank = fill(0)
            for other in range(at.numa_nodes, at.scopes, 2):
                more_cpu, more_ram = (
                    _row(table, other, first) - cpu,
                    _row(table, other + 1, first) - ram,
                )
                lead = more_cpu * 1e9 + more_ram + (row - other) * 1e-4
                rank = rank + (lead >= 1e-5) * _is_roomy(table, other, first, vm)
            chosen = _is_roomy(table, row, first, vm) * (vm[NODES] - rank >= 1)
            cpu, ram = cpu - chosen * (vm[CPU] / vm[NODES]), ram - chosen * (vm[RAM] / vm[NODES])
            taken = taken + chosen
        store(after, row * WIDTH, cpu)
        store(after, (row + 1) * WIDTH, ram)
    return fits * (taken >= vm[NODES])


@inline
def taken(
    table: Table, at: Sections, first: int, host: Hosts, vm: Table, after: Table, usual: Usual
) -> RoomTaken:
    """after is what take() left."""
    cpu, ram = host.cpu_capacity - host.cpu_used, host.ram_capacity - host.ram_used
    cpu_left, ram_left = cpu - vm[CPU], ram - vm[RAM]
    by_demand = scarce = lasting = near = last = lasting_last = near_last = contested = fill(0)
    for k in range(int(usual.length[0])):
        now = _places(cpu, ram, table, first, at, usual, k)
        now = now - _places(cpu_left, ram_left, after, 0, at, usual, k)
        cpu_later, ram_later = host.leaving_cpu, host.leaving_ram
        old = _multiples(cpu + cpu_later, ram + ram_later, table, first, at, usual, k)
        new = _multiples(cpu_left + cpu_later, ram_left + ram_later, after, 0, at, usual, k)
        later, nearly = _whole(old) - _whole(new), _nearly(old) - _nearly(new)
        by_share = by_scarcity = by_risk = fill(0)
        for scope in range(at.end - at.scopes):
            allowed = _row(table, at.scopes + scope, first)
            by_share = by_share + allowed * usual.weights[k, scope, 0]
            by_scarcity = by_scarcity + allowed * usual.weights[k, scope, 1]
            by_risk = by_risk + allowed * usual.weights[k, scope, 2]
        by_demand, scarce = by_demand + now * by_share, scarce + now * by_scarcity
        lasting, near = lasting + later * by_scarcity, near + nearly * by_scarcity
        last, lasting_last = last + now * by_risk, lasting_last + later * by_risk
        near_last = near_last + nearly * by_risk
        contested = contested + by_scarcity * usual.per[k, CPU]
    before = left = roomiest = fill(0)
    for row in range(at.free, at.per_device):
        per_device = _row(table, at.per_device + row - at.free, first)
        before = np.maximum(before, _row(table, row, first) * per_device)
        left = np.maximum(left, _row(after, row, 0) * per_device)
    for row in range(at.numa_nodes, at.scopes, 2):
        roomiest = np.maximum(roomiest, _row(after, row, 0))
    lost = by_demand, scarce, lasting, near, last, lasting_last, near_last
    return RoomTaken(*lost, contested, before, left, roomiest)
