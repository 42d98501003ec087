"""How much each host has of each resource class, and how much of that is taken."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Resources

Amounts = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]  # positions of hosts in the fleet


class Usage:
    """Each table is indexed by class, and then by host. resources.BASIC comes first."""

    def __init__(self) -> None:
        self.classes = {name: number for number, name in enumerate(resources.BASIC)}
        self.devices: tuple[str, ...] = ()
        self.numa_nodes = 0  # the most that any host has
        self._keep(np.zeros((4, len(self.classes), 0)))

    def _keep(self, tables: Amounts) -> None:
        self._tables = tables
        # allocated counts the servers that we know of. used also counts those that only Nova's
        # reports show, and floor is the least that a report can be once bookings count.
        self.capacity, self.allocated, self.used, self.floor = tables

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._keep(self._tables.copy())
        return twin

    def number(self, name: str) -> int:
        """Return a class's place in the tables, and add it if it is new."""
        if name not in self.classes:
            self.classes = {**self.classes, name: len(self.classes)}  # copies share the old one
            self.devices += (name,) * resources.is_device(name)
            while resources.in_numa_node(resources.MEMORY_MB, self.numa_nodes) in self.classes:
                self.numa_nodes += 1
            self._keep(np.pad(self._tables, [(0, 0), (0, 1), (0, 0)]))
        return self.classes[name]

    def set_hosts(self, hosts: Sequence[Host], old_rows: Rows, new_rows: Rows) -> None:
        tables = np.zeros((*self._tables.shape[:2], len(hosts)))
        tables[1:, :, new_rows] = self._tables[1:, :, old_rows]
        self._keep(tables)
        for row, host in enumerate(hosts):
            for name, amount in host.capacity.items():
                number = self.number(name)
                self.capacity[number, row] = amount

    def total(self, name: str) -> Amounts:
        known = name in self.classes
        return self.capacity[self.classes[name]] if known else np.zeros(self.capacity.shape[1])

    def free(self, name: str) -> Amounts:
        if (number := self.classes.get(name)) is None:
            return np.zeros(self.capacity.shape[1])
        return self.capacity[number] - self.used[number]

    def taken(self, name: str) -> Amounts:
        """Of one of resources.BASIC."""
        return self.used[self.classes[name]]

    def free_on(self, row: int, name: str) -> float:
        if (number := self.classes.get(name)) is None:
            return 0.0
        return self.capacity.item(number, row) - self.used.item(number, row)

    def change(self, row: int, claim: Resources, allocated: int, used: int) -> None:
        """Add a claim to the two tables, so many times each. used never ends below allocated."""
        if not claim.keys() <= self.classes.keys():
            for name in filter(claim.get, claim):
                self.number(name)
        known, taken = self.allocated.data, self.used.data  # much quicker than numpy
        for name, amount in claim.items():
            if amount:
                place = self.classes[name], row
                known[place] = held = known[place] + allocated * amount
                taken[place] = max(taken[place] + used * amount, held)

    def report(self, rows: Rows, used: Mapping[str, Amounts]) -> None:
        for name, amounts in used.items():
            number = self.number(name)
            self.used[number][rows] = np.maximum(amounts, self.floor[number][rows])

    def forget_reports(self, rows: Rows) -> None:
        self.used[:, rows] = self.allocated[:, rows]

    def raise_to_allocated(self, rows: Rows) -> None:
        """Nova's reports leave out emulator threads, and round swap down. Our records do not."""
        basic = len(resources.BASIC)
        known, used = self.allocated[:basic, rows], self.used[:basic, rows]
        # A record cannot tell that an image asked for pinning, so the report splits the CPUs.
        known[0] += known[1] - used[1]
        known[1] = 0
        self.used[:basic, rows] = np.maximum(used, known)


def sizes(table: Amounts) -> Amounts:
    """Return the three rows of resources.Size, given one of Usage's tables."""
    totals = table[1:4].copy()
    totals[0] += table[0]
    return totals


def is_in_use(vcpus_used: Any) -> Any:
    """The compiled replay uses this too, on single numbers."""
    return vcpus_used > 0.005
