"""Keeps the fleet's hosts up to date, from Placement and from what Nova says in each request."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Resources
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows
from kdqn_daemon.placement.candidates import Candidates, Columns
from nova_kdqn import protocol
from nova_kdqn.protocol import CAPACITY, FREE, PCI_DEVICE, SRIOV_NET_VF, USED

MAX_CLASSES = 1024
Place = tuple[str, ...]  # a zone, and then the names of aggregates
_BASIC = len(resources.BASIC)


class _Report:
    """A request's figures by class and candidate. resources.BASIC comes first."""

    def __init__(self, request: protocol.Request, columns: Columns, pools: Sequence[str]) -> None:
        # A column that is left out is 0, but only a request for NUMA nodes speaks of nodes.
        named = [name.removeprefix(CAPACITY) for name in columns if name.startswith(CAPACITY)]
        self.classes = list(dict.fromkeys([*resources.BASIC, *named]))
        none = np.zeros(len(request.hosts))
        names = [kind + name for kind in (CAPACITY, USED) for name in self.classes]
        figures = np.array([columns.get(name, none) for name in names])
        self.capacity, self.used = figures[: len(self.classes)], figures[len(self.classes) :]
        self.free = {
            name: columns.get(FREE + name, none)
            for name in (PCI_DEVICE, SRIOV_NET_VF)
            if name in pools or FREE + name in columns
        }
        self.cores, self.instances = columns.get("cores", none), columns.get("instances", none)
        self.location = columns.get("location", none).astype(np.intp)
        self.places: list[Place] = [
            (place["zone"], *sorted(request.aggregates[n]["name"] for n in place["aggregates"]))
            for place in request.locations
        ] or [("",)]


class KnownHosts:
    """They are those that the worker lists from Placement, and any others that Nova offers.

    Placement's word holds for what it knows, since a ratio may have been set there. NUMA nodes and
    PCI pools are known only to Nova.
    """

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._listed: dict[str, Host] = {}
        self.huge_pages_mb: dict[str, float] = {}  # by name; the worker stores it, for moves
        self._replace([])

    def set_hosts(self, hosts: Sequence[Host]) -> None:
        listed = {host.uuid: host for host in hosts}
        if listed != self._listed or len(listed) != len(self._fleet.hosts):
            newly_listed, self._listed = list(listed.keys() - self._listed.keys()), listed
            self._replace([_amended(host, self._capacity_of(host.uuid)) for host in hosts])
            # Until now, what these hosts reserve has passed for servers.
            self._fleet.usage.forget_reports(self._fleet.rows_of(newly_listed))

    def update(self, request: protocol.Request, columns: Columns) -> Candidates:
        """Raises ProtocolError."""
        fleet = self._fleet
        report = _Report(request, columns, fleet.usage.devices)
        if len({*fleet.usage.classes, *report.classes, *request.resources}) > MAX_CLASSES:
            raise protocol.ProtocolError(f"more than {MAX_CLASSES} resource classes")
        try:
            rows = fleet.rows_of(request.hosts)
            changed = self._has_changed(rows, report)
        except KeyError:
            changed = np.ones(len(request.hosts), bool)
        if np.count_nonzero(changed):
            self._learn(request, np.flatnonzero(changed), report)
            rows = fleet.rows_of(request.hosts)

        if protocol.HUGE_PAGES in columns and len(self.huge_pages_mb) <= protocol.MAX_HOSTS:
            self.huge_pages_mb |= zip(
                request.names, columns[protocol.HUGE_PAGES].tolist(), strict=True
            )
        basic = report.used[:_BASIC]
        np.maximum(basic - self._reserved.take(rows, axis=1), 0, out=basic)
        # Without Placement, what a host reserves is unknown. On an empty one, it is all there is.
        if np.count_nonzero(report.instances) < len(rows):
            basic *= self._is_listed[rows] | (report.instances > 0)
        used = {name: report.used[number] for number, name in enumerate(report.classes)}
        used |= {name: fleet.usage.total(name)[rows] - free for name, free in report.free.items()}
        fleet.report(rows, used, report.instances)
        return Candidates(rows, columns, used)

    def _capacity_of(self, host: str) -> Resources:
        row = self._fleet.row_of.get(host)
        return {} if row is None else self._fleet.hosts[row].capacity

    def _replace(self, hosts: Sequence[Host]) -> None:
        self._fleet.set_hosts(hosts)
        hosts = self._fleet.hosts
        self._is_listed: Mask = np.array([host.uuid in self._listed for host in hosts], bool)
        self._reserved: Amounts = np.array(
            [[host.reserved.get(name, 0) for host in hosts] for name in resources.BASIC], np.float64
        )
        self._places: dict[Place, int] = {}
        places = [(host.zone, *host.aggregates) for host in hosts]
        self._place_of = np.array([self._places.setdefault(p, len(self._places)) for p in places])

    def _has_changed(self, rows: Rows, report: _Report) -> Mask:
        usage = self._fleet.usage
        numbers = np.array([self._places.get(place, -1) for place in report.places])
        changed = self._place_of[rows] != numbers[report.location]
        resized = usage.capacity[:_BASIC].take(rows, axis=1) != report.capacity[:_BASIC]
        if np.count_nonzero(changed) or np.count_nonzero(resized):
            changed = (changed | resized.any(axis=0)) & ~self._is_listed[rows]
        for number, name in enumerate(report.classes[_BASIC:], _BASIC):
            if resources.is_novas(name):
                changed |= usage.total(name)[rows] != report.capacity[number]
        for name, free in report.free.items():
            changed |= usage.total(name)[rows] < free
        return changed

    def _learn(self, request: protocol.Request, changed: Rows, report: _Report) -> None:
        hosts = {host.uuid: host for host in self._fleet.hosts}
        if len(hosts) > protocol.MAX_HOSTS:  # forget the unlisted ones that are not offered now
            kept = {*self._listed, *request.hosts}
            hosts = {uuid: host for uuid, host in hosts.items() if uuid in kept}
        for number in changed.tolist():
            uuid = request.hosts[number]
            capacity = dict(self._capacity_of(uuid))
            capacity |= zip(report.classes, report.capacity[:, number].tolist(), strict=True)
            # Nova says only how many devices are free, so a host has the most that were ever free.
            for name, free in report.free.items():
                capacity[name] = max(capacity.get(name, 0), float(free[number]))
            capacity = {name: amount for name, amount in capacity.items() if amount}
            if uuid in self._listed:
                hosts[uuid] = _amended(self._listed[uuid], capacity)
            else:
                name, cores = request.names[number], float(report.cores[number])
                zone, *names = report.places[report.location[number]]
                hosts[uuid] = Host(uuid, name, cores, capacity, zone=zone, aggregates=names)
        self._replace(list(hosts.values()))


def _amended(listed: Host, reported: Resources) -> Host:
    novas = {name: amount for name, amount in reported.items() if resources.is_novas(name)}
    return dataclasses.replace(listed, capacity={**listed.capacity, **novas})
