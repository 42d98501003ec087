"""Moving servers off one host, until it has one more place for a flavor."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.free_slots import FreeSlots
from kdqn_daemon.fleet.server import Resident, Server
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.rebalancing import worth
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft
from kdqn_daemon.rebalancing.moves import Purpose

HOSTS_PRICED, HOSTS_TRIED = 16, 3

Narrow = Callable[[Draft, Resident, Mask], Mask]


class Estimate(NamedTuple):
    cost: float
    row: int
    residents: list[Resident]  # which would have to leave


class Clearing:
    """Pricing a host is quick, and trying it is not. So only the cheapest few are tried."""

    def __init__(self, draft: Draft, flavor: Server) -> None:
        self._draft, self._flavor, fleet = draft, flavor, draft.fleet
        self._wanted = {name: each for name, each in fit.wanted(fleet, flavor).items() if each}
        self._places = FreeSlots(fleet, [flavor], draft.planning.is_open)
        self._before = self._places.now(fleet)
        self._has_home: dict[Hashable, bool] = {}

    def estimates(self, hosts: Mask, most_moves: int) -> list[Estimate]:
        """Return the hosts that seem cheapest to clear, from the cheapest."""
        fleet, (counts,) = self._draft.fleet, self._before
        (rows,) = (hosts & (fit.free_slots(fleet, self._flavor, if_empty=True) > counts)).nonzero()
        lacking = self._lacking(self._draft)
        others = self._draft.pool | self._draft.receivers
        # What one host lacks must fit into what the others have beyond their whole places.
        if (np.maximum(1 - lacking, 0)[:, others].sum(axis=1) < 1 - fit.ROUNDING).any():
            return []
        nearest = rows[np.argsort(np.maximum(lacking[:, rows], 0).sum(axis=0), kind="stable")]
        found: list[Estimate] = []
        for row in nearest[: 4 * HOSTS_PRICED].tolist():
            residents = list(filter(self._can_leave, self._draft.movable(row)))
            if 0 < len(cover := self._cover(residents, lacking[:, row])) <= most_moves:
                found.append(Estimate(worth.cost(self._draft.fleet, cover), row, cover))
            if len(found) == HOSTS_PRICED:
                break
        return sorted(found, key=lambda each: each[:2])

    def trials(
        self, estimates: list[Estimate], most_moves: int, reason: str, narrow: Narrow | None = None
    ) -> Iterator[Draft]:
        """Yield drafts that each have one more place, and have taken none elsewhere."""
        for _, row, _ in estimates[:HOSTS_TRIED]:
            trial, why = self._draft.copy(), f"{reason} on {self._draft.name(row)}"
            for _ in range(most_moves):
                if not self._evict(trial, row, why, narrow):
                    break
                if (counts := self._places.now(trial.fleet))[0, row] > self._before[0, row]:
                    if counts.sum() > self._before.sum():
                        yield trial
                    break

    def _lacking(self, draft: Draft) -> Amounts:
        """Return, by class and host, what one more place lacks, in shares of the flavor."""
        free = [draft.fleet.usage.free(name) / amount for name, amount in self._wanted.items()]
        return self._before + 1 - np.array(free)

    def _cover(self, residents: list[Resident], lacking: Amounts) -> list[Resident]:
        """Choose servers that free what is lacking, each time the most for its cost."""
        if not residents:
            return []
        held = np.array(
            [[r.claim.get(n, 0) / a for n, a in self._wanted.items()] for r in residents]
        )
        costs = np.array([worth.cost(self._draft.fleet, [each]) for each in residents])
        if (lacking := np.maximum(lacking, 0)).max() <= fit.ROUNDING:
            # It is the cells that lack room, and any server that is in one may be in the way.
            merit = held.sum(axis=1) / costs * [bool(each.server.numa_nodes) for each in residents]
            return [residents[merit.argmax()]] if merit.any() else []
        if (held.sum(axis=0) < lacking - fit.ROUNDING).any():
            return []
        chosen = []
        while lacking.max() > fit.ROUNDING:
            best = (np.minimum(held, lacking).sum(axis=1) / costs).argmax()
            chosen.append(residents[best])
            lacking, held[best] = np.maximum(lacking - held[best], 0), 0
        return chosen

    def _homes(self, draft: Draft, resident: Resident) -> Mask:
        """Return the server's destinations at which it takes no place of the flavor."""
        mask = draft.destinations(resident)
        counts, (rows,) = self._places.now(draft.fleet), mask.nonzero()
        mask[rows] = self._places.taken(draft.fleet, counts, resident.server, rows)[0] < NEGLIGIBLE
        return mask

    def _can_leave(self, resident: Resident) -> bool:
        """This is only for estimates, so one server speaks for all of its kind."""
        if (kind := self._kind(resident)) not in self._has_home:
            self._has_home[kind] = bool(self._homes(self._draft, resident).any())
        return self._has_home[kind]

    def _kind(self, resident: Resident) -> Hashable:
        domain = self._draft.planning.domain[self._draft.fleet.row_of[resident.host]]
        server = resident.server
        return resident.size, server.kind, server.group, domain

    def _evict(self, trial: Draft, row: int, reason: str, narrow: Narrow | None) -> bool:
        residents, lacking = trial.movable(row), self._lacking(trial)[:, row]
        while cover := self._cover(residents, lacking):
            leaving = cover[0]
            if (mask := trial.cool(leaving, self._homes(trial, leaving))).any():
                mask = narrow(trial, leaving, mask) if narrow else mask
                trial.move(leaving, mask, Purpose.ROOM, reason)
                return True
            residents = [each for each in residents if self._kind(each) != self._kind(leaving)]
        return False
