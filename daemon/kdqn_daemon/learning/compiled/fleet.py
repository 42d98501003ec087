"""How the compiled replay keeps its host table: placement/table.py and fleet/, for numba."""

import numpy as np

from kdqn_daemon.fleet import residence, usage
from kdqn_daemon.fleet.load import PEAK_HALF_LIFE_SECONDS
from kdqn_daemon.learning.compiled.lanes import inline
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.placement.features import ROW, SLACK
from kdqn_daemon.placement.history import (
    LONG_LIFE_SECONDS,
    MEMORY,
    PRIOR_LONG_SHARE,
    PRIOR_STRENGTH,
)
from kdqn_daemon.placement.model import Array
from kdqn_daemon.placement.room import CPU, EXTRAS, NODES, RAM
from kdqn_daemon.placement.table import Table
from kdqn_daemon.simulation.cases import TICK_SECONDS, Floats, Indexes

PEAK_KEEP = 0.5 ** (TICK_SECONDS / PEAK_HALF_LIFE_SECONDS)

_residence, _is_in_use = inline(residence.terms), inline(usage.is_in_use)


@inline
def lasting(records: Floats, episode: Episode, vm: int) -> float:
    """As RequestHistory.outlook."""
    chance = PRIOR_LONG_SHARE
    for group in episode.records[vm]:
        chance = (records[group, 0] + PRIOR_STRENGTH * chance) / (
            records[group, 1] + PRIOR_STRENGTH
        )
    return min(max(chance, 0.01), 0.99)


@inline
def record_lifetime(records: Floats, episode: Episode, vm: int) -> None:
    has_lasted = episode.end[vm] - episode.start[vm] >= LONG_LIFE_SECONDS
    for group in episode.records[vm]:
        if group:
            records[group, 0] = records[group, 0] * (1 - 1 / MEMORY) + has_lasted
            records[group, 1] = records[group, 1] * (1 - 1 / MEMORY) + 1


@inline
def reside(table: Table, episode: Episode, vm: int, host: int, aged: float, sign: int) -> None:
    cpu, ram, lasting = episode.vms[vm, 0], episode.vms[vm, 1], episode.vms[vm, 3]
    terms = _residence(cpu, ram, lasting, max(aged - episode.start[vm], 0.0))
    table[ROW.known_cpu, host] += sign * terms[0]
    table[ROW.leaving_cpu, host] += sign * terms[1]
    table[ROW.leaving_ram, host] += sign * terms[2]
    table[ROW.young_cpu, host] += sign * terms[3]
    table[ROW.lasting_vms, host] += sign * terms[4]
    table[ROW.old_vms, host] += sign * terms[5]


@inline
def choose_numa_nodes(table: Table, episode: Episode, vm: int, host: int) -> int:
    """Return a bit for each NUMA node that fit.claim would take."""
    at, needs, chosen = episode.sections, episode.needs[vm], 0
    for _ in range(int(needs[NODES])):
        best, most = 0, -1.0
        for row in range(at.numa_nodes, at.scopes, 2):
            cpu, ram, bit = table[row, host], table[row + 1, host], 1 << (row - at.numa_nodes) // 2
            spare = min(cpu - needs[CPU] / needs[NODES], ram - needs[RAM] / needs[NODES])
            if spare >= -SLACK and not chosen & bit and cpu * 1e9 + ram > most:
                best, most = bit, cpu * 1e9 + ram
        chosen |= best
    return chosen


@inline
def allocate(
    table: Table,
    own: Array,
    episode: Episode,
    vm: int,
    host: int,
    numa_nodes: int,
    aged: float,
    sign: int,
) -> float:
    """Return the change in crowding: the vCPUs of one project on one host, above its cores."""
    at, needs = episode.sections, episode.needs[vm]
    for row in range(at.free, at.per_device):
        table[row, host] -= sign * needs[EXTRAS + row - at.free]
    for row in range(at.numa_nodes, at.scopes):
        if numa_nodes >> (row - at.numa_nodes) // 2 & 1:
            table[row, host] -= sign * needs[CPU + (row - at.numa_nodes) % 2] / needs[NODES]
    for resource in range(3):
        table[ROW.cpu_used + resource, host] += sign * episode.vms[vm, resource]
    reside(table, episode, vm, host, aged, sign)
    if not episode.project[vm]:
        return 0.0
    above = own[episode.project[vm], host] - table[ROW.cores, host]
    own[episode.project[vm], host] += sign * episode.vms[vm, 0]
    return max(above + sign * episode.vms[vm, 0], 0) - max(above, 0)


@inline
def count_demand(
    demand: Floats, table: Table, episode: Episode, tick: int, live: Indexes, placed: Indexes
) -> None:
    for h in range(episode.hosts):
        demand[h] = 0 if len(episode.usage) else table[ROW.cpu_used, h]
    if len(episode.usage):
        shares = episode.usage[tick % len(episode.usage)]
        for vm in live:
            demand[placed[vm]] += episode.vms[vm, 0] * shares[episode.series[vm]]


@inline
def deviation(total: float, squares: float, count: int) -> float:
    return np.sqrt(max(squares / count - (total / count) ** 2, 0))


@inline
def measure(table: Table, episode: Episode, demand: Floats, busy: float, sample: Floats) -> float:
    """As Load.measure and metrics.sample, which fills sample. Returns the pool's busy share."""
    hosts, costs = episode.hosts, episode.costs
    sample[:] = 0
    allocated = demanded = cpu = cpu_squares = ram = ram_squares = 0.0
    for h in range(hosts):
        allocated += table[ROW.cpu_used, h]
        demanded += demand[h]
    busy = min(demanded / allocated, 1.0) if allocated > 0.005 else busy
    for h in range(hosts):
        used = table[ROW.cpu_used, h]
        excess = demand[h] - busy * used
        table[ROW.excess_load, h], table[ROW.measured_cpu, h] = excess, used
        peak = max(table[ROW.peak_excess_load, h] * PEAK_KEEP, excess)
        table[ROW.peak_excess_load, h] = peak if peak > 1e-9 else 0  # denormals are slow
        if _is_in_use(used):
            sample[1] += costs[1, h] + (costs[2, h] - costs[1, h]) * min(demand[h] / costs[0, h], 1)
            sample[2] += costs[3, h]
            sample[4] += table[ROW.cpu_capacity, h]
            sample[6] += max(demand[h] - costs[0, h], 0)
        share = used / table[ROW.cpu_capacity, h]
        cpu, cpu_squares = cpu + share, cpu_squares + share * share
        share = table[ROW.ram_used, h] / table[ROW.ram_capacity, h]
        ram, ram_squares = ram + share, ram_squares + share * share
    sample[0] = 1
    sample[3] = allocated
    sample[5] = demanded
    sample[7] = (deviation(cpu, cpu_squares, hosts) + deviation(ram, ram_squares, hosts)) / 2
    return busy
