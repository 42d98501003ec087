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

    def distance(self, other: "Flavor") -> float:
        return abs(self.vcpus / other.vcpus - 1) + abs(self.memory_mb / other.memory_mb - 1)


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
    requests: int = 1  # how many it was learned from


def _stand_ins(ranked: list[Flavor]) -> dict[Flavor, Flavor]:
    """Map the flavors that a mix holds to themselves, and others with devices to the most alike.

    Requests for eight GPUs may be rare in each of their flavors, and yet need much room together.
    """
    leaders = [*{each.extras: None for each in ranked}][: FLAVORS // 2]
    first = [next(each for each in ranked if each.extras == extras) for extras in leaders]
    kept = [*dict.fromkeys([*first, *ranked])][:FLAVORS]
    found = {}
    for flavor in ranked:
        alike = [each for each in kept if flavor.extras and each.extras == flavor.extras]
        if flavor in kept:
            found[flavor] = flavor
        elif alike:
            found[flavor] = min(alike, key=flavor.distance)
    return found


class Demand:
    def __init__(self) -> None:
        self.mix = Mix((Flavor(1, 1024),), (Scope(),), np.ones((1, 1), np.float32))
        self._vcpus: dict[tuple[Flavor, Scope], float] = {}
        self._period = self._requests = 0

    def count(self, server: Server, now: float) -> None:
        kind, period = (Flavor.of(server), Scope.of(server)), int(now // REVISED_SECONDS)
        self._requests += 1
        if period > self._period:
            keep = 0.5 ** ((period - self._period) * REVISED_SECONDS / HALF_LIFE_SECONDS)
            top = sorted(self._vcpus.items(), key=lambda item: -item[1])[:REMEMBERED]
            self._vcpus = {each: vcpus * keep for each, vcpus in top}
        known = len(self._vcpus)
        self._vcpus[kind] = self._vcpus.get(kind, 0.0) + kind[0].vcpus
        if period > self._period or known < len(self._vcpus) <= REVISED_AT_ONCE:
            self._period, self.mix = period, self._revised()

    def _revised(self) -> Mix:
        by_flavor: dict[Flavor, float] = collections.defaultdict(float)
        by_scope: dict[Scope, float] = collections.defaultdict(float)
        for (flavor, scope), vcpus in self._vcpus.items():
            by_flavor[flavor] += vcpus
            by_scope[scope] += vcpus
        stand_in = _stand_ins(sorted(by_flavor, key=lambda flavor: -by_flavor[flavor]))
        flavors = [flavor for flavor in stand_in if stand_in[flavor] == flavor]
        scopes = sorted(by_scope, key=lambda scope: -by_scope[scope])[:SCOPES]
        folded: dict[tuple[Flavor | None, Scope], float] = collections.defaultdict(float)
        for (flavor, scope), vcpus in self._vcpus.items():
            folded[stand_in.get(flavor), scope] += vcpus
        demand = [[folded[flavor, scope] for scope in scopes] for flavor in flavors]
        # Never all zeros, however long ago the requests came.
        vcpus_asked = np.array(demand, np.float32) + np.float32(1e-20)
        return Mix(tuple(flavors), tuple(scopes), vcpus_asked, self._requests)
