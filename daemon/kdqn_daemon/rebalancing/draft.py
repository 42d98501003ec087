"""A plan in the making: some moves, and a copy of the fleet on which they have happened."""

import copy
import functools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import fit, resources, usage
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.placement import tiers
from kdqn_daemon.rebalancing.moves import Move, Purpose
from kdqn_daemon.rebalancing.planning_input import PlanningInput, Strategy

NEGLIGIBLE = 1e-6


@functools.lru_cache(64)
def _in_words(check: str) -> str:
    if check == fit.CELLS or check.isupper():
        return f"short of {resources.noun(check)}"
    return f"ruled out by its {check}" + " group" * check.endswith("affinity")


class Draft:
    """Try a step on a copy, and keep the copy if the step was worth it.

    An ordered draft is one that an operator asked for by name. It waits out no cooldown, and
    wakes a host if no other will do.
    """

    def __init__(self, planning: PlanningInput, *, is_ordered: bool = False) -> None:
        self.planning, self.is_ordered = planning, is_ordered
        self.fleet, self.busy = planning.fleet, planning.load.hosts
        self.moves: list[Move] = []
        self.strategy: Strategy = planning.strategy
        self.pool: Mask = planning.is_open  # the hosts between which servers may move
        self.may_receive: Mask = ~planning.among(planning.restraints.set_aside)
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
        hosts = self.pool | self.planning.is_asleep if self.is_ordered else self.pool
        return hosts & self.may_receive

    def name(self, row: int) -> str:
        return self.fleet.hosts[row].name

    def hindrance(self, server: str) -> str | None:
        """Say why a server must stay where it is."""
        if server in self._moved:
            return "this plan moves it already"
        resident, restraints = self.fleet.servers[server], self.planning.restraints
        if (why := self.planning.hindrance(resident)) or self.is_ordered:
            return why
        if resident.host in restraints.failing:
            return "a move off its host has failed"
        return restraints.resting.get(server)

    def movable(self, row: int) -> list[Resident]:
        return [each for each in self.fleet.servers_on(row) if not self.hindrance(each.server.uuid)]

    def load_of(self, resident: Resident) -> Amounts:
        return self.planning.load.of(resident, self.fleet.row_of[resident.host])

    def overload(self) -> Amounts:
        return self.planning.load.overload(self.busy, self.vcpus, np.arange(len(self.busy)))

    def _checks(self, resident: Resident) -> Iterator[tuple[str, Mask | bool]]:
        """Yield what may keep a server off a host, with the hosts that pass."""
        planning, fleet, server = self.planning, self.fleet, resident.server
        source, version = fleet.row_of[resident.host], planning.hypervisor_version
        yield "disabled, down or opted out", self.pool | planning.is_asleep
        yield "in another zone or migration domain", planning.domain == planning.domain[source]
        yield "running an older hypervisor", version >= version[source]
        bound = server._replace(policy=server.soft_policy) if server.soft_policy else server
        for name, passes in fit.checks(fleet.all_awake() if fleet.asleep else fleet, bound):
            yield _in_words(name), passes
        yield "at its max_instances_per_host", fleet.counts < planning.max_servers
        yield "short of real memory or disk", planning.backing.allows(fleet, resident)
        if not self.is_ordered:
            yield "without some feature of its CPU", planning.has_cpu_of(source)
            if fleet.usage.devices and not any(map(resources.is_device, server.resources)):
                rows = np.arange(len(fleet.hosts))
                for concern in tiers.of_replay(fleet, server, rows, None):
                    yield "kept for its devices", concern.levels == 0

    def destinations(self, resident: Resident) -> Mask:
        """Return the hosts that the server fits, and that no rule of ours keeps it from."""
        mask, restraints = self.receivers, self.planning.restraints
        for _, passes in self._checks(resident):
            mask &= passes
        barred = {resident.host, *restraints.refused.get(resident.server.uuid, ())}
        if not self.is_ordered:
            barred.update(restraints.left.get(resident.server.uuid, ()))
        mask[self.fleet.rows_of([host for host in barred if host in self.fleet.row_of])] = False
        return mask

    def causes(self, resident: Resident) -> NDArray[np.str_]:
        """Say, for each host that is no destination, what first keeps the server off it."""
        words, passes = zip(*self._checks(resident), strict=True)
        fails = [~np.broadcast_to(each, len(self.fleet.hosts)) for each in passes]
        return np.select(fails, words, "set aside after a failure, or emptied")

    def cool(self, resident: Resident, mask: Mask, margin: float = 1) -> Mask:
        """Keep the hosts that the server would not overload, even were they margin times busier."""
        load, vcpus = self.planning.load, self.vcpus + resident.size.vcpus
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

    def move(self, resident: Resident, mask: Mask, purpose: Purpose, reason: str) -> float:
        """Move a server to the host of mask that placement prefers.

        Returns how much better placement likes that host than the one that the server leaves.
        """
        fleet, server, load = self.fleet, resident.server, self.load_of(resident)
        source = fleet.row_of[resident.host]
        fleet.remove(server.uuid)
        for better in (self.planning.has_cpu_of(source), self.pool):
            mask = mask & better if (mask & better).any() else mask
        (rows,) = mask.nonzero()
        if (levels := tiers.assign(tiers.of_replay(fleet, server, rows, None))) is not None:
            rows = rows[levels == levels.min()]
        rows = np.append(rows, source)
        scores = (
            np.zeros(2)
            if len(rows) == 2 and purpose == Purpose.DRAIN
            else self.planning.preferences(fleet, server, rows, self.strategy)
        )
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
        self.may_receive[source] &= purpose not in (Purpose.CONSOLIDATE, Purpose.DRAIN)
        return float(scores[:-1].max() - scores[-1])


class Step(NamedTuple):
    """Moves that only make sense together."""

    draft: Draft  # with those moves added
    worth: float  # core-hours gained for each GiB copied
