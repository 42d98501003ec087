"""The pool as a whole, and what a place for each usual flavor is worth in it."""

from typing import Any

import numpy as np

from kdqn_daemon.fleet.usage import Amounts, is_in_use
from kdqn_daemon.placement import features
from kdqn_daemon.placement.compiled.jit import SECTIONS, compiled, inline, reader
from kdqn_daemon.placement.compiled.room import count_multiples, numa_nodes, whole, within_nodes
from kdqn_daemon.placement.features import ROW, Hosts
from kdqn_daemon.placement.room import CPU, EXTRAS, NODES
from kdqn_daemon.placement.table import Sections, Table

_is_in_use, _worth, _weights = map(inline, (is_in_use, features.worth, features.weights))
_read_host = reader(len(Hosts._fields))


@inline
def _total(values: Any) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@inline
def _of_hosts(table: Table) -> Any:
    """Return the fields of Summary that follow from CPUs and memory alone."""
    count = table.shape[1]
    cpu = ram = staying_cpu = staying_ram = empty = squares = 0.0
    for number in range(count):
        host = Hosts(*_read_host(table, number))
        share = host.cpu_used / host.cpu_capacity
        cpu, ram = cpu + share, ram + host.ram_used / host.ram_capacity
        staying_cpu += (host.cpu_used - host.leaving_cpu) / host.cpu_capacity
        staying_ram += (host.ram_used - host.leaving_ram) / host.ram_capacity
        empty, squares = empty + (not _is_in_use(host.cpu_used)), squares + share * share
    cpus, memory = _total(table[ROW.cpu_capacity]), _total(table[ROW.ram_capacity])
    cpu_used, ram_used = _total(table[ROW.cpu_used]), _total(table[ROW.ram_used])
    means = cpu / count, ram / count, staying_cpu / count, staying_ram / count, empty / count
    fullness = max(cpu_used / cpus, ram_used / memory)
    spread = np.sqrt(max(squares / count - (cpu / count) ** 2, 0.0))
    return means, fullness, (cpu_used + 0.01 * cpus) / (ram_used + 0.01 * memory), spread


@inline
def _of_devices(table: Table, at: Sections, needs: Table) -> tuple[Amounts, float]:
    """Return what each flavor is worth, and the share that is taken of the devices they ask for."""
    worth, taken, cpus = np.empty(len(needs)), 0.0, _total(table[ROW.cpu_capacity])
    for flavor in range(len(needs)):
        worth[flavor] = needs[flavor, CPU]
    for extra in range(at.per_device - at.free):
        devices = 0.0
        for each in table[at.per_device + extra]:
            devices += 1 / each if each else 0.0
        for flavor in range(len(needs) if devices else 0):
            wanted = needs[flavor, EXTRAS + extra]
            if wanted:
                worth[flavor] = _worth(worth[flavor], wanted / devices, cpus)
                taken = max(taken, 1 - _total(table[at.free + extra]) / devices)
    return worth, taken


@compiled(f"(f4[:, ::1], {SECTIONS}, f8, f4[:, ::1], f4[:, ::1], i8)")
def survey(table: Table, sections: Any, busy: float, needs: Table, demand: Table, seen: int) -> Any:
    """Return the fields of Summary, and Usual.weights. Only the seen flavors count as a risk."""
    at, nothing = Sections(*sections), np.zeros_like(needs[0])
    worth, devices_taken = _of_devices(table, at, needs)
    nodes, times = numa_nodes(table, at, nothing), np.empty((2, table.shape[1]))
    weights = np.empty((3, demand.shape[1], len(needs)), np.float32)
    whole_demand = per_vcpu = risk = device_demand = 0.0
    for number in range(len(needs)):
        whole_demand += _total(demand[number]) * worth[number] / needs[number, CPU]
    for number in range(len(needs)):
        flavor = needs[number]
        scale = worth[number] / flavor[CPU] / whole_demand
        own = _total(demand[number]) * scale
        per_vcpu += own / flavor[CPU]
        device_demand += own * (worth[number] > flavor[CPU])
        count_multiples(table, at, nothing, flavor, times)
        if flavor[NODES] and nodes.size:
            within_nodes(nodes[0], flavor, times)
        for scope in range(demand.shape[1]):
            places = cpus = 0.0
            for host in range(table.shape[1]):
                places += table[at.scopes + scope, host] * whole(times[0, host])
                cpus += table[at.scopes + scope, host] * table[ROW.cpu_capacity, host]
            found = _weights(demand[number, scope] * scale, own, worth[number], places, cpus)
            weights[0, scope, number], weights[1, scope, number] = found.usual, found.scarce
            weights[2, scope, number], risk = found.last, risk + found.risk * (number < seen)
    means, fullness, cpu_per_ram, spread = _of_hosts(table)
    others = max(fullness, devices_taken), busy, 1 / per_vcpu, cpu_per_ram, spread
    return (*means, *others, risk, device_demand), weights
