"""A plan in the making: some moves, and a copy of the fleet on which they have happened."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import fit, resources, usage
from kdqn_daemon.fleet.server import Resident, Server
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.placement import tiers
from kdqn_daemon.rebalancing import worth
from kdqn_daemon.rebalancing.moves import Move, Purpose
from kdqn_daemon.rebalancing.planning_input import PlanningInput, Strategy

NEGLIGIBLE = 1e-6
APART = "anti-affinity"

Checks = Iterator[tuple[str, Mask | bool]]  # what may keep a server off a host, and those that pass


def _in_words(check: str) -> str:
    if check == fit.NUMA or check.isupper():
        return f"short of {resources.noun(check)}"
    return f"ruled out by its {check}" + " group" * check.endswith("affinity")


def policy(server: Server) -> str:
    """Moves heed a soft group as they do a binding one."""
    return server.soft_policy or server.policy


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
        self.may_wake: Mask = planning.is_asleep & is_ordered
        self.may_receive: Mask = ~planning.fleet.among(planning.restraints.set_aside)
        self.toll = 0.0  # GiB that each move costs besides, when the day's moves run short
        self._left: dict[str, tuple[str, ...]] = {}  # the hosts that each server has left

    def copy(self) -> Self:
        """Only a copy may be changed."""
        twin = copy.copy(self)
        twin.fleet, twin.busy = self.fleet.copy(), self.busy.copy()
        twin.moves, twin.may_receive = self.moves.copy(), self.may_receive.copy()
        twin._left = self._left.copy()
        return twin

    def within(self, strategy: Strategy) -> Self:
        """Return a view of the hosts on which that strategy places servers."""
        twin = copy.copy(self)
        twin.strategy = strategy
        twin.pool = self.planning.pools[strategy] & ~self.planning.fleet.among(self.fleet.asleep)
        twin.may_wake = np.zeros_like(twin.pool)
        return twin

    def waking(self) -> Self:
        """Return a view in which the pool's sleeping hosts take servers too."""
        twin = copy.copy(self)
        twin.may_wake = self.planning.pools[self.strategy] & self.planning.is_wakeable
        return twin

    @property
    def vcpus(self) -> Amounts:
        return usage.sizes(self.fleet.usage.used)[0]

    @property
    def receivers(self) -> Mask:
        return (self.pool | self.may_wake) & self.may_receive

    def name(self, row: int) -> str:
        return self.fleet.hosts[row].name

    def hindrance(self, server: str) -> str | None:
        """Say why a server must stay where it is."""
        resident, restraints = self.fleet.servers[server], self.planning.restraints
        if (why := self.planning.hindrance(resident)) or self.is_ordered:
            return why
        if server in self._left:
            return "this plan moves it already"
        if resident.host in restraints.failing:
            return "a move off its host has failed"
        return restraints.resting.get(server)

    def perhaps_hindered(self) -> Iterable[Resident]:
        """Return all the servers that have a hindrance or a strategy, and quickly few others."""
        fleet, limits, restraints = self.fleet, self.planning.limits, self.planning.restraints
        if limits.excluded_projects or limits.excluded_flavors:
            return fleet.servers.values()
        rows = np.flatnonzero(self.planning.is_opted_out | fleet.among(restraints.failing))
        return itertools.chain(
            [
                e
                for e in fleet.particular.values()
                if (s := e.server).held or s.opt_out or s.strategy
            ],
            filter(None, map(fleet.servers.get, [*self._left, *restraints.resting])),
            *map(fleet.servers_on, rows.tolist()),
        )

    def movable(self, row: int) -> list[Resident]:
        return [each for each in self.fleet.servers_on(row) if not self.hindrance(each.server.uuid)]

    def cost(self, residents: Sequence[Resident]) -> float:
        return worth.cost(self.fleet, residents) + self.toll * len(residents)

    def load_of(self, resident: Resident) -> Amounts:
        measured_on = self.planning.fleet.servers.get(resident.server.uuid, resident).host
        return self.planning.load.of(resident, self.fleet.row_of[measured_on])

    def overload(self) -> Amounts:
        return self.planning.load.overload(self.busy, self.vcpus, np.arange(len(self.busy)))

    def _rules(self, resident: Resident) -> Checks:
        planning, fleet, server = self.planning, self.fleet, resident.server
        source, version = fleet.row_of[resident.host], planning.hypervisor_version
        yield "disabled, down or opted out", self.pool | planning.is_asleep
        yield "in another zone or migration domain", planning.domain == planning.domain[source]
        yield "running an older hypervisor", version >= version[source]
        bound = server._replace(policy=server.soft_policy) if server.soft_policy else server
        for name, passes in fit.rules(fleet.all_awake() if fleet.asleep else fleet, bound):
            yield _in_words(name), passes
        if not self.is_ordered:
            yield "without some feature of its CPU", planning.has_cpu_of(source)

    def _room(self, resident: Resident) -> Checks:
        planning, fleet, server = self.planning, self.fleet, resident.server
        for name, passes in fit.has_room(fleet, server):
            yield _in_words(name), passes
        yield "at its max_instances_per_host", fleet.counts < planning.max_servers
        yield "short of real memory or disk", planning.backing.allows(fleet, resident)
        may_strand = fleet.usage.devices and not any(map(resources.is_device, server.resources))
        if may_strand and not self.is_ordered:
            for concern in tiers.of_replay(fleet, server, np.arange(len(fleet.hosts)), None):
                yield "kept for its devices", concern.levels == 0

    def _checks(self, resident: Resident) -> Checks:
        return itertools.chain(self._rules(resident), self._room(resident))

    def _passing(self, resident: Resident, checks: Checks) -> Mask:
        mask, restraints, server = self.receivers, self.planning.restraints, resident.server.uuid
        for _, passes in checks:
            mask &= passes
        barred = {resident.host, *restraints.refused.get(server, ())}
        if not self.is_ordered:
            barred.update(restraints.left.get(server, ()), self._left.get(server, ()))
        mask[self.fleet.rows_of([host for host in barred if host in self.fleet.row_of])] = False
        return mask

    def destinations(self, resident: Resident) -> Mask:
        """Return the hosts that the server fits, and that no rule of ours keeps it from."""
        return self._passing(resident, self._checks(resident))

    def permitted(self, resident: Resident) -> Mask:
        """Return the hosts that could be destinations, once other servers have left them."""
        rules = (each for each in self._rules(resident) if each[0] != _in_words(APART))
        return self._passing(resident, rules)

    def with_room(self, resident: Resident) -> Mask:
        """Return the hosts that have room for the server now, whatever the rules say."""
        return self._passing(resident, self._room(resident))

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
        """A server is listed once for each of its moves."""
        return [self.fleet.servers[move.server] for move in self.moves[len(earlier.moves) :]]

    def move(self, resident: Resident, mask: Mask, purpose: Purpose, reason: str) -> int:
        """Move a server to the host of mask that placement prefers, and return that host."""
        fleet, server, load = self.fleet, resident.server, self.load_of(resident)
        source = fleet.row_of[resident.host]
        fleet.remove(server.uuid)
        for better in (self.planning.has_cpu_of(source), self.pool):
            mask = mask & better if (mask & better).any() else mask
        (rows,) = mask.nonzero()
        rows = tiers.best(tiers.of_replay(fleet, server, rows, None), rows)
        row = int(rows[0])
        if len(rows) > 1:
            row = int(rows[self.planning.preferences(fleet, server, rows, self.strategy).argmax()])
        if not self.pool[row]:
            fleet.wake(row)
            self.pool = self.pool | self.only(row)
        fleet.place(server, row, resident.started, resident.lasting)
        self.busy[source] -= load
        self.busy[row] += load
        self._left[server.uuid] = (*self._left.get(server.uuid, ()), resident.host)
        way = server.uuid, resident.host, fleet.hosts[row].uuid, resident.size.memory_mb
        self.moves.append(Move(*way, purpose, reason, server.name, server.project))
        self.may_receive[source] &= purpose != Purpose.DRAIN
        return row

    def only(self, row: int) -> Mask:
        return np.arange(len(self.fleet.hosts)) == row

    def repeating(self, planned: Iterable[Move]) -> Self:
        """Return a copy with those of the moves whose servers are there, and still fit."""
        twin, rows = self.copy(), self.fleet.row_of
        for move in planned:
            resident, row = twin.fleet.servers.get(move.server), rows.get(move.destination)
            if not resident or resident.host != move.source or row is None:
                continue
            if fit.hosts(twin.fleet.all_awake(), resident.server)[row]:
                twin.move(resident, twin.only(row), move.purpose, move.reason)
        return twin

    def as_start(self) -> Self:
        """Return a view in which the moves so far are the past."""
        twin = copy.copy(self)
        twin.moves, twin._left = [], {}
        return twin
