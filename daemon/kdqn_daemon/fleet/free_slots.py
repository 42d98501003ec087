"""The places that each host has for several flavors, counted for all of them at once."""

from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask


class FreeSlots:
    """It serves any copy of the fleet that has the same hosts. Results go by flavor, then host."""

    def __init__(self, fleet: Fleet, flavors: Sequence[Server], is_open: Mask) -> None:
        self._with_numa = {number: each for number, each in enumerate(flavors) if each.numa_nodes}
        wanted = [fit.wanted(fleet, flavor) for flavor in flavors]
        self._classes = sorted({name for each in wanted for name in each if each[name]})
        amounts = np.array(
            [[each.get(name, 0) for each in wanted] for name in self._classes], float
        )
        amounts = amounts.reshape(len(self._classes), len(flavors), 1)
        # By class, flavor and host, free x per + slack is how often the flavor's amount goes in.
        self._per = (amounts > 0) / np.where(amounts, amounts, 1)
        self._slack = np.where(amounts, fit.ROUNDING, np.inf)
        allowed = [fit.allowed(fleet, flavor) & is_open for flavor in flavors]
        self._allowed = np.reshape(allowed, (len(flavors), len(is_open)))

    def now(self, fleet: Fleet) -> Amounts:
        counts = self._within(self._free(fleet)) * self._allowed
        for number, flavor in self._with_numa.items():
            counts[number] = fit.free_slots(fleet, flavor) * self._allowed[number]
        return counts

    def taken(self, fleet: Fleet, counts: Amounts, server: Server) -> Amounts:
        """Return what a server would take from counts on each host, NUMA nodes aside."""
        wanted = fit.wanted(fleet, server)
        claim = np.array([wanted.get(name, 0) for name in self._classes], float)
        return np.maximum(counts - self._within(self._free(fleet) - claim[:, None]), 0)

    def _free(self, fleet: Fleet) -> Amounts:
        free = np.array([fleet.usage.free(name) for name in self._classes])
        return free.reshape(len(self._classes), len(fleet.hosts))

    def _within(self, free: Amounts) -> Amounts:
        times = np.maximum(free, 0)[:, None] * self._per + self._slack
        return np.floor(np.minimum.reduce(times, initial=np.inf))
