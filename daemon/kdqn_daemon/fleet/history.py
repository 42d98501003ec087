"""A cloud over some days: its hosts and flavors, which server was where, and the load."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Rows

UNKNOWN_HOST = "unknown"
SAMPLE_SECONDS, SAMPLES = 300, 72


class Flavor(NamedTuple):
    name: str
    server: Server  # what a server of this flavor asks for
    unseen: tuple[str, ...] = ()  # its extra specs that may refuse a host, but that we cannot check


class Allocation(NamedTuple):
    """The time that a server spent on one host at one size."""

    server: Server
    host: str  # Host.uuid, or UNKNOWN_HOST
    start: float
    end: float = math.inf  # it is still there


class Rejection(NamedTuple):
    """A boot that found no host."""

    server: Server
    time: float


class Samples(NamedTuple):
    """Busy cores: SAMPLES of them, SAMPLE_SECONDS apart, with the latest first. NaN is unknown."""

    hosts: Amounts  # by row, and then by sample
    servers: Mapping[str, Amounts]  # of those that are measured singly
    before_moves: Amounts | None = None  # by row: the latest sample, even if a move outdates it


@dataclasses.dataclass(frozen=True)
class History:
    """Hosts and flavors are as they were at the time now. The rest is complete from since on."""

    hosts: Sequence[Host]
    allocations: Sequence[Allocation]  # in order of start
    since: float
    now: float
    flavors: Sequence[Flavor] = ()
    gaps: Sequence[str] = ()  # what could not be learned, in sentences that hold no names
    rejections: Sequence[Rejection] = ()  # in order of time
    load: Samples | None = None  # up to now; None where nothing measures it
    hazards: Sequence[str] = ()  # the gaps for which the daemon moves nothing by itself

    @functools.cached_property
    def by_server(self) -> dict[str, list[Allocation]]:
        found = collections.defaultdict(list)
        for allocation in self.allocations:
            found[allocation.server.uuid].append(allocation)
        return dict(found)

    def boots(self) -> Iterator[tuple[Server, float, float | None]]:
        """Yield each request in order, with its time and its server's end; None if it failed.

        Whatever lacks CPUs or memory, such as a disk that was left behind, is no boot.
        """
        ran = [(each[0].server, each[0].start, each[-1].end) for each in self.by_server.values()]
        failed = [(server, time, None) for server, time in self.rejections]
        for boot in sorted([*ran, *failed], key=lambda each: each[1]):
            if all(resources.size(boot[0].resources)[:2]):
                yield boot

    def empty_fleet(self, *, with_sleep: bool = False) -> Fleet:
        """Unless told otherwise, it counts the room on sleeping hosts."""
        fleet = Fleet(self.hosts)
        fleet.disabled = {host.uuid for host in self.hosts if not host.is_usable}
        fleet.asleep = {h.uuid for h in self.hosts if with_sleep and h.status == Status.ASLEEP}
        return fleet

    def row_named(self, name: str) -> int:
        """A host may be named without its domain. Raises KdqnError."""
        rows = [row for row, host in enumerate(self.hosts) if name in (host.name, host.uuid)]
        rows = rows or [r for r, host in enumerate(self.hosts) if host.name.split(".")[0] == name]
        if len(rows) != 1:
            raise KdqnError(f"There is no single host {name!r}; kdqn hosts lists them")
        return rows[0]

    def fleet(self, moment: float | None = None, *, with_sleep: bool = False) -> Fleet:
        """Return the fleet as it is now, or as it was at some moment."""
        fleet = self.empty_fleet(with_sleep=with_sleep)
        for server, host, start, end in self.allocations:
            # Nova's times are whole seconds, so a server of the same second counts as there.
            present = end > self.now if moment is None else start <= moment <= end
            if present and host in fleet.row_of:
                fleet.place(server, fleet.row_of[host], self.by_server[server.uuid][0].start)
        return fleet

    def allocated(self, name: str, times: Amounts) -> Amounts:
        """Return how much of a class was allocated, by time and then by host. Times must rise."""
        placed, rows, start, end = self._placed
        amounts = np.array([each.server.resources.get(name, 0) for each in placed], np.float64)
        changes = np.zeros((len(times) + 1, len(self.hosts)))
        np.add.at(changes, (np.searchsorted(times, start), rows), amounts)
        np.subtract.at(changes, (np.searchsorted(times, end), rows), amounts)
        return changes.cumsum(axis=0)[:-1]

    @functools.cached_property
    def _placed(self) -> tuple[list[Allocation], Rows, Amounts, Amounts]:
        row_of = {host.uuid: row for row, host in enumerate(self.hosts)}
        placed = [each for each in self.allocations if each.host in row_of]
        rows = np.array([row_of[each.host] for each in placed], np.intp)
        return placed, rows, np.array([e.start for e in placed]), np.array([e.end for e in placed])


def in_order(allocations: Sequence[Allocation]) -> list[Allocation]:
    """Each server's own must be in order already, since two may begin in one second."""
    return sorted(allocations, key=lambda each: (each.start, each.server.uuid))
