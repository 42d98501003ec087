"""The places that each host has for several flavors, counted for all of them at once."""

from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows


class FreeSlots:
    """It serves any copy of the fleet that has the same hosts. Results go by flavor, then host."""

    def __init__(self, fleet: Fleet, flavors: Sequence[Server], is_open: Mask) -> None:
        self._flavors = flavors
        wanted = [fit.wanted(fleet, flavor) for flavor in flavors]
        self._classes = sorted({name for each in wanted for name in each if each[name]})
        amounts = [[each.get(name, 0) for each in wanted] for name in self._classes]
        self._amounts = np.reshape(amounts, (len(self._classes), len(flavors), 1))
        allowed = [fit.allowed(fleet, flavor) & is_open for flavor in flavors]
        self._allowed = np.reshape(allowed, (len(flavors), len(is_open)))

    def now(self, fleet: Fleet) -> Amounts:
        counts = self._within(self._free(fleet)) * self._allowed
        for number, flavor in enumerate(self._flavors):
            if flavor.numa_nodes:
                counts[number] = fit.free_slots(fleet, flavor) * self._allowed[number]
        return counts

    def taken(self, fleet: Fleet, counts: Amounts, server: Server, rows: Rows) -> Amounts:
        """Return what a server would take from counts on each of some hosts, NUMA nodes aside."""
        wanted = fit.wanted(fleet, server)
        claim = np.array([wanted.get(name, 0) for name in self._classes])
        left = self._within(self._free(fleet)[:, rows] - claim[:, None])
        return np.maximum(counts[:, rows] - left, 0)

    def _free(self, fleet: Fleet) -> Amounts:
        free = [fleet.usage.free(name) for name in self._classes]
        return np.reshape(free, (len(self._classes), len(fleet.hosts)))

    def _within(self, free: Amounts) -> Amounts:
        times = np.full((*self._amounts.shape[:2], free.shape[1]), np.inf)
        np.divide(np.maximum(free, 0)[:, None], self._amounts, out=times, where=self._amounts > 0)
        return np.floor(times.min(axis=0, initial=np.inf) + fit.ROUNDING)
