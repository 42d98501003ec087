"""Labels decisions in hindsight: how each candidate host fared with the VM, and without it.

One VM barely moves a fleet's totals, so every label is the change on one host, per vCPU, averaged
over a horizon in clock time. Labels look ahead; the inputs never do.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from kdqn_daemon.fleet.usage import Rows, is_in_use
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.kernel import Run
from kdqn_daemon.placement import features, inputs
from kdqn_daemon.placement.features import ROW, USED, Vm
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Array
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS, Floats

CANDIDATES = 8  # hosts labelled for each decision, the chosen one first
HORIZON_TICKS = (12, 72)


class Experience(NamedTuple):
    inputs: Array  # by candidate and feature
    shared: Array  # the context, the goal and a constant
    rewards: Array  # by candidate, objective and horizon
    survives: Array  # 1 if the VM is still there after the longer horizon
    later_inputs: Array  # the same VM and hosts at that time
    later_shared: Array


def _burdens(episode: Episode, hosts: Rows, state: Floats, means: Floats) -> Floats:
    """Return each objective's burden, in about vCPUs, given used CPU, used RAM and busy cores."""
    cpu, ram, busy = state
    cores, idle, peak, price = episode.costs[:, hosts]
    capacity = episode.table[ROW.cpu_capacity, hosts]
    cpu_share, ram_share = cpu / capacity, ram / episode.table[ROW.ram_capacity, hosts]
    on = is_in_use(cpu)
    _, _, usual_watts, usual_price = episode.costs.sum(axis=1) / episode.table[0].sum() + 1e-9
    return np.array(
        Goal(
            performance=10 * np.maximum(busy - cores, 0),
            utilisation=on * capacity * (1 - np.minimum(cpu_share, ram_share)),
            balance=((cpu_share - means[0]) ** 2 + (ram_share - means[1]) ** 2) * capacity,
            energy=on * (idle + (peak - idle) * np.minimum(busy / cores, 1)) / usual_watts,
            cost=on * price / usual_price,
        )
    )


class Labeller:
    def __init__(self, episode: Episode, run: Run, goal: Goal) -> None:
        self._episode, self._run, self._goal = episode, run, goal
        self._tables = tables = run.snapshots[:, :, : episode.hosts]
        self._first_tick = int(episode.start[0] // TICK_SECONDS) + 1
        used = tables[:, [ROW.cpu_used, ROW.ram_used]]
        self._means = (used / episode.table[:2, : episode.hosts]).mean(axis=2)

    def sample(self, count: int, random: Generator) -> list[Experience]:
        before = np.ceil(self._episode.start / TICK_SECONDS).astype(int) - 1 - self._first_tick
        usable = (before >= 0) & (before + 1 < len(self._tables)) & (self._run.placed != REJECTED)
        vms = random.permutation(np.flatnonzero(usable))[:count]
        return [self._label(vm, int(before[vm]), random) for vm in vms.tolist()]

    def _see(self, vm: int, index: int, hosts: Rows) -> tuple[Array, Array]:
        """Return the network's inputs at a snapshot, as if the VM were arriving then."""
        episode, placed = self._episode, self._run.placed
        table, now = self._tables[index].copy(), (self._first_tick + index) * TICK_SECONDS
        live = (episode.start <= now) & (episode.end > now) & (placed != REJECTED)
        if live[vm]:
            table[USED, placed[vm]] -= episode.vms[vm, :3]
            live[vm] = False
        if episode.project[vm]:
            own = live & (episode.project == episode.project[vm])
            table[ROW.project_cpu] = np.bincount(placed[own], episode.vms[own, 0], episode.hosts)
        request = Vm(*episode.vms[vm].tolist())
        pool = inputs.survey(table, float(self._run.loads[index]), episode.mixes[episode.mix[vm]])
        shared = np.array([*features.context(request, pool.summary), *self._goal, 1], np.float32)
        return inputs.describe(table[:, hosts], request, pool).T, shared

    def _label(self, vm: int, index: int, random: Generator) -> Experience:
        episode, chosen = self._episode, self._run.placed[vm]
        table, size = self._tables[index], episode.vms[vm, :3]
        fitting = np.flatnonzero((table[:3] - table[USED] >= size[:, None]).all(axis=0))
        hosts = np.append(chosen, random.choice(np.union1d(fitting, chosen), CANDIDATES - 1))

        ahead = np.arange(index + 1, min(index + 1 + HORIZON_TICKS[-1], len(self._tables)))
        ticks = self._first_tick + ahead
        alive = ticks * TICK_SECONDS < episode.end[vm]
        usage = episode.usage
        busy_share = usage[ticks % len(usage), episode.series[vm]] if len(usage) else 1.0
        its_part = np.array([size[0] * alive, size[1] * alive, size[0] * alive * busy_share])
        rows = [ROW.cpu_used, ROW.ram_used, ROW.excess_load]
        state = self._tables[np.ix_(ahead, rows, hosts)].transpose(1, 0, 2).astype(np.float64)
        state[2] += state[0] * self._run.loads[ahead, None]
        without = state - its_part[..., None] * (hosts == chosen)
        means = self._means[ahead].T[..., None]
        gain = _burdens(episode, hosts, without, means)
        gain -= _burdens(episode, hosts, without + its_part[..., None], means)
        rewards = np.stack([gain[:, :span].mean(axis=1) for span in HORIZON_TICKS], axis=2)
        return Experience(
            *self._see(vm, index, hosts),
            # Waking a large host for a small VM would otherwise drown out all else.
            np.arcsinh(rewards / size[0]).transpose(1, 0, 2).astype(np.float32),
            np.array(alive[-1], np.float32),
            *self._see(vm, int(ahead[-1]), hosts),
        )
