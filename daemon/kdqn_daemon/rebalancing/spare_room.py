"""Whether a step takes away the room to evacuate a host. Sleeping hosts count as room."""

import functools
from collections.abc import Hashable

import numpy as np

from kdqn_daemon.fleet import fit, usage
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.usage import Mask, Rows
from kdqn_daemon.rebalancing.draft import APART, Draft


class SpareRoom:
    """It serves a draft, and those that follow from it."""

    def __init__(self, start: Draft) -> None:
        self._start = start

    def lost(self, before: Draft, after: Draft) -> int | None:
        """Return a host that could be evacuated before, and no longer can."""
        planning, rows = after.planning, after.fleet.row_of
        touched = [rows[move.destination] for move in after.moves[len(before.moves) :]]
        for domain in np.unique(planning.domain[touched]):
            hosts = (planning.is_open | planning.is_asleep) & (planning.domain == domain)
            was, now = (_Evacuations(each, hosts, self) for each in (before, after))
            for row in now.doubtful():
                if was.succeeds(row) and not now.succeeds(row):
                    return row
        return None

    @functools.cached_property
    def _servers(self) -> tuple[dict[str, int], Rows, Rows, Rows, list[Server]]:
        fleet, shapes = self._start.fleet, dict[Hashable, tuple[int, Server]]()
        servers = [each.server for each in fleet.servers.values()]
        kinds = [shapes.setdefault(each.kind, (len(shapes), each))[0] for each in servers]
        members = [len(fleet.group_members.of(each.group)) for each in servers]
        hosts = fleet.rows_of([each.host for each in fleet.servers.values()])
        numbers = {name: number for number, name in enumerate(fleet.servers)}
        return numbers, hosts, np.array(kinds), np.array(members), [e for _, e in shapes.values()]

    def scarce(self, draft: Draft, hosts: Mask) -> Rows:
        """Return the hosts of the servers whose last destination their neighbours could take."""
        numbers, rows, kinds, members, shapes = self._servers
        fleet, rows = draft.fleet.all_awake(), rows.copy()
        for move in draft.moves:
            rows[numbers[move.server]] = fleet.row_of[move.destination]
        choices = np.zeros(len(shapes))
        for kind in np.unique(kinds[hosts[rows]]):
            choices[kind] = np.count_nonzero(fit.hosts(fleet, shapes[kind].shape) & hosts)
        return np.unique(rows[hosts[rows] & (choices[kinds] <= fleet.counts[rows] + members)])


class _Evacuations:
    """Of each host by itself, to the others of some hosts."""

    def __init__(self, draft: Draft, hosts: Mask, spare: SpareRoom) -> None:
        self._draft, self._fleet, self._hosts = draft, draft.fleet.all_awake(), hosts
        self._spare, self._fitting = spare, dict[Hashable, Mask]()
        tables = draft.fleet.usage
        self._free = np.maximum(tables.capacity - tables.used, 0)[:, hosts]
        self._unit = np.maximum(tables.capacity[:, hosts].max(axis=1), 1)

    def doubtful(self) -> list[int]:
        """One empty host that is large enough settles it."""
        fleet = self._fleet
        doubted = self._hosts & fleet.in_use
        for free in np.unique(self._free[:, ~fleet.in_use[self._hosts]], axis=1).T:
            doubted &= (fleet.usage.used > free[:, None]).any(axis=0)
        if not doubted.any():
            return []
        rows = self._spare.scarce(self._draft, self._hosts)
        return rows[doubted[rows]].tolist()

    def succeeds(self, row: int) -> bool:
        """The largest servers go first, each to the fullest host that it fits."""
        fleet, free = self._fleet, self._free.copy()
        others = np.flatnonzero(self._hosts) != row
        if (usage.sizes(fleet.usage.used)[:, row] > usage.sizes(free) @ others).any():
            return False
        taken: dict[str, Mask] = {}  # by the members of each group
        for resident in sorted(fleet.servers_on(row), key=lambda each: each.size, reverse=True):
            server, allowed = resident.server, others
            if server.policy == APART:
                members = fleet.by_row(fleet.group_members.of(server.group))[self._hosts]
                allowed = others & ~taken.setdefault(server.group, members > 0)
                if not allowed.any():  # no room would help
                    continue
            if server.kind not in self._fitting:
                self._fitting[server.kind] = fit.hosts(fleet, server.shape)[self._hosts]
            size = np.array(
                [resident.claim.get(n, 0) * ("@" not in n) for n in fleet.usage.classes]
            )
            mask = self._fitting[server.kind] & allowed & (free >= size[:, None]).all(axis=0)
            if not mask.any():
                return False
            best = np.where(mask, (1 / self._unit) @ free, np.inf).argmin()
            free[:, best] -= size
            if server.policy == APART:
                taken[server.group][best] = True
        return True
