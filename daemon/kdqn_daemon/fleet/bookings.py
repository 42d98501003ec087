"""Placements that Nova's reports may not show yet.

Nova rebuilds its view of hosts from the database for each request, so a burst of boots all see
the same hosts free. Nor does it say when a placement starts to show. So each booking keeps the
level that its host reported when it was made: the host now holds at least that, plus this booking
and every later one. Taking the larger of that and the report never counts a server twice.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

from kdqn_daemon.fleet.server import Resident

Levels = Mapping[str, float]  # by resource class, and for a server group by members(group)


def members(group: str) -> str:
    return f"members of {group}"


class Booking(NamedTuple):
    resident: Resident
    reported: Levels  # only of what this booking adds to
    other_builds: float  # under way on its host when it was made, and not booked by us
    expires: float

    def adds(self, name: str) -> float:
        return self.resident.claim.get(name, 1)  # or else one member of its group


class Bookings:
    def __init__(self) -> None:
        self._by_server: dict[str, Booking] = {}  # oldest first
        self._by_host: dict[str, tuple[str, ...]] = {}
        self.floors: dict[str, Levels] = {}  # by host: the least that it holds
        self.builds: dict[str, float] = {}  # by host: the fewest that it has under way

    def __len__(self) -> int:
        return len(self._by_server)

    def __iter__(self) -> Iterator[Booking]:
        return iter(self._by_server.values())

    def copy(self) -> Self:
        twin = type(self)()
        vars(twin).update({name: table.copy() for name, table in vars(self).items()})
        return twin

    def get(self, server: str) -> Booking | None:
        return self._by_server.get(server)

    def on(self, host: str) -> tuple[str, ...]:
        return self._by_host.get(host, ())

    def add(self, booking: Booking) -> None:
        server, host = booking.resident.server.uuid, booking.resident.host
        earlier = self.on(host)
        self._by_server[server], self._by_host[host] = booking, (*earlier, server)
        floor = self.floors[host] = dict(self.floors.get(host, {}))
        for name, level in booking.reported.items():
            floor[name] = max(floor.get(name, 0), level) + booking.adds(name)
        self.builds[host] = max(self.builds.get(host, 0), booking.other_builds + len(earlier)) + 1

    def remove(self, server: str, *, has_landed: bool) -> None:
        """If the server now runs on its host, the floor stays where it is.

        The host's other bookings may have levels from before it showed, so they take it over.
        """
        gone = self._by_server.pop(server)
        host, is_earlier = gone.resident.host, True
        del self.floors[host], self.builds[host]
        for other in self._by_host.pop(host):
            if other == server:
                is_earlier = False
                continue
            booking = self._by_server[other]
            self.add(_taking_over(booking, gone, is_earlier) if has_landed else booking)


def _taking_over(booking: Booking, landed: Booking, is_earlier: bool) -> Booking:
    levels = dict(booking.reported)
    for name in levels.keys() & landed.reported.keys():
        base = levels[name] if is_earlier else landed.reported[name]
        levels[name] = max(levels[name], base + landed.adds(name))
    return booking._replace(reported=levels)
