"""A cloud over some days: its hosts and flavors, and which server was where."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.nodes import Host
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Rows

UNKNOWN_HOST = "unknown"


class Flavor(NamedTuple):
    name: str
    server: Server  # what a server of this flavor asks for
    unseen: tuple[str, ...] = ()  # its extra specs that may refuse a host, but that we cannot check


class Stay(NamedTuple):
    """A server on one host at one size, or else a boot that found no host."""

    server: Server
    host: str  # HostFacts.uuid, or UNKNOWN_HOST; empty if it found none
    start: float
    end: float  # infinite if it is still there
    flavor: str = ""
    movable: bool = True


@dataclasses.dataclass(frozen=True)
class History:
    """Hosts and flavors are as they were at the time now. Stays are complete from since on."""

    hosts: Sequence[Host]
    stays: Sequence[Stay]  # in order of start
    since: float
    now: float
    flavors: Sequence[Flavor] = ()
    gaps: Sequence[str] = ()  # what could not be learned, in sentences that hold no names

    def fleet(self, moment: float | None = None) -> Fleet:
        """Return the fleet as it is now, or as it was at some moment."""
        fleet = Fleet([host.facts for host in self.hosts])
        fleet.disabled = {host.facts.uuid for host in self.hosts if not host.usable}
        for stay in self.stays:
            # Nova's times are whole seconds, so a server of the same second counts as there.
            present = stay.end > self.now if moment is None else stay.start <= moment <= stay.end
            if present and stay.host in fleet.row_of:
                fleet.place(stay.server, fleet.row_of[stay.host], stay.start)
        return fleet

    def allocated(self, name: str, times: Amounts) -> Amounts:
        """Return how much of a class was allocated, by time and then by host. Times must rise."""
        stays, rows, start, end = self._placed
        amounts = np.array([stay.server.resources.get(name, 0) for stay in stays], np.float64)
        changes = np.zeros((len(times) + 1, len(self.hosts)))
        np.add.at(changes, (np.searchsorted(times, start), rows), amounts)
        np.subtract.at(changes, (np.searchsorted(times, end), rows), amounts)
        return changes.cumsum(axis=0)[:-1]

    @functools.cached_property
    def _placed(self) -> tuple[list[Stay], Rows, Amounts, Amounts]:
        row_of = {host.facts.uuid: row for row, host in enumerate(self.hosts)}
        stays = [stay for stay in self.stays if stay.host in row_of]
        rows = np.array([row_of[stay.host] for stay in stays], np.intp)
        return stays, rows, np.array([s.start for s in stays]), np.array([s.end for s in stays])
