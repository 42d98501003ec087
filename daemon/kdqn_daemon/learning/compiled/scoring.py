"""How the compiled replay picks a host, sixteen hosts at a time."""

import functools
from typing import Any, NamedTuple

import numpy as np

from kdqn_daemon.learning.compiled import room
from kdqn_daemon.learning.compiled.lanes import WIDTH, fill, highest, inline, load, store, store_all
from kdqn_daemon.learning.compiled.room import Usual
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.placement import features, formulas
from kdqn_daemon.placement.devices import PLENTY
from kdqn_daemon.placement.features import Hosts, RoomTaken, Summary, Vm
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import HIDDEN, Array, Scorer
from kdqn_daemon.placement.room import EXTRAS
from kdqn_daemon.placement.table import Table
from kdqn_daemon.simulation.cases import REJECTED

INPUTS = len(FEATURES)
UNFIT, LOWER_TIER = -1e30, -200

_context, _shares = inline(features.context), inline(formulas.shares)


def _joined(first: Any, second: Any) -> Any:
    def both(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: formulas.Shares) -> Any:
        return first(host, vm, pool, lost, on) + second(host, vm, pool, lost, on)

    return inline(both)


_describe = functools.reduce(_joined, map(inline, formulas.GROUPS))


class Scratch(NamedTuple):
    """Working space, since inlined code cannot allocate."""

    bias: Array
    inputs: Array
    scores: Array  # of the latest request
    exact: Array  # those scores without their tiers, which cost some digits
    after: Table
    usual: Usual

    @classmethod
    def of(cls, episode: Episode) -> "Scratch":
        (rows, width), needs = episode.table.shape, episode.mix_needs.shape[1:]
        own = len(OBJECTIVES) * HIDDEN, INPUTS * WIDTH, width, width, (rows, WIDTH)
        usual = 2, needs, needs, (*episode.mix_demand.shape[1:], 3), needs[0]
        arrays: Any = [np.zeros(shape, np.float32) for shape in (*own, *usual)]
        return cls._make([*arrays[: len(own)], Usual._make(arrays[len(own) :])])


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
def _tier(
    table: Table, episode: Episode, needs: Table, first: int, strands: Any, packs: bool
) -> Any:
    """As devices.concern, with SR-IOV ports taken for any other device."""
    free, wants_device = fill(PLENTY), False
    for extra in range(episode.devices):
        if needs[EXTRAS + extra]:
            row = episode.sections.free + extra
            free, wants_device = np.minimum(free, load(table, row * table.shape[1] + first)), True
    return free * (1.0 if packs else 0.0) if wants_device else strands


@inline
def choose(
    table: Table,
    episode: Episode,
    number: int,
    own: Array,
    members: Array,
    joins: bool,
    packs_devices: bool,
    summary: Summary,
    scorer: Scorer,
    scratch: Scratch,
) -> int:
    """Return the first of the best hosts that fit, or REJECTED.

    own and members are the project's vCPUs and the group's servers, by host. joins is for a VM
    that must share a host with those.
    """
    at, needs, v = episode.sections, episode.needs[number], episode.vms[number]
    vm = Vm(v[0], v[1], v[2], v[3], v[4])
    context = _context(vm, summary)
    for j in range(len(scorer.output)):
        scratch.bias[j] = scorer.hidden_bias[j]
        for c in range(len(context)):
            scratch.bias[j] += scorer.hidden_context[j, c] * context[c]
    best, best_score = REJECTED, np.float32(UNFIT / 2)
    for first in range(0, table.shape[1], WIDTH):
        host = _hosts_at(table, first, load(own, first))
        cpu = host.cpu_capacity - host.cpu_used - vm.cpu
        ram = host.ram_capacity - host.ram_used - vm.ram
        spare = np.minimum(np.minimum(cpu, ram), host.disk_capacity - host.disk_used - vm.disk)
        has_members = load(members, first) >= 1
        fits = (spare >= -1e-4) * (has_members if joins else 1 - has_members)
        fits = fits * load(table, (at.scopes + episode.scope[number]) * table.shape[1] + first)
        fits = fits * room.take(table, at, first, needs, scratch.after)
        score = (1 - fits) * UNFIT
        if highest(fits):
            lost = room.taken(table, at, first, host, needs, scratch.after, scratch.usual)
            store_all(scratch.inputs, _describe(host, vm, summary, lost, _shares(host, vm)))
            score = score + _score(scorer, scratch.bias, scratch.inputs) * fits
            if episode.devices:
                store(scratch.exact, first, score)
                left = np.minimum(cpu / host.cpu_capacity, ram / host.ram_capacity)
                strands = lost.devices_before - left >= 1e-6
                tier = _tier(table, episode, needs, first, strands, packs_devices)
                score = score + tier * LOWER_TIER
        store(scratch.scores, first, score)
        top = highest(score)
        best, best_score = first if top > best_score else best, max(top, best_score)
    while best != REJECTED and scratch.scores[best] < best_score:
        best += 1
    if episode.devices and best != REJECTED:
        for other in range(best + 1, episode.hosts):
            if scratch.scores[other] == best_score and scratch.exact[other] > scratch.exact[best]:
                best = other
    return best
