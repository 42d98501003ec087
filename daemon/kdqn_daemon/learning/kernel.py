"""The compiled copy of a replay, for training. A test holds it equal to simulation/replay.py."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.lanes import WIDTH, fill, load, store
from kdqn_daemon.placement import features, feedback
from kdqn_daemon.placement.features import ROW, Hosts, RoomLost, Summary, Vm
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.history import SHAPES
from kdqn_daemon.placement.inputs import SURVEY_EVERY
from kdqn_daemon.placement.model import HIDDEN, Scorer
from kdqn_daemon.placement.pool import AGEING_SECONDS, ASSUMED_BUSY, PEAK_HALF_LIFE_SECONDS, Table
from kdqn_daemon.simulation import metrics
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS, Floats, Indexes

Array = NDArray[np.float32]
INPUTS = len(features.FEATURES)
PEAK_KEEP = 0.5 ** (TICK_SECONDS / PEAK_HALF_LIFE_SECONDS)
UNFIT = -1e30

# The helpers allocate nothing, so they can do without numba's reference counts.
_OPTIONS: Any = {"error_model": "numpy", "forceinline": True, "_nrt": False}
_helper = numba.njit(**_OPTIONS)
_describe, _context = _helper(features.describe), _helper(features.context)
_residence, _slots = _helper(features.residence), _helper(features.slots)
_scarcity = _helper(features.scarcity)
_smoothed, _next_state = _helper(feedback.smoothed), _helper(feedback.next_state)


@_helper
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


@_helper
def _deviation(total: float, squares: float, count: int) -> float:
    return np.sqrt(max(squares / count - (total / count) ** 2, 0))


@_helper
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


@_helper
def _risk(table: Table, flavors: Array, scratch: Array) -> float:
    """Return the share of vCPUs that would be turned away, if the usual bursts came now."""
    risk = 0.0
    for k in range(len(flavors)):
        places = _places(table, 1 / flavors[k, 0], 1 / flavors[k, 1], scratch)
        risk += flavors[k, 2] * np.exp(-places / flavors[k, 3])
    return risk


@_helper
def _survey(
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
        empty += table[ROW.cpu_used, h] < 0.005
        cpu_used += table[ROW.cpu_used, h]
        ram_used += table[ROW.ram_used, h]
        cpu_total += table[ROW.cpu_capacity, h]
        ram_total += table[ROW.ram_capacity, h]
    for k in range(SHAPES):
        size, demand = mix[0, k], mix[2, k]
        shapes[0, k], shapes[1, k], shapes[2, k] = 1 / size, 1 / mix[1, k], demand * size
        room = size * _places(table, shapes[0, k], shapes[1, k], scratch)
        shapes[3, k] = np.sqrt(demand) * size * _scarcity(demand, room, cpu_total)
        per_vcpu += demand / size
    fullness = max(cpu_used / cpu_total, ram_used / ram_total)
    shares = cpu / hosts, ram / hosts, staying_cpu / hosts, staying_ram / hosts, empty / hosts
    cpu_per_ram = (cpu_used + 0.01 * cpu_total) / (ram_used + 0.01 * ram_total)
    spread = _deviation(cpu, cpu_squares, hosts)
    return Summary(*shares, fullness, busy, 1 / per_vcpu, cpu_per_ram, spread)


@_helper
def _room_lost(host: Hosts, vm: Vm, shapes: Array) -> RoomLost:
    cpu, ram = host.cpu_capacity - host.cpu_used, host.ram_capacity - host.ram_used
    later_cpu, later_ram = cpu + host.leaving_cpu, ram + host.leaving_ram
    usual = scarce = lasting = fill(0)
    for k in range(SHAPES):
        a, b = shapes[0, k], shapes[1, k]
        now = _slots(cpu, ram, a, b) - _slots(cpu - vm.cpu, ram - vm.ram, a, b)
        later = _slots(later_cpu, later_ram, a, b)
        later = later - _slots(later_cpu - vm.cpu, later_ram - vm.ram, a, b)
        usual = usual + now * shapes[2, k]
        scarce = scarce + now * shapes[3, k]
        lasting = lasting + later * shapes[3, k]
    return RoomLost(usual, scarce, lasting)


@_helper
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


@_helper
def _reside(table: Table, episode: Episode, vm: int, host: int, aged: float, sign: int) -> None:
    cpu, ram, lasting = episode.vms[vm, 0], episode.vms[vm, 1], episode.vms[vm, 3]
    terms = _residence(cpu, ram, lasting, max(aged - episode.start[vm], 0.0))
    table[ROW.known_cpu, host] += sign * terms[0]
    table[ROW.leaving_cpu, host] += sign * terms[1]
    table[ROW.leaving_ram, host] += sign * terms[2]
    table[ROW.young_cpu, host] += sign * terms[3]
    table[ROW.anchors, host] += sign * terms[4]
    table[ROW.elders, host] += sign * terms[5]


@_helper
def _allocate(
    table: Table, own: Array, episode: Episode, vm: int, host: int, aged: float, sign: int
) -> float:
    """Return the change in crowding: the vCPUs of one project above the cores of one host."""
    for resource in range(3):
        table[ROW.cpu_used + resource, host] += sign * episode.vms[vm, resource]
    _reside(table, episode, vm, host, aged, sign)
    if not episode.project[vm]:
        return 0.0
    above = own[episode.project[vm], host] - table[ROW.cores, host]
    own[episode.project[vm], host] += sign * episode.vms[vm, 0]
    return max(above + sign * episode.vms[vm, 0], 0) - max(above, 0)


@_helper
def _count_demand(
    demand: Floats, table: Table, episode: Episode, tick: int, live: Indexes, placed: Indexes
) -> None:
    for h in range(episode.hosts):
        demand[h] = 0 if len(episode.usage) else table[ROW.cpu_used, h]
    if len(episode.usage):
        usage = episode.usage[tick % len(episode.usage)]
        for vm in live:
            demand[placed[vm]] += episode.vms[vm, 0] * usage[episode.series[vm]]


@_helper
def _measure(table: Table, episode: Episode, demand: Floats, busy: float, total: Floats) -> float:
    """As Pool.measure and metrics.sample. Returns the pool's busy share."""
    hosts, costs = episode.hosts, episode.costs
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
        if used > 0.005:
            total[1] += costs[1, h] + (costs[2, h] - costs[1, h]) * min(demand[h] / costs[0, h], 1)
            total[2] += costs[3, h]
            total[4] += table[ROW.cpu_capacity, h]
            total[6] += max(demand[h] - costs[0, h], 0)
        share = used / table[ROW.cpu_capacity, h]
        cpu, cpu_squares = cpu + share, cpu_squares + share * share
        share = table[ROW.ram_used, h] / table[ROW.ram_capacity, h]
        ram, ram_squares = ram + share, ram_squares + share * share
    total[0] += 1
    total[3] += allocated
    total[5] += demanded
    total[7] += (_deviation(cpu, cpu_squares, hosts) + _deviation(ram, ram_squares, hosts)) / 2
    return busy


