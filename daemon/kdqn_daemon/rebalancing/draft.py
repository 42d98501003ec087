"""A plan in the making: some moves, and a copy of the fleet on which they have happened."""

import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import fit, resources, usage
from kdqn_daemon.fleet.facts import Resident
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.rebalancing import moves
from kdqn_daemon.rebalancing.moves import Move
from kdqn_daemon.rebalancing.situation import Situation, Strategy

NEGLIGIBLE = 1e-6


def _in_words(check: str) -> str:
    if check == fit.CELLS or check.isupper():
        return f"short of {resources.noun(check)}"
    return f"ruled out by its {check}" + " group" * check.endswith("affinity")


class Draft:
    """Try a step on a copy, and keep the copy if the step was worth it.

    An ordered draft is one that an operator asked for by name. It waits out no cooldown, and
    wakes a host if no other will do.
    """

    def __init__(self, situation: Situation, *, is_ordered: bool = False) -> None:
        self.situation, self.is_ordered = situation, is_ordered
        self.fleet, self.busy = situation.fleet, situation.load.hosts
        self.moves: list[Move] = []
        self.strategy: Strategy = situation.strategy
        self.pool: Mask = situation.is_open  # the hosts between which servers may move
        self.may_receive: Mask = ~situation.among(situation.restraints.set_aside)
        self._moved: frozenset[str] = frozenset()

    def copy(self) -> Self:
        """Only a copy may be changed."""
        twin = copy.copy(self)
        twin.fleet, twin.busy = self.fleet.copy(), self.busy.copy()
        twin.moves, twin.may_receive = self.moves.copy(), self.may_receive.copy()
        return twin

    def within(self, strategy: Strategy, pool: Mask) -> Self:
        twin = copy.copy(self)
        twin.strategy, twin.pool = strategy, pool
        return twin

    @property
    def vcpus(self) -> Amounts:
        return usage.sizes(self.fleet.usage.used)[0]

    @property
    def receivers(self) -> Mask:
        hosts = self.pool | self.situation.is_asleep if self.is_ordered else self.pool
        return hosts & self.may_receive

    def name(self, row: int) -> str:
        return self.fleet.hosts[row].name

    def hindrance(self, server: str) -> str | None:
        """Say why a server must stay where it is."""
        if server in self._moved:
            return "this plan moves it already"
        restraints = self.situation.restraints
        if (why := self.situation.held.get(server)) or self.is_ordered:
            return why
        if self.fleet.servers[server].host in restraints.failing:
            return "a move off its host has failed"
        return restraints.resting.get(server)

    def movable(self, row: int) -> list[Resident]:
        return [each for each in self.fleet.servers_on(row) if not self.hindrance(each.server.uuid)]

    def load_of(self, resident: Resident) -> Amounts:
        return self.situation.load.of(resident, self.fleet.row_of[resident.host])

    def overload(self) -> Amounts:
        return self.situation.load.overload(self.busy, self.vcpus, np.arange(len(self.busy)))

    def destinations(self, resident: Resident) -> Mask:
        """Return the hosts that the server fits, and that no rule of ours keeps it from."""
        server, restraints = resident.server, self.situation.restraints
        mask = fit.hosts(self.fleet.all_awake(), server) & self.receivers
        domain = self.situation.domain
        mask &= domain == domain[self.fleet.row_of[resident.host]]
        barred = {resident.host, *restraints.refused.get(server.uuid, ())}
        if not self.is_ordered:
            barred.update(restraints.left.get(server.uuid, ()))
        mask[self.fleet.rows_of([host for host in barred if host in self.fleet.row_of])] = False
        return mask

    def causes(self, resident: Resident) -> NDArray[np.str_]:
        """Say, for each host that is no destination, what first keeps the server off it."""
        domain = self.situation.domain
        bars = {
            "disabled, down or opted out": ~(self.pool | self.situation.is_asleep),
            "in another zone or migration domain": domain
            != domain[self.fleet.row_of[resident.host]],
            **{
                _in_words(name): ~passes
                for name, passes in fit.checks(self.fleet.all_awake(), resident.server)
            },
        }
        return np.select(list(bars.values()), list(bars), "set aside after a failure, or emptied")

    def cool(self, resident: Resident, mask: Mask, margin: float = 1) -> Mask:
        """Keep the hosts that the server would not overload, even were they margin times busier."""
        load, vcpus = self.situation.load, self.vcpus + resident.size.vcpus
        if not load.is_measured:  # then no host gets more crowded than the one that it leaves
            crowding = self.vcpus / self.fleet.cores
            return mask & (
                vcpus <= self.fleet.cores * max(crowding[self.fleet.row_of[resident.host]], 1)
            )
        kept = mask & ~load.is_closed
        (rows,) = (kept & load.shares_cores(vcpus)).nonzero()
        busy = (self.busy[rows] + self.load_of(resident)) * margin
        kept[rows] = load.overload(busy, vcpus[rows], rows) < NEGLIGIBLE
        return kept

    def moved_since(self, earlier: "Draft") -> list[Resident]:
        return [self.fleet.servers[move.server] for move in self.moves[len(earlier.moves) :]]

    def move(self, resident: Resident, mask: Mask, purpose: str, reason: str) -> float:
        """Move a server to the host of mask that placement prefers.

        Returns how much better placement likes that host than the one that the server leaves.
        """
        fleet, server, load = self.fleet, resident.server, self.load_of(resident)
        source = fleet.row_of[resident.host]
        fleet.remove(server.uuid)
        awake = mask & self.pool
        rows = np.append((awake if awake.any() else mask).nonzero()[0], source)
        scores = self.situation.preferences(fleet, server, rows, self.strategy)
        row = int(rows[scores[:-1].argmax()])
        if not self.pool[row]:
            fleet.wake(row)
            self.pool = self.pool | (np.arange(len(mask)) == row)
        fleet.place(server, row, resident.started, resident.lasting)
        self.busy[source] -= load
        self.busy[row] += load
        self._moved |= {server.uuid}
        destination, memory_mb = fleet.hosts[row].uuid, resident.size.memory_mb
        self.moves.append(Move(server.uuid, resident.host, destination, memory_mb, purpose, reason))
        self.may_receive[source] &= purpose not in (moves.CONSOLIDATE, moves.DRAIN)
        return float(scores[:-1].max() - scores[-1])


class Step(NamedTuple):
    """Moves that only make sense together."""

    draft: Draft  # with those moves added
    worth: float  # core-hours gained for each GiB copied
