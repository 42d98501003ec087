"""How the compiled replay sees the pool and picks a host, sixteen hosts at a time."""

from typing import Any, NamedTuple

import numpy as np

from kdqn_daemon.fleet.usage import is_in_use
from kdqn_daemon.learning import lanes
from kdqn_daemon.learning.lanes import WIDTH, fill, highest, inline, load, store, store_all
from kdqn_daemon.placement import features
from kdqn_daemon.placement.features import FEATURES, ROW, Hosts, RoomLost, Summary, Vm
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.history import MIX_FLAVORS
from kdqn_daemon.placement.model import HIDDEN, Array, Scorer
from kdqn_daemon.placement.table import Table
from kdqn_daemon.simulation.cases import REJECTED

INPUTS = len(FEATURES)
UNFIT = -1e30
_NEEDLESS_FOR_PACKING = (
    *("room_lost", "scarce_room_lost", "lasting_room_lost", "imbalance", "lasting_imbalance"),
    *("shape", "vm_share", "bulk"),
)
# A scorer that reads these features alone, and no hidden unit, replays about three times as fast.
PLAIN = [place for place, name in enumerate(FEATURES) if name not in _NEEDLESS_FOR_PACKING]

_describe, _context = inline(features.describe), inline(features.context)
_slots, _scarcity = inline(features.slots), inline(features.scarcity)
_is_in_use = inline(is_in_use)
_plain_score = lanes.weighted_sum(PLAIN)


class Scratch(NamedTuple):
    """Working space, since inlined code cannot allocate."""

    bias: Array
    inputs: Array
    scores: Array  # of the latest request

    @classmethod
    def for_table(cls, table: Table) -> "Scratch":
        sizes = len(OBJECTIVES) * HIDDEN, INPUTS * WIDTH, table.shape[1]
        return cls(*(np.empty(size, np.float32) for size in sizes))


def is_plain(scorer: Scorer) -> bool:
    return not scorer.output.any() and not np.delete(scorer.linear, PLAIN).any()


@inline
def _hosts_at(table: Table, first: int, own: Any) -> Hosts:
    n = table.shape[1]
    # fmt: off
    return Hosts(
        load(table, first), load(table, first + n), load(table, first + 2 * n),
        load(table, first + 3 * n), load(table, first + 4 * n), load(table, first + 5 * n),
        load(table, first + 6 * n), load(table, first + 7 * n), load(table, first + 8 * n),
        load(table, first + 9 * n), load(table, first + 10 * n), load(table, first + 11 * n),
        load(table, first + 12 * n), load(table, first + 13 * n), load(table, first + 14 * n),
        load(table, first + 15 * n), load(table, first + 16 * n), load(table, first + 17 * n),
        load(table, first + 18 * n), load(table, first + 19 * n), own,
    )
    # fmt: on


@inline
def deviation(total: float, squares: float, count: int) -> float:
    return np.sqrt(max(squares / count - (total / count) ** 2, 0))


@inline
def _places(table: Table, per_cpu: float, per_ram: float, scratch: Array) -> float:
    """Return how many more VMs of one shape the pool could take."""
    count = fill(0)
    for first in range(0, table.shape[1], WIDTH):
        host = _hosts_at(table, first, count)
        free_cpu, free_ram = host.cpu_capacity - host.cpu_used, host.ram_capacity - host.ram_used
        count = count + _slots(free_cpu, free_ram, per_cpu, per_ram)
    store(scratch, 0, count)
    places = 0.0
    for lane in range(WIDTH):
        places += scratch[lane]
    return places


@inline
def risk(table: Table, flavors: Array, scratch: Array) -> float:
    """Return the share of vCPUs that would be turned away, if the usual bursts came now."""
    risk = 0.0
    for k in range(len(flavors)):
        places = _places(table, 1 / flavors[k, 0], 1 / flavors[k, 1], scratch)
        risk += flavors[k, 2] * np.exp(-places / flavors[k, 3])
    return risk