@numba.njit(nogil=True, error_model="numpy")
def _run(
    episode: Episode, scorers: tuple[Scorer, ...], whims: Floats, snapshots: Array, loads: Floats
) -> tuple[Indexes, Floats, float, float]:
    table, count = episode.table.copy(), len(episode.start)
    width = table.shape[1]
    own = np.zeros((episode.project.max() + 1, width), np.float32)
    placed = np.full(count, REJECTED)
    live, place_in_live = np.empty(count, np.int64), np.empty(count, np.int64)
    living: Any = np.int64(0)  # a plain 0 would be typed as a constant
    inputs, room = np.empty(INPUTS * WIDTH, np.float32), np.empty(WIDTH, np.float32)
    scores, shapes = np.empty(width, np.float32), np.empty((4, SHAPES), np.float32)
    state: Any = np.int64(feedback.SLACK)
    scorer, bias = scorers[state], np.empty(len(OBJECTIVES) * HIDDEN, np.float32)
    starved, changed, rejected, risk = 0.0, -np.inf, -np.inf, 0.0
    crowding = crowded = 0.0
    demand, total, sample = np.zeros(width), np.zeros(8), np.zeros(8)
    first_tick = int(episode.start[0] // TICK_SECONDS) + 1
    tick, gone, aged, busy, until_survey = first_tick, np.int64(0), 0.0, ASSUMED_BUSY, 0
    summary = Summary(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    for vm in range(count):
        now = episode.start[vm]
        while True:
            moment = min(tick * TICK_SECONDS, now)
            for old in episode.leaving_order[gone:]:
                if old >= vm or episode.end[old] > moment:
                    break
                gone += 1
                if placed[old] != REJECTED:
                    crowding += _allocate(table, own, episode, old, placed[old], aged, -1)
                    living -= 1
                    live[place_in_live[old]] = live[living]
                    place_in_live[live[living]] = place_in_live[old]
            if moment == now:
                break
            _count_demand(demand, table, episode, tick, live[:living], placed)
            sample[:] = 0
            busy = _measure(table, episode, demand, busy, sample)
            if sample[5]:
                starved = _smoothed(starved, sample[6] / sample[5], TICK_SECONDS)
            if moment >= episode.scored_from:
                total += sample
                crowded += crowding
                risk += _risk(table, episode.flavors, room)
            if tick - first_tick < len(snapshots):
                loads[tick - first_tick] = busy
                for row in range(len(table)):
                    for first in range(0, width, WIDTH):
                        offset = ((tick - first_tick) * len(table) + row) * width + first
                        store(snapshots, offset, load(table, row * width + first))
            tick, until_survey = tick + 1, 0

        if now // AGEING_SECONDS * AGEING_SECONDS != aged:
            aged = now // AGEING_SECONDS * AGEING_SECONDS
            table[ROW.known_cpu : ROW.elders + 1] = 0
            for resident in live[:living]:
                _reside(table, episode, resident, placed[resident], aged, 1)
        if until_survey == 0:
            mix = episode.mixes[episode.mix[vm]]
            summary = _survey(table, episode.hosts, busy, mix, shapes, room)
            until_survey = SURVEY_EVERY
            wanted = _next_state(state, now - changed, summary.fullness, starved, now - rejected)
            if wanted != state:
                state, changed, scorer = wanted, now, scorers[wanted]
        until_survey -= 1

        v = episode.vms
        request = Vm(v[vm, 0], v[vm, 1], v[vm, 2], v[vm, 3], v[vm, 4])
        context = _context(request, summary)
        for j in range(len(scorer.output)):
            value = scorer.hidden_bias[j]
            for c in range(len(context)):
                value += scorer.hidden_context[j, c] * context[c]
            bias[j] = value
        for first in range(0, width, WIDTH):
            host = _hosts_at(table, first, load(own, episode.project[vm] * width + first))
            spare = np.minimum(
                host.cpu_capacity - host.cpu_used - request.cpu,
                host.ram_capacity - host.ram_used - request.ram,
            )
            spare = np.minimum(spare, host.disk_capacity - host.disk_used - request.disk)
            described = _describe(host, request, summary, _room_lost(host, request, shapes))
            for f in range(INPUTS):
                store(inputs, f * WIDTH, described[f])
            unfit = np.minimum(np.maximum(spare * -1e4 - 1, 0), 1) * (2 * UNFIT)
            store(scores, first, _score(scorer, bias, inputs) + unfit)
        best, best_score = REJECTED, UNFIT
        for h in range(episode.hosts):
            if scores[h] > best_score:
                best, best_score = h, scores[h]
        if best == REJECTED:
            rejected = now
            continue
        if vm < len(whims) and whims[vm] >= 0:
            fitting = np.flatnonzero(scores[: episode.hosts] > UNFIT)
            best = fitting[int(whims[vm] * len(fitting))]
        placed[vm], live[living], place_in_live[vm] = best, vm, living
        living += 1
        crowding += _allocate(table, own, episode, vm, best, aged, 1)
    return placed, total, risk, crowded


class Run(NamedTuple):
    placed: Indexes
    metrics: metrics.Metrics
    vcpu_ticks: float  # the work that was served
    risk_pct: float  # the mean of _risk over the ticks; 0 unless the episode has flavors
    crowded_pct: float  # of the allocated vCPUs; see _allocate
    snapshots: Array  # the host table at each tick after the first arrival, if asked for
    loads: Floats  # the pool's busy share at those ticks


def run(episode: Episode, scorer: Scorer | list[Scorer], whims: Floats | None = None) -> Run:
    """Replay an episode. Releases the global lock, so threads run side by side.

    A list of scorers has one for each state of the feedback, which then picks among them.

    whims makes it explore, and keep snapshots. Where a VM's whim is not negative, it picks among
    the hosts that fit, from 0 for the first to just under 1 for the last.
    """
    first, last = episode.start[[0, -1]] / TICK_SECONDS
    ticks = max(int(np.ceil(last) - np.floor(first)) - 1, 0)  # strictly between the two
    snapshots = np.zeros((0 if whims is None else ticks, *episode.table.shape), np.float32)
    loads, whims = np.zeros(len(snapshots)), np.zeros(0) if whims is None else whims
    scorers = scorer if isinstance(scorer, list) else [scorer] * len(feedback.STATES)
    placed, total, risk, crowded = _run(episode, tuple(scorers), whims, snapshots, loads)
    vcpus = np.where(episode.start >= episode.scored_from, episode.vms[:, 0], 0)
    sample = metrics.Sample(*total)
    result = metrics.summarise(sample, vcpus[placed == REJECTED].sum(), vcpus.sum())
    shares = 100 * risk / max(sample.ticks, 1), 100 * crowded / max(sample.allocated, 1)
    return Run(placed, result, sample.allocated, *shares, snapshots, loads)
