"""The usual requests: their flavors, and the hosts that each may use."""

import collections
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.server import Server

FLAVORS, SCOPES = 16, 8  # the most that a mix holds
REVISED_SECONDS = 900
HALF_LIFE_SECONDS = 3 * 86400
REVISED_AT_ONCE, REMEMBERED = 32, 160  # kinds of request


class Flavor(NamedTuple):
    vcpus: float
    memory_mb: float
    numa_nodes: int = 0
    extras: tuple[tuple[str, float], ...] = ()  # the other classes, with their amounts

    @classmethod
    def of(cls, server: Server) -> "Flavor":
        return _flavor(tuple(server.resources.items()), server.numa_nodes)


@functools.lru_cache(128)  # a cloud has few flavors, and each request needs its own twice
def _flavor(asked: tuple[tuple[str, float], ...], numa_nodes: int) -> Flavor:
    vcpus, memory_mb, _ = resources.size(dict(asked))
    extras = sorted(item for item in asked if item[1] and item[0] not in resources.PLAIN)
    return Flavor(vcpus, memory_mb, numa_nodes, tuple(extras))


class Scope(NamedTuple):
    """What limits a request to some of the hosts."""

    zone: str = ""
    aggregate: str = ""
    traits: tuple[str, ...] = ()

    @classmethod
    def of(cls, server: Server) -> "Scope":
        return cls(server.zone, server.aggregate, server.traits)

    @property
    @functools.lru_cache(128)  # noqa: B019 - a scope is a small value
    def server(self) -> Server:
        return Server("", {}, zone=self.zone, aggregate=self.aggregate, traits=self.traits)


class Mix(NamedTuple):
    flavors: tuple[Flavor, ...]  # from the most asked for
    scopes: tuple[Scope, ...]
    demand: NDArray[np.float32]  # recent vCPUs, by flavor and scope

    def with_doubles(self) -> "Mix":
        """Guess that each flavor has a sibling of twice its size, which is as much in demand."""
        demand = dict(zip(self.flavors, self.demand, strict=True))
        for flavor, vcpus in zip(self.flavors, self.demand, strict=True):
            double = flavor._replace(vcpus=2 * flavor.vcpus, memory_mb=2 * flavor.memory_mb)
            demand.setdefault(double, vcpus)
        return Mix(tuple(demand), self.scopes, np.array([*demand.values()]))


class Demand:
    def __init__(self) -> None:
        self.mix = Mix((Flavor(1, 1024),), (Scope(),), np.ones((1, 1), np.float32))
        self._vcpus: dict[tuple[Flavor, Scope], float] = {}
        self._period = 0

    def count(self, server: Server, now: float) -> None:
        kind, period = (Flavor.of(server), Scope.of(server)), int(now // REVISED_SECONDS)
        is_new = kind not in self._vcpus
        if period > self._period:
            keep = 0.5 ** ((period - self._period) * REVISED_SECONDS / HALF_LIFE_SECONDS)
            top = sorted(self._vcpus.items(), key=lambda item: -item[1])[:REMEMBERED]
            self._vcpus = {known: vcpus * keep for known, vcpus in top}
        self._vcpus[kind] = self._vcpus.get(kind, 0.0) + kind[0].vcpus
        if period > self._period or (is_new and len(self._vcpus) <= REVISED_AT_ONCE):
            self._period, self.mix = period, self._revised()

    def _revised(self) -> Mix:
        by_flavor: dict[Flavor, float] = collections.defaultdict(float)
        by_scope: dict[Scope, float] = collections.defaultdict(float)
        for (flavor, scope), vcpus in self._vcpus.items():
            by_flavor[flavor] += vcpus
            by_scope[scope] += vcpus
        flavors = sorted(by_flavor, key=lambda flavor: -by_flavor[flavor])[:FLAVORS]
        scopes = sorted(by_scope, key=lambda scope: -by_scope[scope])[:SCOPES]
        demand = [[self._vcpus.get((flavor, scope), 0) for scope in scopes] for flavor in flavors]
        # Never all zeros, however long ago the requests came.
        return Mix(tuple(flavors), tuple(scopes), np.array(demand, np.float32) + np.float32(1e-20))
