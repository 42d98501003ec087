"""Turns a replay into transitions: some decisions, with what each choice would have led to."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kdqn_daemon.fleet.usage import Mask, Rows
from kdqn_daemon.learning import rewards
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.learning.compiled.scoring import UNFIT
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.placement import features, inputs, room
from kdqn_daemon.placement.expected import Expected
from kdqn_daemon.placement.features import ROW, USED, Vm
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.history import LONG_LIFE_SECONDS
from kdqn_daemon.placement.inputs import Survey
from kdqn_daemon.placement.model import Array, Model
from kdqn_daemon.placement.room import CPU, EXTRAS, NODES
from kdqn_daemon.placement.table import Table
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS

ACTIONS = 12  # hosts tried for a VM, the chosen one first
BEST = slice(1, 1 + ACTIONS // 2)  # among those, the ones that scored best
OTHER_ACTIONS = 4  # hosts that the next VM may take, beside the one just used


class Transition(NamedTuple):
    inputs: Array  # by action and feature
    shared: Array  # the context, the goal and a constant
    rewards: Array  # by action, objective and horizon
    next_inputs: Array  # of the next VM: on each action's host beside this VM, then on the others
    next_shared: Array
    next_fits: NDArray[np.bool_]  # by action, and by row of next_inputs


def _fits(episode: Episode, table: Table, vm: int) -> Mask:
    at, needs = episode.sections, episode.needs[vm]
    has_disk = table[ROW.disk_capacity] - table[ROW.disk_used] >= episode.vms[vm, 2]
    has_place = room.free_slots(room.Free.of(table, at), needs[None])[0] >= 1
    return has_disk & has_place & (table[at.scopes + episode.scope[vm]] > 0)


def _beside(episode: Episode, table: Table, vm: int) -> Table:
    """Return the table as it would be with the VM on every host."""
    at, table = episode.sections, table.copy()
    left = room.Free.of(table, at).less(episode.needs[vm])
    table[USED] += episode.vms[vm, :3, None]
    table[ROW.project_cpu] += episode.vms[vm, 0] * bool(episode.project[vm])
    table[at.free : at.per_device] = left.amounts[2:]
    table[at.numa_nodes : at.scopes] = left.numa_nodes.reshape(-1, table.shape[1])
    return table


def _claims(episode: Episode, run: kernel.Run, vms: Rows) -> Table:
    """Return what each of those VMs adds to its host's column."""
    at, needs = episode.sections, episode.needs[vms].T
    claims = np.zeros((at.end, len(vms)), np.float32)
    claims[USED], claims[at.free : at.per_device] = episode.vms[vms, :3].T, -needs[EXTRAS:]
    for node, row in enumerate(range(at.numa_nodes, at.scopes, 2)):
        is_taken = run.numa_nodes[vms] >> node & 1
        claims[row : row + 2] = -is_taken * needs[CPU:EXTRAS] / np.maximum(needs[NODES], 1)
    return claims


