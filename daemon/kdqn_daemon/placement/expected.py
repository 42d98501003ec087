"""The requests to keep room for: the usual ones, and larger ones that may yet come.

needs is Layout.needs for each flavor, and demand is in vCPUs, by flavor and scope.
"""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.placement.features import ROW, SLACK
from kdqn_daemon.placement.mix import Mix
from kdqn_daemon.placement.room import CPU, EXTRAS, NODES, RAM
from kdqn_daemon.placement.table import Sections, Table

MOST_GUESSES = 3
GUESSED_SHARE = 0.08  # of the demand, for each guess
HALVED_AFTER = 500  # requests. The more have come, the less likely is the next to be of a new kind.
GROWTH = 2
SMALLEST_SCOPE = 0.02  # of the pool's vCPUs; a smaller one counts as this large


class Expected(NamedTuple):
    needs: Table
    demand: Table
    seen: int  # how many of the flavors were asked for; the guesses follow them
    fills_devices: bool = False  # whether one of those takes as many devices as any host has


def with_guesses(needs: Table, mix: Mix, table: Table, at: Sections) -> Expected:
    """Guess that the flavors with the most CPUs, memory and devices have larger siblings.

    Spreading uses up the places for a large flavor long before its first request shows the need.
    """
    per_device = table[at.per_device : at.numa_nodes]
    is_device = per_device.sum(axis=1) > 0
    sizes = [needs[:, CPU], needs[:, RAM], needs[:, EXTRAS:] @ is_device]
    guesses = needs[np.argmax(sizes[: 2 + is_device.any()], axis=1)]
    # The share of each host that a flavor takes. It takes far more than all of one with no device.
    per_host = np.where(per_device > 0, per_device, 1e9 * is_device[:, None])
    per_host = np.concatenate([1 / table[ROW.cpu_capacity : ROW.disk_capacity], per_host])
    share = np.minimum((guesses[:, CPU:, None] * per_host).max(axis=1).min(axis=1), 1)
    growth = np.minimum(GROWTH, 1 / share)
    guesses[:, CPU:] *= growth[:, None]
    nodes = np.ceil((at.scopes - at.numa_nodes) / 2 * share * growth - 1e-3)
    guesses[:, NODES] = np.maximum(guesses[:, NODES], nodes * (guesses[:, NODES] > 0))
    demand = mix.demand
    # Beside that share, a guess counts as one request, which is much while there have been few.
    doubt = GUESSED_SHARE / (1 + mix.requests / HALVED_AFTER) + 1 / mix.requests
    guessed = np.tile(doubt * demand.sum(axis=0), (len(guesses), 1))
    least = np.where(per_device > 0, per_device, np.inf).min(axis=1)[is_device]
    fills = bool((needs[:, EXTRAS:][:, is_device] * least > 1 - SLACK).any())
    both = np.concatenate([needs, guesses]), np.concatenate([demand, guessed])
    return Expected(*both, len(needs), fills)


def by_pressure(demand: Table, table: Table, at: Sections) -> Table:
    """Scale up the demand for a small zone, which has the fewer hosts to share it."""
    if demand.shape[-1] == 1:
        return demand
    cpus = table[ROW.cpu_capacity]
    return demand / np.maximum(table[at.scopes :] @ cpus / cpus.sum(), SMALLEST_SCOPE)
