"""Orders hosts in waves, so that each is empty once and each server moves about once.

A server goes to a host that is done, so each wave leaves the next more room. Only a zone's first
wave has no such host, and parks its servers on hosts that come later.
"""

import collections
import dataclasses
import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import evacuation, usage
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.rebalancing import drain, room, worth
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import Move, Purpose
from kdqn_daemon.rebalancing.planning_input import PlanningInput

FIRST_PARKED = 0.03  # of a zone's servers, in its first wave. More would mean fewer waves.
LATER_PARKED = 0.1  # of a host's servers, where that lets it join a wave
MOVE_SECONDS, MOVE_SECONDS_PER_GIB = 30, 1  # as on a network of 10 Gbit/s
MISSES = 6  # hosts of a zone that a wave tries in vain
ROOMY_HOSTS = 4  # a zone with so many hosts' room free keeps enough of it to lose one


@dataclasses.dataclass(frozen=True)
class WaveLimits:
    hosts_at_once: int = 1
    per_aggregate: Mapping[str, int] = dataclasses.field(default_factory=dict)  # by pattern


class Wave(NamedTuple):
    rows: list[int]  # the hosts that are out together
    moves: list[Move]  # which empty them


def aggregates(hosts: Sequence[Host], pattern: str) -> list[str]:
    names = {name for host in hosts for name in host.aggregates}
    return sorted(name for name in names if fnmatch.fnmatchcase(name, pattern))


def seconds(fleet: Fleet, moves: Sequence[Move], at_once: int) -> float:
    """Estimate how long some moves take. One leaves a host at a time."""
    by_source: dict[str, float] = collections.defaultdict(float)
    for move in moves:
        gib = worth.cost(fleet, [fleet.servers[move.server]]) - worth.OVERHEAD_GIB
        by_source[move.source] += MOVE_SECONDS + MOVE_SECONDS_PER_GIB * gib
    return max(sum(by_source.values()) / at_once, *by_source.values(), 0)


