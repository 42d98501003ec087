"""The requests of the last four weeks, by which moves and sleep judge what room is needed."""

import array
import bisect
import collections
import math
from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import fit, resources
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.usage import Amounts, Rows

PERIOD_SECONDS = 1800
KEPT_SECONDS = 28 * 86400  # a small cloud may see its large bursts only once in weeks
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


def describe(flavor: Server) -> str:
    size = resources.size(flavor.resources)
    place = flavor.zone or flavor.aggregate
    return f"{size.vcpus:g} vCPUs and {size.memory_mb / 1024:g} GiB" + (place and f" in {place}")


class Events:
    """Times, in order, each with a kind."""

    def __init__(self) -> None:
        self._times, self._kinds = array.array("d"), array.array("q")

    def add(self, when: float, kind: int) -> None:
        self._times.append(when)
        self._kinds.append(kind)

    def since(self, moment: float) -> tuple[Amounts, Rows]:
        first = bisect.bisect_left(self._times, moment)
        return np.asarray(self._times[first:]), np.asarray(self._kinds[first:])

    def forget(self, before: float) -> None:
        first = bisect.bisect_left(self._times, before)
        del self._times[:first], self._kinds[:first]


class Demand:
    """A kind is a number for one Server.shape. Events come in order."""

    def __init__(self, since: float = 0) -> None:
        self.flavors: list[Server] = []  # by kind
        self._kinds: dict[Hashable, int] = {}
        self._clear(since)

    def _clear(self, since: float) -> None:
        self.since = since  # earlier requests may be missing
        self.came, self.left = Events(), Events()
        self.refused: list[tuple[float, int, Server]] = []
        self._by_period: dict[int, Counter[int]] = collections.defaultdict(Counter)  # by kind
        self._needs: dict[int, Need] = {}  # each holds until its next request, or period
        self._period: int | None = None

    def read(self, history: History) -> None:
        """Take its requests in place of those that were known. Kinds keep their numbers."""
        boots, empty = list(history.boots()), history.empty_fleet()
        gone = [(end, server) for server, _, end in boots if end is not None and end < math.inf]
        gone.sort(key=lambda each: each[0])
        # Nova may have archived its deleted servers, so it is believed from the first that it has.
        known = [end for end, _ in gone[:1]] or [start for _, start, _ in boots if start]
        self._clear(max(history.since, min(known, default=history.now)))
        is_possible: dict[Hashable, np.bool_] = {}
        for server, start, end in boots:
            if end is None and server.kind not in is_possible:
                is_possible[server.kind] = fit.free_slots(empty, server.shape, if_empty=True).any()
            # Nothing can help a request that fits no host, and it would crowd out the real ones.
            if start > history.since and (end is not None or is_possible[server.kind]):
                self.requested(server, start)
                if end is None:
                    self.rejected(server, start)
        for end, server in gone:
            self.deleted(server, end)

    def _kind(self, server: Server) -> int:
        if (kind := self._kinds.setdefault(server.kind, len(self.flavors))) == len(self.flavors):
            self.flavors.append(server.shape)
        return kind

    def requested(self, server: Server, when: float) -> None:
        """Count a request, whether or not it found a host."""
        self.came.add(when, kind := self._kind(server))
        self._by_period[kind][int(when // PERIOD_SECONDS)] += 1
        self._needs.pop(kind, None)

    def rejected(self, server: Server, when: float) -> None:
        """Follows requested()."""
        self.refused.append((when, self._kind(server), server))

    def deleted(self, server: Server, when: float) -> None:
        self.left.add(when, self._kind(server))

    def forget(self, before: float) -> None:
        self.since = since = max(self.since, before)
        self.came.forget(since)
        self.left.forget(since)
        self.refused = [each for each in self.refused if each[0] >= since]

    def needs(self, now: float) -> list[Need]:
        """Return what the flavors that were most asked for in the last week may soon need."""
        if (current := int(now // PERIOD_SECONDS)) != self._period:
            self._begin(current)
        for kind, by_period in self._by_period.items():
            if kind not in self._needs:
                weights = self._weights.take(current - np.fromiter(by_period, int), mode="clip")
                shares = np.bincount(np.fromiter(by_period.values(), int), weights).astype(float)
                (counts,) = shares.nonzero()
                self._needs[kind] = Need(self.flavors[kind], counts.astype(float), shares[counts])
        found = (self._needs[kind] for kind in self._by_period)
        return sorted(found, key=lambda need: -need.vcpus)[:FLAVORS]

    def _begin(self, period: int) -> None:
        self._period, self._needs = period, {}
        for kind, by_period in list(self._by_period.items()):
            for old in [each for each in by_period if each < period - KEPT_PERIODS]:
                del by_period[old]
            if not by_period:
                del self._by_period[kind]
        first = min(map(min, self._by_period.values()), default=period)
        weights = 0.5 ** (np.arange(max(period - first + 1, LEAST_PERIODS)) / HALF_LIFE_PERIODS)
        self._weights = weights / weights.sum()
