"""Placements that Nova's reports do not show yet.

Nova rebuilds its view of hosts from the database for each request, so a burst of boots all see
the same hosts free. Nor does it say when a placement starts to show. So each entry keeps the level
that its host reported when it was booked: the host now holds at least that, plus this entry and
every later one. Taking the larger of that and the report never counts a server twice.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet.resources import Size

Level = NDArray[np.float64]  # vCPUs, memory and disk in use


@dataclasses.dataclass(frozen=True)
class Entry:
    server: str
    host: str
    size: Size
    level: Level
    group: str
    members: float  # of that group, as the host reported
    expires: float


class Ledger:
    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}  # oldest first
        self._floors: dict[str, Level] = {}
        self._by_host: dict[str, list[Entry]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, server: str) -> Entry | None:
        return self._entries.get(server)

    def book(self, entry: Entry) -> None:
        self.cancel(entry.server)
        self._entries[entry.server] = entry
        self._by_host.setdefault(entry.host, []).append(entry)
        self._raise_floor(entry)

    def _raise_floor(self, entry: Entry) -> None:
        self._floors[entry.host] = (
            np.maximum(self._floors.get(entry.host, 0), entry.level) + entry.size
        )

    def cancel(self, server: str) -> Entry | None:
        entry = self._entries.pop(server, None)
        if entry:
            del self._floors[entry.host]
            if others := [other for other in self._by_host.pop(entry.host) if other is not entry]:
                self._by_host[entry.host] = others
            for other in others:
                self._raise_floor(other)
        return entry

    def land(self, server: str) -> Entry | None:
        """Cancel an entry whose server now runs on its host, without lowering the floor.

        The host's other entries may have levels from before it showed, so they take it over.
        """
        if not (landed := self._entries.get(server)):
            return None
        entries = self._by_host[landed.host]
        is_earlier, level, members = True, landed.level + landed.size, landed.members + 1
        for place, other in enumerate(entries):
            if other is landed:
                is_earlier = False
                continue
            joins = other.group == landed.group
            if is_earlier:
                raised = other.level + landed.size, other.members + joins
            else:
                raised = np.maximum(other.level, level), max(other.members, members * joins)
            entries[place] = self._entries[other.server] = dataclasses.replace(
                other, level=raised[0], members=raised[1]
            )
        return self.cancel(server)

    def expire(self, now: float) -> Iterator[Entry]:
        while self._entries and (entry := next(iter(self._entries.values()))).expires <= now:
            self.cancel(entry.server)
            yield entry

    @property
    def floors(self) -> dict[str, Level]:
        """The least that each host with pending placements holds."""
        return self._floors

    def members(self, group: str) -> dict[str, float]:
        """The fewest members of a server group that each such host holds."""
        floors: dict[str, float] = {}
        for entry in self._entries.values():
            if entry.group == group:
                floors[entry.host] = max(floors.get(entry.host, 0), entry.members) + 1
        return floors
