"""The one search that every purpose uses: first the end state, then a legal order of moves to it.

The end state is worked out on arrays, and only proposes. Each move is checked and made on the
Draft, where placement chooses among the hosts that keep the end state within reach.
"""

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows
from kdqn_daemon.rebalancing.draft import APART, Draft, policy
from kdqn_daemon.rebalancing.layout import TINY, Layout
from kdqn_daemon.rebalancing.moves import Purpose

QUICK, THOROUGH = 3, 100  # patience
MOST_PARKINGS = 2  # of one server

Narrow = Callable[[Draft, Resident, Mask], Mask]


class Target(NamedTuple):
    """What the end state must be. Tables go by class and host, as those of Usage do."""

    purpose: Purpose
    reasons: Mapping[int, str]  # for moves off these hosts. Any other move only makes way.
    hosts: Mask  # on which a server that moves may end
    leaving: Sequence[Resident] = ()
    kept_free: Amounts | float = 0  # a host that has less free keeps what it has
    shed: Amounts | float = 0  # what a host must get rid of
    margin: float = 1  # a destination must bear this many times its load
    most_cost: float = math.inf
    patience: int = QUICK
    narrow: Narrow | None = None  # chooses among destinations, before placement does


def rearrange(draft: Draft, target: Target, budget: float = math.inf) -> Draft | None:
    """Return a copy that meets the target, or None if no way was found within the budget."""
    return Search(draft, target).run(budget)