class Waves:
    """pending has the hosts that are still to be serviced, and begun those that no longer are."""

    def __init__(
        self, planning: PlanningInput, pending: Mask, begun: Mask, limits: WaveLimits
    ) -> None:
        self.draft, self.pending = Draft(planning, is_ordered=True).copy(), pending.copy()
        self._planning, self._begun, self._limits = planning, begun.copy(), limits
        self._capacity = usage.sizes(planning.fleet.usage.capacity)[:2]
        self._aggregates = [
            (planning.fleet.having("aggregate", name), most)
            for pattern, most in limits.per_aggregate.items()
            for name in aggregates(planning.fleet.hosts, pattern)
        ]

    def __iter__(self) -> Iterator[Wave]:
        while (wave := self.next()).rows:
            yield wave
            self.pending[wave.rows], self._begun[wave.rows] = False, True
            self.draft.may_receive[wave.rows] = True

    def next(self, out: Sequence[int] = (), but: Mask | bool = False) -> Wave:
        """Add the next wave's moves to the draft. out has the hosts that are out already."""
        order = [row for row in self._order() if not np.broadcast_to(but, len(self.pending))[row]]
        before, domain, is_roomy = self.draft, self._planning.domain, self._is_roomy()
        spares, most = np.zeros(len(domain), bool), np.full(len(is_roomy), np.inf)
        while True:
            self.draft = before.copy()
            self.draft.may_receive &= ~spares
            counts = np.bincount(domain[rows := self._fill(order, out, most)], minlength=len(most))
            during = self.draft.fleet.copy()
            during.disabled |= {during.hosts[row].uuid for row in rows}
            exposed = [
                zone
                for zone in np.flatnonzero(is_roomy & (counts > 1))
                if evacuation.takes_room(before.fleet, during, domain == zone)
            ]
            if not exposed:
                self.draft.may_receive |= spares
                return Wave(rows, self.draft.moves[len(before.moves) :])
            for zone in exposed:  # keep an empty host free, or else take fewer hosts
                empty = (
                    before.pool
                    & before.may_receive
                    & ~(self.pending | before.fleet.in_use | spares)
                )
                if (empty := empty & (domain == zone)).any():
                    spares[(self._capacity.prod(axis=0) * empty).argmax()] = True
                else:
                    most[zone] = counts[zone] // 2

    def _fill(self, order: Sequence[int], out: Sequence[int], most_hosts: Amounts) -> list[int]:
        rows, domain = list[int](), self._planning.domain
        parking = FIRST_PARKED * np.bincount(domain, self.draft.fleet.counts * self.pending)
        parking *= np.bincount(domain, self._begun) == 0
        taken = np.zeros(len(parking))
        for is_stalled in (False, True):  # a zone that would stand still parks all that it must
            misses = np.zeros(len(parking))
            for row in order:
                zone = domain[row]
                is_full = taken[zone] >= (1 if is_stalled else most_hosts[zone])
                if is_full or misses[zone] >= MISSES or not self._has_place([*out, *rows, row]):
                    continue
                most = max(parking[zone], LATER_PARKED * self.draft.fleet.counts[row])
                if not is_stalled and self._parks_more(row, most):
                    continue
                trial, parked = self._emptied(row, np.inf if is_stalled else most)
                if trial:
                    self.draft, parking[zone] = trial, parking[zone] - parked
                    rows.append(row)
                taken[zone], misses[zone] = taken[zone] + bool(trial), misses[zone] + (not trial)
        return rows

    def empty(self, rows: Sequence[int]) -> list[Move]:
        """Add the moves off hosts chosen earlier. One that cannot be emptied gets none."""
        first = len(self.draft.moves)
        self.draft.may_receive[list(rows)] = False
        for row in rows:
            self.draft = self._emptied(row, np.inf)[0] or self.draft
        return self.draft.moves[first:]

    def why_held(self, row: int) -> dict[str, str]:
        """Return the servers that keep a host from being emptied, with why."""
        if self.draft.fleet.hosts[row].is_down:
            return {"": "it is down"}
        residents = self.draft.fleet.servers_on(row)
        held = {e.server.uuid: why for e in residents if (why := self._planning.hindrance(e))}
        return held or drain.plan(self._planning, row).stuck or {"": "its zone has too little room"}

    def _used(self, draft: Draft) -> Amounts:
        return usage.sizes(draft.fleet.usage.used)[:2]

    def _order(self) -> list[int]:
        """The roomiest come first, since they give the most for what they take. Zones keep step."""
        fleet, domain = self.draft.fleet, self._planning.domain
        fullness = (self._used(self.draft) / self._capacity).max(axis=0)
        rows = [
            row
            for row in np.argsort(fullness, kind="stable").tolist()
            if self.pending[row]
            and not fleet.hosts[row].is_down
            and not any(map(self._planning.hindrance, fleet.servers_on(row)))
        ]
        seen, left = np.zeros(domain.max(initial=0) + 1), np.bincount(domain[rows])
        turns = []
        for row in rows:
            turns.append(seen[domain[row]] / left[domain[row]])
            seen[domain[row]] += 1
        return [rows[number] for number in np.argsort(turns, kind="stable")]

    def _has_place(self, rows: list[int]) -> bool:
        fits = all(
            members[rows].sum() <= most for members, most in self._aggregates if members[rows[-1]]
        )
        return fits and len(rows) <= self._limits.hosts_at_once

    def _is_roomy(self) -> Mask:
        free = (self._capacity - self._used(self.draft)) * self.draft.pool
        domain, found = self._planning.domain, []
        for zone in range(domain.max(initial=0) + 1):
            largest = self._capacity[:, domain == zone].max(axis=1)
            found.append((free[:, domain == zone].sum(axis=1) >= ROOMY_HOSTS * largest).all())
        return np.array(found)

    def _parks_more(self, row: int, most: float) -> bool:
        """It is a quick bound, by the totals alone."""
        draft, domain = self.draft, self._planning.domain
        done, used = draft.receivers & ~self.pending & (domain == domain[row]), self._used(draft)
        lacking = used[:, row] - (self._capacity - used) @ done
        sizes = np.reshape([each.size[:2] for each in draft.fleet.servers_on(row)], (-1, 2))
        return bool((lacking > -np.sort(-sizes, axis=0)[: int(most)].sum(axis=0)).any())

    def _emptied(self, row: int, most_parked: float) -> tuple[Draft | None, int]:
        """Also return how many servers are parked. Those are the largest, so that they are few."""
        residents = sorted(
            self.draft.fleet.servers_on(row), key=lambda e: e.size[1::-1], reverse=True
        )
        trial, parked, reason = (
            self.draft.copy(),
            0,
            f"empties {self.draft.name(row)} for maintenance",
        )
        trial.may_receive[row] = False
        if any(map(self._planning.hindrance, residents)):
            return None, 0
        for number, resident in enumerate(residents):
            resident, mask = _destinations(trial, resident)
            if (
                not mask.any()
                and most_parked == np.inf
                and (roomier := room.clear_for(trial, resident))
            ):
                trial = roomier
                resident, mask = _destinations(trial, resident)
            used = self._used(trial)
            rest = np.sum([each.size[:2] for each in residents[number:]], axis=0)
            done = (
                ~self.pending
                & trial.receivers
                & (self._planning.domain == self._planning.domain[row])
            )
            must_park = (rest > (self._capacity - used) @ done).any() and (
                mask & self.pending
            ).any()
            if must_park or not (mask & done).any():
                parked += 1
                if not mask.any() or parked > most_parked:
                    return None, 0
                mask &= self.pending
            else:
                mask &= done
            left = 1 - (used + np.array(resident.size[:2])[:, None]) / self._capacity
            merit = left.sum(axis=0) + 2 * ~trial.pool
            trial.move(
                resident,
                np.arange(len(mask)) == np.where(mask, merit, np.inf).argmin(),
                Purpose.DRAIN,
                reason,
            )
        return trial, parked


def _destinations(draft: Draft, resident: Resident) -> tuple[Resident, Mask]:
    """A soft group, and then the limit on load, yield if they leave no host."""
    if not (mask := draft.destinations(resident)).any() and resident.server.soft_policy:
        return _destinations(
            draft, resident._replace(server=resident.server._replace(soft_policy=""))
        )
    cool = draft.cool(resident, mask)
    return resident, cool if cool.any() else mask