def _rewards(
    episode: Episode, run: kernel.Run, vm: int, table: Table, hosts: Rows, pool: Survey
) -> Array:
    """table has the columns of hosts."""
    moments = episode.start[vm] + rewards.MOMENTS
    (running,) = (episode.end[:vm] > moments[0]).nonzero()
    where = run.placed[running, None] == hosts
    vms = np.append(running[where.any(axis=1)], vm)
    where = where[where.any(axis=1)].astype(np.float32)
    stays = (episode.end[vms] > moments[:, None]).astype(np.float32)  # by moment and VM
    stays[0] = 1
    busy = stays * episode.vms[vms, 0]
    if len(episode.usage):
        ticks = (moments // TICK_SECONDS).astype(int) % len(episode.usage)
        busy *= episode.usage[np.ix_(ticks, episode.series[vms])]
    gone = (_claims(episode, run, vms[:-1])[:, None] * (1 - stays[:, :-1])) @ where
    without = table[:, None] - gone  # by row, moment and host
    with_it = without + (_beside(episode, table, vm) - table)[:, None] * stays[:, -1:]
    others = busy[:, :-1] @ where
    both = np.concatenate([without, with_it], axis=1).reshape(len(table), -1)
    burdens = rewards.burdens(both, np.concatenate([others, others + busy[:, -1:]]).ravel(), pool)
    before, after = burdens.reshape(len(burdens), 2, len(moments), -1).swapaxes(0, 1)
    per_vcpu = rewards.HORIZONS @ (before - after) / episode.vms[vm, 0]
    # Spoiling a large host with a small VM would otherwise drown out all else.
    return np.arcsinh(per_vcpu).transpose(2, 0, 1).astype(np.float32)


def _transition(
    episode: Episode, run: kernel.Run, goal: Goal, vm: int, snapshot: int, random: Generator
) -> Transition:
    table, scores = (
        run.snapshots[snapshot, :, : episode.hosts],
        run.scores[snapshot, : episode.hosts],
    )

    def survey(number: int) -> Survey:
        mix = episode.mix[number]
        count, busy = episode.mix_sizes[mix], float(run.loads[snapshot])
        usual = episode.mix_needs[mix, :count], episode.mix_demand[mix, :count]
        return inputs.survey(
            table, episode.sections, busy, Expected(*usual, count - episode.guesses)
        )

    def some_hosts(number: int, count: int) -> Rows:
        chosen = max(run.placed[number], 0)
        fitting = np.append(chosen, random.permutation(_fits(episode, table, number).nonzero()[0]))
        return np.resize(fitting, count)

    def see(number: int, columns: Table) -> tuple[Array, Array]:
        request = Vm(*run.vms[number].tolist())
        shared = np.array([*features.context(request, pool.summary), *goal, 1], np.float32)
        return pool.describe(columns, request, episode.needs[number]).T, shared

    later = np.searchsorted(episode.start[:-1], episode.start[vm] + rewards.HINDSIGHT_SECONDS)
    pool, in_hindsight = survey(vm), survey(int(later))
    hosts, others = some_hosts(vm, ACTIONS), some_hosts(vm + 1, OTHER_ACTIONS)
    # The choice is among the best hosts, so their differences matter most.
    best = np.unique(-scores, return_index=True)[1][: ACTIONS // 2]
    best = best[scores[best] > UNFIT / 2]
    hosts[1 : 1 + len(best)] = best
    after = np.concatenate([_beside(episode, table[:, hosts], vm), table[:, others]], axis=1)
    if episode.project[vm] != episode.project[vm + 1]:
        after[ROW.project_cpu] = 0
    exists = np.hstack([np.eye(ACTIONS, dtype=bool), hosts[:, None] != others])
    return Transition(
        *see(vm, table[:, hosts]),
        _rewards(episode, run, vm, table[:, hosts], hosts, in_hindsight),
        *see(vm + 1, after),
        exists & _fits(episode, after, vm + 1),
    )


def play(
    episode: Episode, model: Model, goal: Goal, epsilon: float, samples: int, random: Generator
) -> list[Transition]:
    """Replay an episode, choosing at random for a share epsilon of the VMs."""
    count = len(episode.start)
    draws = np.where(random.random(count) < epsilon, random.random(count), -1)
    (possible,) = episode.is_possible[:-1].nonzero()
    # Most VMs are small and brief, but the large and lasting ones decide the result.
    kind, lives = episode.records[possible, 2], (episode.end - episode.start)[possible]
    lasting = np.bincount(kind, lives >= LONG_LIFE_SECONDS)[kind] / np.bincount(kind)[kind]
    odds = np.sqrt(episode.vms[possible, 0] * (lasting + 0.1))
    watched = (
        np.unique(random.choice(possible, samples, p=odds / odds.sum())) if len(odds) else possible
    )
    run = kernel.run(episode, model, goal, kernel.Watch(draws, watched))
    return [
        _transition(episode, run, goal, vm, snapshot, random)
        for snapshot, vm in enumerate(watched.tolist())
        if run.placed[vm] != REJECTED
    ]
