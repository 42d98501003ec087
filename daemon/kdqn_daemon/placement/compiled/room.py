"""The places that a VM takes from the usual flavors, by the rules of placement/room.py."""

import numpy as np

from kdqn_daemon.fleet.usage import Amounts
from kdqn_daemon.placement import features
from kdqn_daemon.placement.compiled.jit import inline
from kdqn_daemon.placement.features import ROW, SLACK, RoomTaken
from kdqn_daemon.placement.room import CPU, EXTRAS, NODES, RAM
from kdqn_daemon.placement.table import Sections, Table

LOSSES = len(RoomTaken._fields)
LOST = RoomTaken(*range(LOSSES))
whole, _nearly, _spanning = map(inline, (features.whole, features.nearly, features.spanning))


@inline
def numa_nodes(table: Table, at: Sections, vm: Table) -> Amounts:
    """Return the rows of the NUMA nodes: as they are, and beside the VM, as Free.less has it."""
    nodes = np.empty((2, at.scopes - at.numa_nodes, table.shape[1]))
    for row in range(nodes.shape[1]):
        for host in range(table.shape[1]):
            nodes[0, row, host] = nodes[1, row, host] = table[at.numa_nodes + row, host]
    cpu, ram, free = vm[CPU] / vm[NODES], vm[RAM] / vm[NODES], nodes[0]
    for host in range(table.shape[1] if vm[NODES] else 0):
        for row in range(0, len(free), 2):
            own, ahead = (free[row, host], free[row + 1, host], -row), 0
            for other in range(0, len(free), 2):
                its = free[other, host], free[other + 1, host], -other
                ahead += its > own and its[0] >= cpu - SLACK and its[1] >= ram - SLACK
            if ahead < vm[NODES] and own[0] >= cpu - SLACK and own[1] >= ram - SLACK:
                nodes[1, row, host] -= cpu
                nodes[1, row + 1, host] -= ram
    return nodes


@inline
def count_multiples(
    table: Table, at: Sections, taken: Table, flavor: Table, times: Amounts
) -> None:
    """Say how many times a flavor goes into what each host has beside taken: now, and later."""
    per_cpu, per_ram = 1 / flavor[CPU], 1 / flavor[RAM]
    taken_cpu, taken_ram = taken[CPU], taken[RAM]
    for host in range(table.shape[1]):
        cpu = table[ROW.cpu_capacity, host] - table[ROW.cpu_used, host] - taken_cpu
        ram = table[ROW.ram_capacity, host] - table[ROW.ram_used, host] - taken_ram
        times[0, host] = max(min(cpu * per_cpu, ram * per_ram), 0.0)
        cpu, ram = cpu + table[ROW.leaving_cpu, host], ram + table[ROW.leaving_ram, host]
        times[1, host] = max(min(cpu * per_cpu, ram * per_ram), 0.0)
    for extra in range(at.per_device - at.free):
        for host in range(table.shape[1] if flavor[EXTRAS + extra] else 0):
            free = table[at.free + extra, host] - taken[EXTRAS + extra]
            most = max(free / flavor[EXTRAS + extra], 0.0)
            times[0, host], times[1, host] = min(times[0, host], most), min(times[1, host], most)


@inline
def within_nodes(nodes: Amounts, flavor: Table, times: Amounts) -> None:
    per_cpu, per_ram = flavor[NODES] / flavor[CPU], flavor[NODES] / flavor[RAM]
    for host in range(nodes.shape[1]):
        parts = most = 0.0
        for row in range(0, len(nodes), 2):
            own = max(whole(min(nodes[row, host] * per_cpu, nodes[row + 1, host] * per_ram)), 0.0)
            parts, most = parts + own, max(most, own)
        times[0, host] = min(times[0, host], _spanning(parts, most, flavor[NODES]))


@inline
def _weigh(table: Table, at: Sections, weights: Table, worth: Table) -> None:
    """Say what a place for a flavor is worth on each host, to all the scopes that include it."""
    for kind in range(len(weights)):
        for host in range(table.shape[1]):
            worth[kind, host] = 0
        for scope in range(weights.shape[1]):
            weight = weights[kind, scope]
            for host in range(table.shape[1] if weight > 1e-12 else 0):
                worth[kind, host] += weight * table[at.scopes + scope, host]


@inline
def room_taken(table: Table, at: Sections, vm: Table, usual: Table, weights: Table) -> Amounts:
    """Return the fields of RoomTaken."""
    count, nodes, nothing = table.shape[1], numa_nodes(table, at, vm), np.zeros_like(vm)
    lost, old, new = np.zeros((LOSSES, count)), np.empty((2, count)), np.empty((2, count))
    worth = np.empty((len(weights), count), np.float32)
    for number in range(len(usual)):
        flavor = usual[number]
        count_multiples(table, at, nothing, flavor, old)
        count_multiples(table, at, vm, flavor, new)
        if flavor[NODES] and nodes.size:
            within_nodes(nodes[0], flavor, old)
            within_nodes(nodes[1], flavor, new)
        _weigh(table, at, weights[:, :, number], worth)
        per_cpu = 1 / flavor[CPU]
        for host in range(count):
            now = whole(old[0, host]) - whole(new[0, host])
            later = whole(old[1, host]) - whole(new[1, host])
            near = _nearly(old[1, host]) - _nearly(new[1, host])
            by_demand, by_scarcity, by_risk = worth[0, host], worth[1, host], worth[2, host]
            lost[LOST.usual, host] += now * by_demand
            lost[LOST.scarce, host] += now * by_scarcity
            lost[LOST.lasting, host] += later * by_scarcity
            lost[LOST.near, host] += near * by_scarcity
            lost[LOST.last, host] += now * by_risk
            lost[LOST.lasting_last, host] += later * by_risk
            lost[LOST.near_last, host] += near * by_risk
            lost[LOST.contested, host] += per_cpu * by_scarcity
    before, after = lost[LOST.devices_before], lost[LOST.devices_after]
    for extra in range(at.per_device - at.free):
        for host in range(count):
            free, each = table[at.free + extra, host], table[at.per_device + extra, host]
            before[host] = max(before[host], free * each)
            after[host] = max(after[host], (free - vm[EXTRAS + extra]) * each)
    roomiest = lost[LOST.roomiest_node]
    for row in range(0, nodes.shape[1], 2):
        for host in range(count):
            roomiest[host] = max(roomiest[host], nodes[1, row, host])
    return lost
