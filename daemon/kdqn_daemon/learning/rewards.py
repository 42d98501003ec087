"""The one table of rewards. A host's state is a burden on each objective, in about vCPUs.

A placement's reward is the burden that the VM adds for as long as it stays, beside the VMs that
came before it. Summed over all VMs, that is the burden of the whole cloud. Rewards are known in
hindsight; the network's inputs never look ahead.
"""

import numpy as np

from kdqn_daemon.placement import features, room
from kdqn_daemon.placement.features import ROW, Hosts
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.inputs import Survey
from kdqn_daemon.placement.table import Table

MOMENTS = np.array([0, 0.1, 0.4, 1, 2.5, 6, 12, 24, 48]) * 3600  # after the placement
# The hours in which a burden fades to 1/e. Later arrivals even out an imbalance, and mend no other.
FADING = Goal(performance=np.inf, utilisation=np.inf, balance=1, energy=np.inf, cost=np.inf)
# By objective and for each of model.HORIZONS, how much each moment counts.
HORIZONS = np.array([MOMENTS <= 3600, MOMENTS <= 6 * 3600, MOMENTS >= 0], np.float32)
HORIZONS = HORIZONS * np.exp(-MOMENTS / 3600 / np.array(FADING)[:, None, None], dtype=np.float32)
HORIZONS /= HORIZONS.sum(axis=2, keepdims=True)
REJECTION = -4.0  # the value of an arrival that fits nowhere
# Every objective also bears this much of the burden on utilisation, so none gains by rejecting.
GUARD = 0.15
# A host is a burden on performance above these shares of its cores: in demand, and in the vCPUs of
# one project, whose VMs tend to be busy together. Below them, packing is free.
KNEES, STEEPNESS = np.array([[0.6], [0.4]]), 20
# The first VM turns a host on, and the last must leave before it turns off.
ON_POWER = 0.5
# The flavors that a host's places are judged by are those of this much later.
HINDSIGHT_SECONDS = 24 * 3600


def burdens(table: Table, busy: Table, pool: Survey) -> Table:
    """Return a row for each objective. busy is each host's demand for cores."""
    host, summary = Hosts._make(table[: len(ROW)]), pool.summary
    cpu, ram = host.cpu_used / host.cpu_capacity, host.ram_used / host.ram_capacity
    kept_on = host.cpu_capacity * np.maximum(np.maximum(cpu, ram), 0) ** ON_POWER
    working = 2 * busy * host.cpu_capacity / host.cores
    free = room.Free.of(table, pool.sections)
    places = room.free_slots(free, pool.usual.needs)
    places += features.nearly(room.multiples(free.amounts, pool.usual.needs))
    _, scarce, last = pool.usual.weights
    worth = (scarce + last / 2).T @ table[pool.sections.scopes :]
    above = np.maximum(np.minimum([busy, host.project_cpu] / host.cores, 2) - KNEES, 0)
    strain, crowding = STEEPNESS * (host.cpu_capacity > host.cores) * host.cores * above**2
    deviation = (cpu - summary.cpu_share) ** 2 + (ram - summary.ram_share) ** 2
    own = Goal(
        performance=1.5 * strain / max(summary.busy, 0.02) + crowding,
        utilisation=-(worth * places).sum(axis=0),
        balance=0.25 * host.cpu_capacity * deviation / (summary.spread + 0.02),
        energy=kept_on * np.exp(host.idle_watts) + working * np.exp(host.dynamic_watts),
        cost=kept_on * np.exp(host.price),
    )
    return (1 - GUARD) * np.array(own) + GUARD * own.utilisation
