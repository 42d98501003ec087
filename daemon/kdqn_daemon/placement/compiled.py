"""What a request does for each host: gather its figures, and work out the model's inputs.

On a few hundred hosts a numpy call costs far more than its arithmetic, and these would take 250.
So numba compiles them when this is imported.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from kdqn_daemon import compiling
from kdqn_daemon.compiling import F
from kdqn_daemon.fleet.roster import COLUMN
from kdqn_daemon.fleet.usage import Amounts, Rows
from kdqn_daemon.placement import features, formulas
from kdqn_daemon.placement.features import ROW, SLACK, Hosts, RoomTaken, Summary, Vm
from kdqn_daemon.placement.room import CPU, EXTRAS, NODES, RAM
from kdqn_daemon.placement.table import Sections, Table

_HERE = Path(__file__).parent
_SOURCES = ("compiled", "features", "formulas", "room", "table", "../fleet/roster")
_CACHE = compiling.cache_folder(_HERE, (_HERE / f"{name}.py" for name in _SOURCES))
_OPTIONS: Any = {"fastmath": {"nnan", "nsz", "contract"}, "error_model": "numpy"}
_inline = numba.njit(
    **_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
)
_whole, _nearly, _spanning = map(_inline, (features.whole, features.nearly, features.spanning))
_shares = _inline(formulas.shares)

INPUTS, LOSSES = len(formulas.FEATURES), len(RoomTaken._fields)
LOST = RoomTaken(*range(LOSSES))
VM_FIELDS = len(Vm._fields)


def _compiled(signature: str) -> Callable[[F], F]:
    return lambda function: compiling.cached(function, _CACHE, signature, **_OPTIONS)


@_compiled("(f4[:, ::1], f8[:, ::1], f4[:, :], f8[:, ::1], f8[:, ::1], i8, f4[:, ::1], intp[::1])")
def gather(
    blank: Table,
    used: Amounts,
    load: Table,
    residence: Amounts,
    servers: Amounts,
    project: int,
    others: Table,
    rows: Rows,
) -> Table:
    """Return a table of those hosts. servers is a Roster's, and others are the layout's rows."""
    table = np.empty((len(blank) + len(others), len(rows)), np.float32)
    own = np.zeros(blank.shape[1])
    for server in range(servers.shape[1] if project else 0):
        if servers[COLUMN.project, server] == project:
            own[int(servers[COLUMN.row, server])] += servers[COLUMN.vcpus, server]
    for number, host in enumerate(rows):
        if not 0 <= host < len(own):
            raise IndexError("no such host")
        for row in range(ROW.excess_load):
            table[row, number] = blank[row, host]
        table[ROW.cpu_used, number] = used[0, host] + used[1, host]
        table[ROW.ram_used, number], table[ROW.disk_used, number] = used[2, host], used[3, host]
        for row in range(len(load)):
            table[ROW.excess_load + row, number] = load[row, host]
        for row in range(residence.shape[1]):
            table[ROW.known_cpu + row, number] = residence[host, row]
        table[ROW.project_cpu, number] = own[host]
        for row in range(len(others)):
            table[len(blank) + row, number] = others[row, host]
    return table


@_inline
def _numa_nodes(table: Table, at: Sections, vm: Table) -> Amounts:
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


@_inline
def _count(table: Table, at: Sections, taken: Table, flavor: Table, times: Amounts) -> None:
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


@_inline
def _within_nodes(nodes: Amounts, flavor: Table, times: Amounts) -> None:
    per_cpu, per_ram = flavor[NODES] / flavor[CPU], flavor[NODES] / flavor[RAM]
    for host in range(nodes.shape[1]):
        parts = most = 0.0
        for row in range(0, len(nodes), 2):
            own = max(_whole(min(nodes[row, host] * per_cpu, nodes[row + 1, host] * per_ram)), 0.0)
            parts, most = parts + own, max(most, own)
        times[0, host] = min(times[0, host], _spanning(parts, most, flavor[NODES]))


@_inline
def _room_taken(table: Table, at: Sections, vm: Table, usual: Table, weights: Table) -> Amounts:
    """Return the fields of RoomTaken."""
    count, nodes, nothing = table.shape[1], _numa_nodes(table, at, vm), np.zeros_like(vm)
    lost, old, new = np.zeros((LOSSES, count)), np.empty((2, count)), np.empty((2, count))
    for number in range(len(usual)):
        flavor = usual[number]
        _count(table, at, nothing, flavor, old)
        _count(table, at, vm, flavor, new)
        if flavor[NODES] and nodes.size:
            _within_nodes(nodes[0], flavor, old)
            _within_nodes(nodes[1], flavor, new)
        for scope in range(at.end - at.scopes):
            by_demand, by_scarcity = weights[0, scope, number], weights[1, scope, number]
            by_risk, contest = weights[2, scope, number], by_scarcity / flavor[CPU]
            for host in range(count if by_demand > 1e-12 else 0):
                allowed = table[at.scopes + scope, host]
                now = (_whole(old[0, host]) - _whole(new[0, host])) * allowed
                later = (_whole(old[1, host]) - _whole(new[1, host])) * allowed
                near = (_nearly(old[1, host]) - _nearly(new[1, host])) * allowed
                lost[LOST.usual, host] += now * by_demand
                lost[LOST.scarce, host] += now * by_scarcity
                lost[LOST.lasting, host] += later * by_scarcity
                lost[LOST.near, host] += near * by_scarcity
                lost[LOST.last, host] += now * by_risk
                lost[LOST.lasting_last, host] += later * by_risk
                lost[LOST.near_last, host] += near * by_risk
                lost[LOST.contested, host] += allowed * contest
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


# A loop over a tuple would pick each value through a switch, at three times the formulas' cost.
# So these three build a chain of functions, which LLVM flattens.
@functools.cache
def _reader(count: int) -> Any:
    """Return a function that reads so many rows of a column, as a tuple."""
    if not count:
        return _inline(lambda table, host: ())
    earlier, row = _reader(count - 1), count - 1
    return _inline(lambda table, host: earlier(table, host) + (np.float64(table[row, host]),))  # noqa: RUF005


@functools.cache
def _writer(count: int) -> Any:
    """Return a function that writes a tuple of so many values, from a row down."""
    rest = _writer(count - 1) if count > 1 else _inline(lambda values, inputs, row, host: None)

    def write(values: Any, inputs: Table, row: int, host: int) -> None:
        inputs[row, host] = values[0]
        rest(values[1:], inputs, row + 1, host)

    return _inline(write)


def _and_then(earlier: Any, group: formulas.Group) -> Any:
    names, compiled = formulas.GROUPS[group], _inline(group)
    first, write = formulas.FEATURES.index(names[0]), _writer(len(names))

    def both(known: Any, inputs: Table, host: int) -> None:
        earlier(known, inputs, host)
        write(compiled(*known), inputs, first, host)

    return _inline(both)


_read_host, _read_losses = _reader(len(Hosts._fields)), _reader(LOSSES)
_write = functools.reduce(_and_then, formulas.GROUPS, _inline(lambda known, inputs, host: None))


# It takes plain tuples, since numba needs 20 microseconds to tell the type of a named one.
@_compiled(
    f"(f4[:, ::1], UniTuple(i8, {len(Sections._fields)}), "
    f"UniTuple(f8, {VM_FIELDS + len(Summary._fields)}), f4[::1], f4[:, ::1], f4[:, :, ::1])"
)
def describe(
    table: Table, sections: Any, numbers: Any, needs: Table, usual: Table, weights: Table
) -> Table:
    vm, pool = Vm(*numbers[:VM_FIELDS]), Summary(*numbers[VM_FIELDS:])
    losses = _room_taken(table, Sections(*sections), needs, usual, weights)
    inputs = np.empty((INPUTS, table.shape[1]), np.float32)
    for number in range(table.shape[1]):
        host, lost = Hosts(*_read_host(table, number)), RoomTaken(*_read_losses(losses, number))
        _write((host, vm, pool, lost, _shares(host, vm)), inputs, number)
    return inputs