class Search:
    """cost and moves are those of the end state, before any parking; with none, cost is inf."""

    def __init__(self, draft: Draft, target: Target) -> None:
        self._start, self._draft, self._target = draft, draft, target
        used, capacity = draft.fleet.usage.used, draft.fleet.usage.capacity
        limit = np.maximum(capacity - target.kept_free, used)
        self._limit = np.where(np.greater(target.shed, 0), used - target.shed, limit)
        self._leaving = {each.server.uuid: each.host for each in target.leaving}
        self._parkings: collections.Counter[str] = collections.Counter()
        self._is_solved = self._solve()
        self.cost = self._layout.cost[self._layout.away].sum() if self._is_solved else math.inf
        self.moves = len(self._layout.away) * self._is_solved

    def run(self, budget: float) -> Draft | None:
        """Where the Draft refuses what the arrays allowed, it searches again from there."""
        most = len(self._start.moves) + budget
        while self._is_solved and len(self._draft.moves) + len(self._layout.away) <= most:
            draft = self._draft = self._draft.copy()
            made = len(draft.moves)
            if self._follow():
                return draft if len(draft.moves) <= most else None
            is_lost = len(draft.moves) - len(self._start.moves) > 3 * len(draft.fleet.servers)
            self._is_solved = len(draft.moves) > made and not is_lost and self._solve()
        return None

    def _solve(self) -> bool:
        draft, target = self._draft, self._target
        hosts, servers = target.hosts & draft.receivers, draft.fleet.servers
        leaving = [
            servers[name]
            for name in {**self._leaving, **self._parkings}
            if servers[name].host == self._leaving.get(name)
            or not hosts[draft.fleet.row_of[servers[name].host]]
        ]
        self._layout = Layout(draft, self._limit, hosts, self._can_move, self._reach)
        return self._layout.solve(leaving, target.patience, target.most_cost)

    def _can_move(self, resident: Resident) -> bool:
        name = resident.server.uuid
        return name in self._parkings or not self._draft.hindrance(name)

    def _reach(self, resident: Resident) -> Mask:
        """A host that is full may take the server later. One that has room must take it now."""
        draft, is_full = self._draft, np.zeros(len(self._draft.pool), bool)
        for name, passes in fit.has_room(draft.fleet, resident.server):
            if name != fit.NUMA:
                is_full |= ~passes
        now = draft.with_room(resident)
        if not self._is_drained(resident):
            now = draft.cool(resident, now, self._target.margin)
            is_full &= ~draft.planning.load.is_closed
        return draft.permitted(resident) & (now | is_full)

    def _is_drained(self, resident: Resident) -> bool:
        """Such a server leaves even if it overloads its new host."""
        return self._target.purpose == Purpose.DRAIN and resident.server.uuid in self._leaving

    def _follow(self) -> bool:
        """Servers that are in another's way go first, so that the rest take no room too soon."""
        layout, tables = self._layout, self._draft.fleet.usage
        self._where = layout.home[: len(layout.residents)].copy()
        waiting = layout.largest_first(layout.away)
        while len(waiting := waiting[self._where[waiting] != layout.at[waiting]]):
            free = layout.scaled(tables.capacity - tables.used)
            lacking = np.maximum(layout.size[:, waiting] - free[:, layout.at[waiting]] - TINY, 0)
            is_ready = lacking.sum(axis=0) == 0
            is_ready[is_ready] = [not self._meets_member(each) for each in waiting[is_ready]]
            in_way = np.isin(self._where[waiting], layout.at[waiting])
            if (is_ready & in_way).any() or not in_way.any():
                turn = waiting[is_ready & (in_way | ~in_way.any())]
            elif self._park(waiting[in_way], lacking[:, in_way], free):
                continue
            else:
                turn = waiting[is_ready][:1]  # which leaves a place to park in
            if not sum(map(self._settle, turn.tolist())):
                return False
        return True

    def _resident(self, server: int) -> Resident:
        return self._draft.fleet.servers[self._layout.residents[server].server.uuid]

    def _meets_member(self, server: int) -> bool:
        fleet, asked = self._draft.fleet, self._layout.residents[server].server
        host = fleet.hosts[self._layout.at[server]].uuid
        return policy(asked) == APART and host in fleet.group_members.of(asked.group)

    def _open_to(self, resident: Resident, hosts: Mask) -> Mask:
        mask = self._draft.destinations(resident) & hosts
        cool = self._draft.cool(resident, mask, self._target.margin)
        return mask if self._is_drained(resident) and not cool.any() else cool

    def _settle(self, server: int) -> bool:
        layout, target, resident = self._layout, self._target, self._resident(server)
        ends, row = layout.alternatives(server), int(self._where[server])
        if not ends[row]:
            if not (mask := self._open_to(resident, ends)).any():
                return False
            mask = target.narrow(self._draft, resident, mask) if target.narrow else mask
            row = self._draft.move(resident, mask, *self._why(resident))
        layout.assign(server, row)
        self._where[server] = row
        return True

    def _why(self, resident: Resident) -> tuple[Purpose, str]:
        start, target = self._start, self._target
        source = start.fleet.row_of[start.fleet.servers[resident.server.uuid].host]
        if source in target.reasons:
            return target.purpose, target.reasons[source]
        return Purpose.ROOM, f"makes way on {start.name(source)} for another server of this plan"

    def _park(self, servers: Rows, lacking: Amounts, free: Amounts) -> bool:
        """These all wait for each other. Move aside the one that most cheaply lets another go."""
        layout = self._layout
        size, least = layout.size[:, servers], np.full(free.shape, np.inf)
        nearest_last = np.argsort(-lacking.sum(axis=0), kind="stable")
        least[:, layout.at[servers[nearest_last]]] = lacking[:, nearest_last] + TINY
        wanted = least[:, self._where[servers]]
        merit = np.minimum(size, wanted).sum(axis=0) / wanted.sum(axis=0) / layout.cost[servers]
        is_awaited = np.isin(np.arange(free.shape[1]), layout.at[servers])
        for server in servers[
            np.argsort(-merit, kind="stable")[: np.count_nonzero(merit)]
        ].tolist():
            hosts = (free >= layout.size[:, [server]] - TINY).all(axis=0)
            hosts &= self._draft.pool | layout.hosts
            resident = self._resident(server)
            if self._parkings[resident.server.uuid] >= MOST_PARKINGS or not hosts.any():
                continue
            if (mask := self._open_to(resident, hosts)).any():
                mask = mask & ~is_awaited if (mask & ~is_awaited).any() else mask
                purpose, reason = self._why(resident)
                reason += ", by way of a third host"
                self._where[server] = self._draft.move(resident, mask, purpose, reason)
                self._parkings[resident.server.uuid] += 1
                return True
        return False
