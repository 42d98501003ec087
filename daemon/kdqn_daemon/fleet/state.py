"""The state of a cloud. fleet/fit.py says what fits on it."""

import copy
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Self

import numpy as np

from kdqn_daemon.fleet import bookings, fit, resources, usage
from kdqn_daemon.fleet.bookings import Booking, Bookings
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.load import Load
from kdqn_daemon.fleet.masks import Masks
from kdqn_daemon.fleet.memo import Memo
from kdqn_daemon.fleet.residence import Residence
from kdqn_daemon.fleet.roster import Roster
from kdqn_daemon.fleet.server import Resident, Server
from kdqn_daemon.fleet.tally import Tally
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows, Usage

BOOKED = "booked"  # a server that is moving is on its source too


class Fleet:
    """Hosts are named by their row in self.hosts. Changes are facts, so none checks the fit."""

    def __init__(self, hosts: Sequence[Host] = ()) -> None:
        self.hosts: tuple[Host, ...] = ()
        self.row_of: Mapping[str, int] = {}
        self.servers: dict[str, Resident] = {}
        self.roster, self.bookings = Roster(), Bookings()
        self.particular: dict[str, Resident] = {}  # the servers that have a say in their moves
        self.asleep: Set[str] = frozenset()
        self.disabled: Set[str] = frozenset()  # or down: they keep their servers, and take no more
        self.usage, self.residence, self.load = Usage(), Residence(), Load()
        self.group_members, self.huge_pages = Tally(), Tally()
        self._servers_on = Tally()  # by host, and then by server
        self.counts = np.zeros(0, int)  # of the servers on each host
        self.set_hosts(hosts)

    def copy(self) -> Self:
        """Return a fleet that can be changed without touching this one."""
        twin = copy.copy(self)
        for name, part in vars(self).items():
            if hasattr(part, "copy"):
                setattr(twin, name, part.copy())
        return twin

    def set_hosts(self, hosts: Sequence[Host]) -> None:
        """Replace the inventory, keeping what is known of the hosts that remain."""
        by_uuid = {host.uuid: host for host in hosts}
        for host in self.row_of.keys() - by_uuid.keys():
            for server in self.bookings.on(host):
                self.cancel(server)
            for resident in self.servers_on(self.row_of[host]):
                self.remove(resident.server.uuid)
            self.asleep, self.disabled = self.asleep - {host}, self.disabled - {host}
        remaining = [host for host in by_uuid if host in self.row_of]
        old_rows = self.rows_of(remaining)
        self.hosts = tuple(by_uuid.values())
        self.masks, self.memo = Masks(self.hosts), Memo()
        self.row_of = self.masks.row_of
        self.cores = np.array([host.cores for host in self.hosts], np.float64)
        disks = (self.having("disk", name) for name in self.masks.names("disk"))
        self.sharing_disks = tuple(map(np.flatnonzero, disks))
        self.max_unit = {
            name: np.array([host.max_unit.get(name, np.inf) for host in self.hosts])
            for name in {name for host in self.hosts for name in host.max_unit}
        }
        new_rows = self.rows_of(remaining)
        self.usage.set_hosts(self.hosts, old_rows, new_rows)
        self.roster.renumber(old_rows, new_rows)
        self.residence.set_hosts(len(by_uuid), old_rows, new_rows)
        self.load.set_hosts(len(by_uuid), old_rows, new_rows)
        self.counts = np.array([len(self._servers_on.of(host)) for host in by_uuid], int)

    def rows_of(self, hosts: Sequence[str]) -> Rows:
        """Raises KeyError for an unknown UUID."""
        return np.fromiter(map(self.row_of.__getitem__, hosts), np.intp, len(hosts))

    def having(self, kind: str, name: str) -> Mask:
        """Return which hosts have a "zone", an "aggregate" or a "trait". It is read-only."""
        return self.masks.having(kind, name)

    def among(self, hosts: Set[str]) -> Mask:
        return self.masks.among(hosts)

    @property
    def takes_servers(self) -> Mask:
        """The hosts that are neither asleep nor disabled."""
        return ~(self.among(self.asleep) | self.among(self.disabled))

    @property
    def zones(self) -> list[str]:
        return self.masks.names("zone")

    def by_row(self, values: Mapping[str, float]) -> Amounts:
        """Return figures that go by a host's UUID as an array, with 0 for the other hosts."""
        array = np.zeros(len(self.hosts))
        array[self.rows_of(list(values))] = list(values.values())
        return array

    def servers_on(self, row: int) -> list[Resident]:
        return [self.servers[server] for server in self._servers_on.of(self.hosts[row].uuid)]

    @property
    def in_use(self) -> Mask:
        return usage.is_in_use(usage.sizes(self.usage.used)[0])

    def place(
        self,
        server: Server,
        row: int,
        started: float,
        lasting: float | None = None,
        *,
        may_be_reported: bool = False,
    ) -> None:
        """Put a server on a host. That ends its booking, and its time elsewhere.

        may_be_reported is for news from the cloud, which the host's last report may have shown.
        """
        self.remove(server.uuid)
        resident = self._resident(server, row, started, lasting)
        if booking := self.bookings.get(server.uuid):
            booked = booking.resident
            has_landed = booked.host == resident.host
            self._unbook(booking, has_landed)
            may_be_reported |= has_landed
            if has_landed and booked.size == resident.size:
                # The booking is what Placement claimed, which a flavor alone does not tell.
                resident = resident._replace(claim=booked.claim)
        self.servers[server.uuid] = resident
        self._servers_on.add(resident.host, server.uuid, 1)
        self.counts[row] += 1
        self.roster.add(server.uuid, row, resident)
        if server.held or server.opt_out or server.strategy or server.group:
            self.particular[server.uuid] = resident
        self._count(resident, 1, used=0 if may_be_reported else 1)

    def remove(self, server: str) -> None:
        if resident := self.servers.pop(server, None):
            self._servers_on.add(resident.host, server, -1)
            self.counts[self.row_of[resident.host]] -= 1
            self.roster.remove(server)
            self.particular.pop(server, None)
            self._count(resident, -1, used=-1)

    def move(self, server: str, row: int) -> None:
        """Raises KeyError for an unknown server."""
        resident = self.servers[server]
        self.place(resident.server, row, resident.started, resident.lasting)

    def age(self, now: float) -> None:
        self.residence.age(self.roster, now)

    def sleep(self, row: int) -> None:
        """Raises ValueError unless the host is empty."""
        if self.in_use[row]:
            raise ValueError(f"{self.hosts[row].name} is not empty")
        self.asleep = self.asleep | {self.hosts[row].uuid}

    def wake(self, row: int) -> None:
        self.asleep = self.asleep - {self.hosts[row].uuid}

    def all_awake(self) -> Self:
        """Return a view in which no host sleeps. It must not be changed."""
        view = copy.copy(self)
        view.asleep = frozenset()
        return view

    def report(
        self, rows: Rows, used: Mapping[str, Amounts], instances: Amounts | None = None
    ) -> None:
        """Take Nova's word for what hosts hold, which may include servers unknown to us."""
        self.usage.report(rows, used)
        if instances is not None and self.servers:
            self.usage.raise_to_allocated(rows[instances == self.counts[rows]])

    def book(
        self,
        server: Server,
        row: int,
        now: float,
        lasting: float,
        *,
        reported: bookings.Levels,
        builds: float,
        expires: float,
    ) -> None:
        """Count a server against a host until it is placed. reported and builds are Nova's."""
        self.cancel(server.uuid)
        resident = self._resident(server, row, now, lasting)
        names = [*resident.claim, bookings.members(server.group)]
        levels = {name: reported[name] for name in names if name in reported}
        other_builds = max(builds - len(self.bookings.on(resident.host)), 0)
        self.bookings.add(Booking(resident, levels, other_builds, expires))
        self.roster.add((server.uuid, BOOKED), row, resident, is_booked=True)
        self._count(resident, 1, used=1)
        self._set_floor(resident)

    def cancel(self, server: str) -> None:
        if booking := self.bookings.get(server):
            self._unbook(booking, has_landed=False)

    def expire(self, now: float) -> Iterator[Booking]:
        """Cancel the bookings whose time is up."""
        while (booking := next(iter(self.bookings), None)) and booking.expires <= now:
            self._unbook(booking, has_landed=False)
            yield booking

    def _unbook(self, booking: Booking, has_landed: bool) -> None:
        self.bookings.remove(booking.resident.server.uuid, has_landed=has_landed)
        self.roster.remove((booking.resident.server.uuid, BOOKED))
        self._count(booking.resident, -1, used=0 if has_landed else -1)
        self._set_floor(booking.resident)

    def _set_floor(self, changed: Resident) -> None:
        floors, row = self.bookings.floors.get(changed.host, {}), self.row_of[changed.host]
        for name in changed.claim:
            number = self.usage.number(name)
            self.usage.floor[number, row] = floors.get(name, 0)

    def _resident(
        self, server: Server, row: int, started: float, lasting: float | None
    ) -> Resident:
        claim = fit.claim(self, server, row)
        size = resources.size(claim)
        return Resident(server, self.hosts[row].uuid, claim, size, started, lasting)

    def _count(self, resident: Resident, sign: int, used: int) -> None:
        server, row = resident.server, self.row_of[resident.host]
        self.usage.change(row, resident.claim, sign, used)
        self.residence.count(row, resident, sign)
        if server.huge_pages:
            self.huge_pages.add(resources.MEMORY_MB, resident.host, sign * resident.size.memory_mb)
        if server.group:
            self.group_members.add(server.group, resident.host, sign)
