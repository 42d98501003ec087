"""How many places hosts have for the usual flavors, and what a VM takes from them.

Amounts come as rows, with a column for each host. needs is Layout.needs, a row for each flavor.
learning/kernel_room.py is the compiled copy.
"""

import functools
from typing import NamedTuple

import numpy as np

from kdqn_daemon.placement import features
from kdqn_daemon.placement.features import LEAVING, ROW
from kdqn_daemon.placement.table import Sections, Table

NODES, CPU, RAM, EXTRAS = range(4)  # the columns of needs
# Where the first fields of features.Room are, among the losses by weight and then by time.
_ROOM = np.array([0, 3, 4, 5, 6, 7, 8])


class Usual(NamedTuple):
    """The usual flavors."""

    needs: Table
    per: Table  # as reciprocals() gives them
    weights: Table  # what one place is worth: by features.Weights, scope and flavor
    contest: Table  # how scarce the flavors of each scope are

    @classmethod
    def of(cls, needs: Table, weights: Table) -> "Usual":
        return cls(needs, reciprocals(needs), weights, (weights[1] / needs[:, CPU]).sum(axis=1))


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


def reciprocals(needs: Table) -> Table:
    """Return 1 / CPUs and 1 / memory, each as a column with a row for each flavor."""
    return np.reciprocal(needs[:, CPU:EXTRAS].T, order="C")[..., None]


def multiples(amounts: Table, needs: Table, per: Table | None = None) -> Table:
    """Return how many times each flavor goes into the amounts, with the fraction."""
    amounts, per = np.maximum(amounts, 0), reciprocals(needs) if per is None else per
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


def _hardware(table: Table, at: Sections, before: Free, after: Free) -> Table:
    """Return the last three fields of RoomTaken."""
    per_device = table[at.per_device : at.numa_nodes]
    shares = ((free.amounts[2:] * per_device).max(axis=0, initial=0) for free in (before, after))
    return np.array([*shares, after.numa_nodes[:, 0].max(axis=0, initial=0)])


def taken(table: Table, at: Sections, vm: Table, usual: Usual) -> Table:
    """Return the fields of RoomTaken, without the last three if no host has such hardware."""
    count, before, (needs, per, weights, contest) = table.shape[1], Free.of(table, at), usual
    after = before.less(vm)
    # One long row for each flavor is much quicker than four short ones.
    now, leaving = (before.amounts, after.amounts), np.zeros(after.amounts.shape, np.float32)
    leaving[:2] = table[LEAVING]
    times = multiples(np.concatenate([*now, now[0] + leaving, now[1] + leaving], 1), needs, per)
    counts = features.whole(times)
    if len(before.numa_nodes):
        within_numa_nodes(
            counts[:, : 2 * count], np.concatenate([before.numa_nodes, after.numa_nodes], 2), needs
        )
    near = features.nearly(times[:, 2 * count :])
    lost = np.empty((len(needs), 3, count), np.float32)  # now, later, and nearly so
    np.subtract(counts[:, :count], counts[:, count : 2 * count], out=lost[:, 0])
    np.subtract(counts[:, 2 * count : 3 * count], counts[:, 3 * count :], out=lost[:, 1])
    np.subtract(near[:, :count], near[:, count:], out=lost[:, 2])
    sums = (weights @ lost.reshape(len(needs), -1)).reshape(*weights.shape[:2], 3, count)
    scopes = table[at.scopes :]
    by_scope = [sums[:, number] * scopes[number] for number in range(len(scopes))]
    weighed = functools.reduce(np.add, by_scope).reshape(-1, count).take(_ROOM, 0)
    hardware = [_hardware(table, at, before, after)] if at.scopes > at.free else []
    return np.concatenate([weighed, contest.dot(scopes)[None], *hardware])
