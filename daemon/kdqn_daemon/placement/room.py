"""How many places hosts have for the usual flavors, and what a VM takes from them.

Amounts come as rows, with a column for each host. needs is Layout.needs, a row for each flavor.
learning/compiled/room.py is the compiled copy.
"""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.placement import features
from kdqn_daemon.placement.features import ROW
from kdqn_daemon.placement.table import Sections, Table

NODES, CPU, RAM, EXTRAS = range(4)  # the columns of needs


class Usual(NamedTuple):
    """The usual flavors."""

    needs: Table
    weights: Table  # what one place is worth: by features.Weights, scope and flavor


def basic(table: Table) -> Table:
    """Return the free CPUs and the free memory."""
    return table[ROW.cpu_capacity : ROW.disk_capacity] - table[ROW.cpu_used : ROW.disk_used]


class Free(NamedTuple):
    amounts: Table  # CPUs, memory, and each extra class
    numa_nodes: Table  # by NUMA node, then CPUs and memory

    @classmethod
    def of(cls, table: Table, at: Sections) -> "Free":
        numa_nodes = table[at.numa_nodes : at.scopes].reshape(-1, 2, table.shape[1])
        return cls(np.concatenate([basic(table), table[at.free : at.per_device]]), numa_nodes)

    def less(self, vm: Table) -> "Free":
        """Return what is left beside such a VM, which takes NUMA nodes as fit.claim does."""
        amounts = self.amounts - vm[CPU:, None]
        if not vm[NODES]:
            return Free(amounts, self.numa_nodes)
        share = (vm[CPU:EXTRAS] / vm[NODES])[:, None]
        cpu, ram = self.numa_nodes[:, 0], self.numa_nodes[:, 1]
        is_roomy = (self.numa_nodes >= share - features.SLACK).all(axis=1)
        rank = np.lexsort((-ram, -cpu, ~is_roomy), axis=0).argsort(axis=0)
        return Free(amounts, self.numa_nodes - share * (is_roomy & (rank < vm[NODES]))[:, None])


def multiples(amounts: Table, needs: Table) -> Table:
    """Return how many times each flavor goes into the amounts, with the fraction."""
    amounts, per = np.maximum(amounts, 0), np.reciprocal(needs[:, CPU:EXTRAS].T)[..., None]
    times = np.minimum(amounts[0] * per[0], amounts[1] * per[1])
    for row in range(2, len(amounts)):
        wanted = needs[:, CPU + row]
        if len(asking := wanted.nonzero()[0]):
            times[asking] = np.minimum(times[asking], amounts[row] * (1 / wanted[asking, None]))
    return times


def within_numa_nodes(counts: Table, numa_nodes: Table, needs: Table) -> Table:
    """Lower the counts of NUMA flavors to what the nodes have room for."""
    if len(numa_nodes) and len(numa := needs[:, NODES].nonzero()[0]):
        nodes = needs[numa, NODES, None]
        per_cpu, per_ram = (nodes / needs[numa, CPU:EXTRAS]).T[..., None, None]
        parts = features.whole(np.minimum(numa_nodes[:, 0] * per_cpu, numa_nodes[:, 1] * per_ram))
        parts = np.maximum(parts, 0)
        most = features.spanning(parts.sum(axis=1), parts.max(axis=1), nodes)
        counts[numa] = np.minimum(counts[numa], most)
    return counts


def free_slots(free: Free, needs: Table) -> Table:
    """Return a row for each flavor."""
    return within_numa_nodes(features.whole(multiples(free.amounts, needs)), free.numa_nodes, needs)
