"""How many places each flavor may soon need, judged by the requests of the last week."""

import collections
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.usage import Amounts

PERIOD_SECONDS = 1800
KEPT_PERIODS = 7 * 86400 // PERIOD_SECONDS
HALF_LIFE_PERIODS = 2 * 86400 / PERIOD_SECONDS
LEAST_PERIODS = 12  # a short history is taken to have been quiet before it began
FLAVORS = 12  # those with the most vCPUs asked for


class Need(NamedTuple):
    flavor: Server
    counts: Amounts  # numbers of requests that a period has seen
    shares: Amounts  # the share of periods that saw each

    @property
    def vcpus(self) -> float:
        """What an average period asks for."""
        return resources.size(self.flavor.resources).vcpus * float(self.counts @ self.shares)

    def lost_vcpus(self, places: Amounts) -> Amounts:
        """Return what a period is likely to turn away, with each number of places free.

        Each past count stands for a geometric spread, since the next burst may be larger.
        """
        beyond = (self.counts / (self.counts + 1)) ** places[..., None]
        return resources.size(self.flavor.resources).vcpus * beyond @ (self.counts * self.shares)


def flavor_of(server: Server) -> Server:
    """Return what any server of its kind asks for, whoever boots it."""
    return server._replace(uuid="", project="", group="", policy="")


def key(server: Server) -> Hashable:
    """It is the same for all servers with one flavor_of()."""
    asked = frozenset(server.resources.items())
    return asked, server.zone, server.aggregate, server.numa_nodes, server.traits


def describe(flavor: Server) -> str:
    size = resources.size(flavor.resources)
    place = flavor.zone or flavor.aggregate
    return f"{size.vcpus:g} vCPUs and {size.memory_mb / 1024:g} GiB" + (place and f" in {place}")


class Demand:
    def __init__(self) -> None:
        self._flavors: dict[Hashable, tuple[Server, collections.Counter[int]]] = {}
        self._needs: dict[Hashable, Need] = {}  # each holds until its next request, or period
        self._period: int | None = None

    def requested(self, server: Server, when: float) -> None:
        """Count a request, whether or not it found a host."""
        if (kind := key(server)) not in self._flavors:
            self._flavors[kind] = flavor_of(server), collections.Counter()
        self._flavors[kind][1][int(when // PERIOD_SECONDS)] += 1
        self._needs.pop(kind, None)

    def needs(self, now: float) -> list[Need]:
        if (current := int(now // PERIOD_SECONDS)) != self._period:
            self._begin(current)
        for kind, (flavor, by_period) in self._flavors.items():
            if kind not in self._needs:
                ages = np.clip(current - np.fromiter(by_period, int), 0, len(self._weights) - 1)
                counts, kinds = np.unique(
                    np.array([*by_period.values()], float), return_inverse=True
                )
                shares = np.bincount(kinds, self._weights[ages]).astype(float)
                self._needs[kind] = Need(flavor, counts, shares)
        found = (self._needs[kind] for kind in self._flavors)
        return sorted(found, key=lambda need: -need.vcpus)[:FLAVORS]

    def _begin(self, period: int) -> None:
        self._period, self._needs = period, {}
        for kind, (_, by_period) in list(self._flavors.items()):
            for old in [each for each in by_period if each < period - KEPT_PERIODS]:
                del by_period[old]
            if not by_period:
                del self._flavors[kind]
        first = min((min(counts) for _, counts in self._flavors.values()), default=period)
        weights = 0.5 ** (np.arange(max(period - first + 1, LEAST_PERIODS)) / HALF_LIFE_PERIODS)
        self._weights = weights / weights.sum()
