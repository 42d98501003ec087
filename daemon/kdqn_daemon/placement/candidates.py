"""Brings the fleet up to date with what Nova reports of the candidates in each request."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows
from nova_kdqn import protocol

Columns = Mapping[str, Amounts]  # a value for each candidate

MAX_CLASSES = 1024


class Candidates(NamedTuple):
    rows: Rows
    columns: Columns  # as the protocol names them
    used: Columns  # by resource class, without what each host reserves


def read_columns(request: protocol.Request, packed: bytes) -> dict[str, Amounts]:
    """Raises ProtocolError."""
    table = np.frombuffer(packed, "<f4").reshape(len(request.columns), -1).astype(np.float64)
    is_unsound = ~(np.abs(table) < 1e12).all(axis=1)
    if any(
        request.columns[number] != "busy" for number in np.flatnonzero(is_unsound)
    ):  # NaN: unknown
        raise protocol.ProtocolError("a host report is not a finite number")
    columns = dict(zip(request.columns, np.maximum(table, 0, out=table), strict=True))
    if "location" in columns and columns["location"].max() >= len(request.locations):
        raise protocol.ProtocolError("a host's location is not among the locations")
    return columns


def _by_class(columns: Columns, prefix: str) -> dict[str, Amounts]:
    return {name[len(prefix) :]: columns[name] for name in columns if name.startswith(prefix)}


class KnownHosts:
    """Hosts are those that the worker lists from Placement, and any others that Nova offers.

    Placement's word holds for what it knows, since a ratio may have been set there. NUMA cells and
    PCI pools are known only to Nova.
    """

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._listed: dict[str, HostFacts] = {}
        self._places: dict[tuple[str, ...], int] = {}  # numbers for a zone with its aggregates
        self._replace([])

    def set_hosts(self, hosts: Sequence[HostFacts]) -> None:
        listed = {host.uuid: host for host in hosts}
        if listed != self._listed or len(listed) != len(self._fleet.hosts):
            newly_listed, self._listed = list(listed.keys() - self._listed.keys()), listed
            self._replace([self._amended(host, self._known_capacity(host.uuid)) for host in hosts])
            # Until now, what these hosts reserve has passed for servers.
            self._fleet.usage.forget_reports(self._fleet.rows_of(newly_listed))

    def _known_capacity(self, host: str) -> resources.Resources:
        row = self._fleet.row_of.get(host)
        return {} if row is None else self._fleet.hosts[row].capacity

    @staticmethod
    def _amended(listed: HostFacts, reported: resources.Resources) -> HostFacts:
        novas = {name: amount for name, amount in reported.items() if resources.is_novas(name)}
        return dataclasses.replace(listed, capacity={**listed.capacity, **novas})

    def _replace(self, hosts: Sequence[HostFacts]) -> None:
        self._fleet.set_hosts(hosts)
        hosts = self._fleet.hosts
        self._is_listed = np.array([host.uuid in self._listed for host in hosts], bool)
        self._reserved = {
            name: np.array([host.reserved.get(name, 0) for host in hosts], np.float64)
            for name in resources.BASIC
        }
        self._places = {}
        places = [(host.zone, *host.aggregates) for host in hosts]
        self._place_of = np.array([self._places.setdefault(p, len(self._places)) for p in places])

    def update(self, request: protocol.Request, columns: Columns) -> Candidates:
        """Raises ProtocolError."""
        fleet, free = self._fleet, _by_class(columns, protocol.FREE)
        capacity = _by_class(columns, protocol.CAPACITY)
        reported = _by_class(columns, protocol.USED)
        if (
            len({*fleet.usage.classes, *capacity, *reported, *free, *request.resources})
            > MAX_CLASSES
        ):
            raise protocol.ProtocolError(f"more than {MAX_CLASSES} resource classes")
        try:
            rows = fleet.rows_of(request.hosts)
            is_news = self._has_changed(request, rows, columns, capacity, free)
        except KeyError:
            is_news = np.ones(len(request.hosts), bool)
        if is_news.any():
            self._learn_hosts(request, np.flatnonzero(is_news), columns, capacity, free)
            rows = fleet.rows_of(request.hosts)

        instances = columns.get("instances", np.zeros(len(rows)))
        # Without Placement, what a host reserves is unknown. On an empty one, it is all there is.
        is_counted = self._is_listed[rows] | (instances > 0)
        used = {name: fleet.usage.total(name)[rows] - count for name, count in free.items()}
        for name, amounts in reported.items():
            if name in self._reserved:
                amounts = np.maximum(amounts - self._reserved[name][rows], 0) * is_counted
            used[name] = amounts
        fleet.report(rows, used, instances)
        return Candidates(rows, columns, used)

    def _has_changed(
        self,
        request: protocol.Request,
        rows: Rows,
        columns: Columns,
        capacity: Columns,
        free: Columns,
    ) -> Mask:
        total, is_unlisted = self._fleet.usage.total, ~self._is_listed[rows]
        changed = np.zeros(len(rows), bool)
        for name, count in free.items():
            changed |= total(name)[rows] < count
        for name, amounts in capacity.items():
            differs = total(name)[rows] != amounts
            changed |= differs if resources.is_novas(name) else differs & is_unlisted
        if "location" in columns and is_unlisted.any():
            numbers = np.array([self._places.get(place, -1) for place in _places_of(request)])
            moved = self._place_of[rows] != numbers[columns["location"].astype(int)]
            changed |= moved & is_unlisted
        return changed

    def _learn_hosts(
        self,
        request: protocol.Request,
        changed: Rows,
        columns: Columns,
        capacity: Columns,
        free: Columns,
    ) -> None:
        hosts = {host.uuid: host for host in self._fleet.hosts}
        if len(hosts) > protocol.MAX_HOSTS:  # forget the unlisted ones that are not offered now
            kept = {*self._listed, *request.hosts}
            hosts = {uuid: host for uuid, host in hosts.items() if uuid in kept}
        places = _places_of(request)
        for place in changed.tolist():
            uuid = request.hosts[place]
            amounts = dict(self._known_capacity(uuid))
            amounts |= {name: float(column[place]) for name, column in capacity.items()}
            # Nova says only how many devices are free, so a host has the most that were ever free.
            for name, column in free.items():
                amounts[name] = max(amounts.get(name, 0), float(column[place]))
            amounts = {name: amount for name, amount in amounts.items() if amount}
            if uuid in self._listed:
                hosts[uuid] = self._amended(self._listed[uuid], amounts)
                continue
            cores = float(columns["cores"][place]) if "cores" in columns else 0
            zone, *names = (
                places[int(columns["location"][place])] if "location" in columns else [""]
            )
            name = request.names[place]
            hosts[uuid] = HostFacts(uuid, name, cores, amounts, zone=zone, aggregates=names)
        self._replace(list(hosts.values()))


def _places_of(request: protocol.Request) -> list[tuple[str, ...]]:
    return [
        (place["zone"], *sorted(request.aggregates[n]["name"] for n in place["aggregates"]))
        for place in request.locations
    ]