@inline
def survey(
    table: Table, hosts: int, busy: float, mix: Array, shapes: Array, scratch: Array
) -> Summary:
    """As inputs.survey; shapes receives its reciprocals and weights."""
    cpu = ram = staying_cpu = staying_ram = empty = 0.0
    cpu_used = ram_used = cpu_total = ram_total = per_vcpu = cpu_squares = 0.0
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
    for k in range(MIX_FLAVORS):
        size, demand = mix[0, k], mix[2, k]
        shapes[0, k], shapes[1, k], shapes[2, k] = 1 / size, 1 / mix[1, k], demand * size
        room = size * _places(table, shapes[0, k], shapes[1, k], scratch)
        shapes[3, k] = np.sqrt(demand) * size * _scarcity(demand, room, cpu_total)
        per_vcpu += demand / size
    fullness = max(cpu_used / cpu_total, ram_used / ram_total)
    shares = cpu / hosts, ram / hosts, staying_cpu / hosts, staying_ram / hosts, empty / hosts
    cpu_per_ram = (cpu_used + 0.01 * cpu_total) / (ram_used + 0.01 * ram_total)
    spread = deviation(cpu, cpu_squares, hosts)
    return Summary(*shares, fullness, busy, 1 / per_vcpu, cpu_per_ram, spread)


@inline
def _room_lost(host: Hosts, vm: Vm, shapes: Array) -> RoomLost:
    cpu, ram = host.cpu_capacity - host.cpu_used, host.ram_capacity - host.ram_used
    later_cpu, later_ram = cpu + host.leaving_cpu, ram + host.leaving_ram
    usual = scarce = lasting = fill(0)
    for k in range(MIX_FLAVORS):
        a, b = shapes[0, k], shapes[1, k]
        now = _slots(cpu, ram, a, b) - _slots(cpu - vm.cpu, ram - vm.ram, a, b)
        later = _slots(later_cpu, later_ram, a, b)
        later = later - _slots(later_cpu - vm.cpu, later_ram - vm.ram, a, b)
        usual = usual + now * shapes[2, k]
        scarce = scarce + now * shapes[3, k]
        lasting = lasting + later * shapes[3, k]
    return RoomLost(usual, scarce, lasting)


@inline
def _score(scorer: Scorer, bias: Array, inputs: Array) -> Any:
    total = fill(0)
    for f in range(INPUTS):
        total = total + load(inputs, f * WIDTH) * scorer.linear[f]
    weights, output = scorer.hidden, scorer.output
    for j in range(0, len(output), 4):  # four sums at a time keep the pipeline full
        a, b, c, d = fill(bias[j]), fill(bias[j + 1]), fill(bias[j + 2]), fill(bias[j + 3])
        for f in range(INPUTS):
            x = load(inputs, f * WIDTH)
            a, b = a + x * weights[j, f], b + x * weights[j + 1, f]
            c, d = c + x * weights[j + 2, f], d + x * weights[j + 3, f]
        total = total + np.maximum(a, 0) * output[j] + np.maximum(b, 0) * output[j + 1]
        total = total + np.maximum(c, 0) * output[j + 2] + np.maximum(d, 0) * output[j + 3]
    return total


@inline
def choose(
    table: Table,
    own: Array,
    vm: Vm,
    summary: Summary,
    shapes: Array,
    scorer: Scorer,
    plain: bool,
    scratch: Scratch,
) -> int:
    """Return the first of the best hosts that fit, or REJECTED."""
    context = _context(vm, summary)
    for j in range(0 if plain else len(scorer.output)):
        value = scorer.hidden_bias[j]
        for c in range(len(context)):
            value += scorer.hidden_context[j, c] * context[c]
        scratch.bias[j] = value
    best, best_score = REJECTED, np.float32(UNFIT)
    for first in range(0, table.shape[1], WIDTH):
        host = _hosts_at(table, first, load(own, first))
        spare = np.minimum(
            host.cpu_capacity - host.cpu_used - vm.cpu, host.ram_capacity - host.ram_used - vm.ram
        )
        spare = np.minimum(spare, host.disk_capacity - host.disk_used - vm.disk)
        unfit = np.minimum(np.maximum(spare * -1e4 - 1, 0), 1) * (2 * UNFIT)
        if plain:
            unread = RoomLost(fill(0), fill(0), fill(0))
            score = _plain_score(_describe(host, vm, summary, unread), scorer.linear) + unfit
        else:
            store_all(scratch.inputs, _describe(host, vm, summary, _room_lost(host, vm, shapes)))
            score = _score(scorer, scratch.bias, scratch.inputs) + unfit
        store(scratch.scores, first, score)
        top = highest(score)
        best, best_score = first if top > best_score else best, max(top, best_score)
    while best != REJECTED and scratch.scores[best] < best_score:
        best += 1
    return best
