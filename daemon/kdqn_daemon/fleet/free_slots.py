"""The places that each host has for several flavors, counted for all of them at once."""

import copy
from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask


def _amounts(fleet: Fleet, server: Server) -> Amounts:
    wanted = fit.wanted(fleet, server)
    return np.array([wanted.get(name, 0) for name in fleet.usage.classes], float)


def needs_of(fleet: Fleet, flavors: Sequence[Server]) -> tuple[Amounts, Mask]:
    """Return what each flavor takes by class, and the hosts that suit it, asleep or not."""
    classes = fleet.usage.classes

    def work_out() -> tuple[Amounts, Mask]:
        view = copy.copy(fleet)
        view.asleep = view.disabled = frozenset()
        needs = np.zeros((len(flavors), len(classes)))
        allowed = np.zeros((len(flavors), len(fleet.hosts)), bool)
        for number, flavor in enumerate(flavors):
            if all(name in classes or not x for name, x in fit.wanted(fleet, flavor).items()):
                needs[number], allowed[number] = (
                    _amounts(fleet, flavor),
                    fit.allowed(view, flavor.shape),
                )
        return needs, allowed

    return fleet.memo.get((*classes, *(each.kind for each in flavors)), work_out)


class FreeSlots:
    """It serves any copy of the fleet that has the same hosts. Results go by flavor, then host."""

    def __init__(self, fleet: Fleet, flavors: Sequence[Server], is_open: Mask) -> None:
        from kdqn_daemon.fleet import compiled  # numba takes half a second to load

        self._count = compiled.free_slots
        self._with_numa = {number: each for number, each in enumerate(flavors) if each.numa_nodes}
        self._needs, suits = needs_of(fleet, flavors)
        self._allowed = suits & is_open & fleet.takes_servers

    def now(self, fleet: Fleet) -> Amounts:
        counts = self._within(fleet.usage.capacity - fleet.usage.used)
        for number, flavor in self._with_numa.items():
            counts[number] = fit.free_slots(fleet, flavor) * self._allowed[number]
        return counts

    def taken(self, fleet: Fleet, counts: Amounts, server: Server) -> Amounts:
        """Return what a server would take from counts on each host, NUMA nodes aside."""
        left = fleet.usage.capacity - fleet.usage.used - _amounts(fleet, server)[:, None]
        return np.maximum(counts - self._within(left), 0)

    def _within(self, free: Amounts) -> Amounts:
        return self._count(free, self._needs, self._allowed, fit.ROUNDING)
