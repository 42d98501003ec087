"""Live migration in a replay: the cloud's side of it, and the daemon's rebalancer."""

import abc
import bisect
import heapq
import itertools
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.demand import Demand
from kdqn_daemon.fleet.history import SAMPLE_SECONDS, SAMPLES, Samples
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.rebalancing import limits, load, moves, planner
from kdqn_daemon.rebalancing.limits import Limits
from kdqn_daemon.rebalancing.moves import Move, MoveState, Record
from kdqn_daemon.rebalancing.planning_input import PlanningInput, Strategy
from kdqn_daemon.simulation.cases import Floats, Indexes

MOVE_SECONDS, MOVE_SECONDS_PER_GIB, MOVES_AT_ONCE = 30, 1, 8
TURN_SECONDS = 60


class Measurement(NamedTuple):
    hosts: Floats  # busy cores, by row
    vms: Indexes  # those that run, by position in the trace
    busy: Floats  # cores, for each of those


class Mover(abc.ABC):
    """Decides on moves. Like a policy, it learns of each event only when it happens."""

    def __init__(self) -> None:
        self.surplus: Set[str] = frozenset()  # hosts that are left to empty
        self.needs_load = True

    @abc.abstractmethod
    def plan(self, past: list[Record], demand: Demand, now: float) -> list[Move]:
        """Called each turn at which no move is waiting or under way."""

    def measured(self, measurement: Measurement, now: float) -> None:  # noqa: B027
        """Called every tick, if needs_load."""


class Rebalancer(Mover):
    """The daemon's own planner. by_server is false for a cloud that measures only its hosts."""

    def __init__(
        self, lifecycle: Lifecycle, strategy: Strategy, allowed: Limits, *, by_server: bool = True
    ) -> None:
        super().__init__()
        self._lifecycle, self._strategy, self._limits = lifecycle, strategy, allowed
        self._by_server, fleet = by_server, lifecycle.fleet
        self._hosts = np.full((len(fleet.hosts), SAMPLES), np.nan)
        self._vms, self._servers = np.zeros(0, np.int64), np.zeros((0, SAMPLES))
        self._names: list[str] = []  # of those VMs
        self._measured_at: float | None = None
        self._rests_until = 0.0
        # Where every vCPU has a core, load decides nothing.
        self.needs_load = any(host.size.vcpus > host.cores for host in fleet.hosts)

    def measured(self, measurement: Measurement, now: float) -> None:
        # A host's own counters cannot show more than all of its cores.
        seen = np.minimum(measurement.hosts, self._lifecycle.fleet.cores)
        self._hosts, self._measured_at = np.column_stack([seen, self._hosts[:, :-1]]), now
        # VMs go by their order of arrival, so the new ones come last.
        stays = np.isin(self._vms, measurement.vms, assume_unique=True)
        self._names = list(itertools.compress(self._names, stays.tolist()))
        servers, kept = np.empty((len(measurement.vms), SAMPLES)), len(self._names)
        servers[:, 0], servers[kept:, 1:] = measurement.busy, np.nan
        servers[:kept, 1:] = self._servers[stays, :-1]
        self._names += map(str, measurement.vms[kept:].tolist())
        self._vms, self._servers = measurement.vms, servers

    def plan(self, past: list[Record], demand: Demand, now: float) -> list[Move]:
        if now < self._rests_until:
            return []
        planning = PlanningInput(
            self._lifecycle,
            self._strategy,
            now,
            demand.needs(now),
            self._samples(past),
            limits.restraints(past, self._limits, now),
            self._limits,
            surplus=self.surplus,
        )
        planned = planner.plan(planning, in_batches=True, explains=False).moves
        if not planned:  # nothing new is known before the next measurement
            self._rests_until = (now // SAMPLE_SECONDS + 1) * SAMPLE_SECONDS
        return planned

    def _samples(self, past: list[Record]) -> Samples | None:
        if self._measured_at is None:
            return None
        samples = Samples(
            self._hosts, load.ByServer(self._names, self._servers) if self._by_server else {}
        )
        return load.since_moves(samples, self._measured_at, self._lifecycle.fleet, past)


def rebalancer(lifecycle: Lifecycle, strategy: Strategy, moves_per_day: int) -> Rebalancer | None:
    """Return one with the daemon's usual limits, or None if there is no budget."""
    allowed = Limits(moves_per_day, MOVES_AT_ONCE)
    return Rebalancer(lifecycle, strategy, allowed) if moves_per_day else None


class Migrations:
    """Carries out a mover's plans. A server that is moving holds both of its hosts."""

    def __init__(self, fleet: Fleet, mover: Mover, demand: Demand, start: float) -> None:
        self.mover, self._fleet, self._demand = mover, fleet, demand
        self.records: list[Record] = []  # of the last limits.MEMORY_SECONDS
        self.keep_off: Set[str] = set()  # the hosts that are being emptied
        self._open: list[Record] = []
        self._due: list[tuple[float, int, Record]] = []
        self._turn, self._sent = start + 1, 0  # just after a tick, whose measurement it needs

    @property
    def next_event(self) -> float:
        return min(self._turn, self._due[0][0]) if self._due else self._turn

    @property
    def awaited(self) -> set[str]:
        """The hosts that moves are bound for."""
        return {each.move.destination for each in self._open if each.state in moves.OPEN}

    def finish(self, now: float) -> list[Move]:
        """Return the moves that end by now."""
        done = []
        while self._due and self._due[0][0] <= now:
            ended, _, record = heapq.heappop(self._due)
            move, runs = record.move, record.move.server in self._fleet.servers
            record.state, record.ended = MoveState.DONE if runs else MoveState.SKIPPED, ended
            if runs:
                self._fleet.move(move.server, self._fleet.row_of[move.destination])
                done.append(move)
        return done

    def start(self, now: float) -> list[Move]:
        """Return the moves that begin now."""
        self._open = [each for each in self._open if each.state in moves.OPEN]
        if now >= self._turn:
            self._turn += TURN_SECONDS
            if not self._open:
                oldest = now - limits.MEMORY_SECONDS
                del self.records[: bisect.bisect(self.records, oldest, key=lambda r: r.planned)]
                planned = self.mover.plan(self.records, self._demand, now)
                self._open = [Record(move, now) for move in planned]
                self.records += self._open
        begun = [r.move for r in moves.startable(self._open, MOVES_AT_ONCE) if self._send(r, now)]
        self.keep_off = moves.being_emptied(self._open)
        return begun

    def _send(self, record: Record, now: float) -> bool:
        fleet, move = self._fleet, record.move
        resident, row = fleet.servers.get(move.server), fleet.row_of[move.destination]
        is_there = resident and resident.host == move.source
        if is_there and move.destination in fleet.asleep:  # it is woken, since it is awaited
            return False
        if not (resident and is_there and fit.hosts(fleet, resident.server)[row]):
            record.state, record.ended = MoveState.SKIPPED, now
            return False
        record.state, record.sent = MoveState.SENT, now
        lasting = resident.lasting or 0
        fleet.book(resident.server, row, now, lasting, reported={}, builds=0, expires=np.inf)
        self._sent += 1
        ends = now + (MOVE_SECONDS + MOVE_SECONDS_PER_GIB * move.memory_mb / 1024)
        heapq.heappush(self._due, (ends, self._sent, record))
        return True
