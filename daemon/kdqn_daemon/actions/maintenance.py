"""What an operator asks of maintenance. The leader's RoundRunner does the work."""

import dataclasses
import time
from typing import Annotated

import numpy as np
import pydantic
from pydantic import Field

from kdqn_daemon.actions import audit
from kdqn_daemon.actions.caller import Caller, Name, Names
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.rebalancing import moves, waves
from kdqn_daemon.rebalancing.rounds import Member, Round, RoundState, Stage
from kdqn_daemon.rebalancing.waves import WaveLimits, Waves
from kdqn_daemon.store import moves as stored_moves
from kdqn_daemon.store import rounds
from kdqn_daemon.words import utc

Count = Annotated[int, Field(ge=1, le=100_000)]


@pydantic.with_config(extra="forbid")
@dataclasses.dataclass(frozen=True)
class Scope:
    """Give one of hosts, all, zone and aggregate."""

    hosts: Names = ()
    all: bool = False
    zone: Name = ""
    aggregate: Name = ""
    hosts_at_once: Count = 1
    # Hosts at once of each aggregate that matches a pattern.
    at_most: Annotated[dict[Name, Count], Field(max_length=100)] | None = None
    ignore_opt_outs: bool = False

    @property
    def limits(self) -> WaveLimits:
        return WaveLimits(self.hosts_at_once, self.at_most or {})

    def check(self) -> None:
        if sum(map(bool, (self.hosts, self.all, self.zone, self.aggregate))) != 1:
            raise KdqnError("Name some hosts, or else give one of --all, --zone and --aggregate")

    def of(self, history: History) -> list[Host]:
        """Raises KdqnError for a name or a pattern that matches nothing."""
        named = {history.row_named(name) for name in self.hosts}
        found = [
            host
            for row, host in enumerate(history.hosts)
            if (row in named or not named)
            and self.zone in ("", host.zone)
            and self.aggregate in ("", *host.aggregates)
        ]
        if not found:
            raise KdqnError(f"No host is in {self.zone or self.aggregate or 'the cloud'!r}")
        for pattern in self.limits.per_aggregate:
            if not waves.aggregates(history.hosts, pattern):
                raise KdqnError(f"No aggregate matches {pattern!r}")
        return found


@dataclasses.dataclass
class WaveMove:
    server: str
    name: str
    project: str
    source: str
    destination: str


@dataclasses.dataclass
class PlannedWave:
    hosts: list[str]
    moves: list[WaveMove]
    seconds: float  # of its moves


@dataclasses.dataclass
class MaintenancePlan:
    waves: list[PlannedWave]
    held_back: dict[str, dict[str, str]]  # by host's name: its servers that cannot leave, with why


def plan(caller: Caller, scope: Scope) -> MaintenancePlan:
    """Order hosts in waves for servicing. It moves nothing."""
    scope.check()
    caller.notes += (reading := caller.source.reading()).unknowns
    given = dataclasses.replace(
        reading.planning_input(), heeds_opt_outs=not scope.ignore_opt_outs, moves_stopped=True
    )
    fleet = given.fleet
    pending = fleet.among({host.uuid for host in scope.of(reading.history)})
    planner = Waves(given, pending, np.zeros(len(pending), bool), scope.limits)
    names = {host.uuid: host.name for host in fleet.hosts}
    found = [
        PlannedWave(
            [fleet.hosts[row].name for row in wave.rows],
            [
                WaveMove(m.server, m.name, m.project, names[m.source], names[m.destination])
                for m in wave.moves
            ],
            waves.seconds(fleet, wave.moves, given.limits.moves_at_once),
        )
        for wave in planner
    ]
    left = np.flatnonzero(planner.pending).tolist()
    return MaintenancePlan(found, {fleet.hosts[row].name: planner.why_held(row) for row in left})


@audit.order("maintenance start")
def start(caller: Caller, scope: Scope) -> None:
    """Begin a round. The leading daemon carries it out, and plans each wave afresh."""
    scope.check()
    chosen, now = scope.of(caller.source.present()), time.time()
    hosts = {host.uuid: Member(name=host.name, service=host.service, since=now) for host in chosen}
    with caller.database.writing() as connection:
        if rounds.is_active(connection):
            raise KdqnError("A round is under way already; see kdqn maintenance status")
        if stopped := stored_moves.switches(connection).stopped:
            raise KdqnError(f"Moves are stopped until kdqn rebalance resume: {stopped}")
        stored_moves.cancel_waiting(
            connection, "a maintenance round began", now, moves.Origin.DAEMON
        )
        limits, opt_outs, why = scope.limits, not scope.ignore_opt_outs, caller.says("started it")
        begun = Round(started=now, limits=limits, heeds_opt_outs=opt_outs, hosts=hosts, note=why)
        rounds.save(connection, begun)


def status(caller: Caller) -> Round | None:
    """Show where each host of the latest round stands."""
    with caller.database.reading() as connection:
        found = rounds.latest(connection)
    if not found:
        caller.notes.append("There has been no round.")
        return None
    is_unwell = found.state == RoundState.STOPPED or found.at(Stage.FAILED, Stage.HELD_BACK)
    said = f"The round of {utc(found.started)} is {found.state} ({found.note})."
    (caller.faults if is_unwell else caller.notes).append(said)
    return found


@audit.order("maintenance pause")
def pause(caller: Caller) -> None:
    """Start no more moves and hand over no more hosts."""
    _set_state(caller, RoundState.PAUSED, "paused it")


@audit.order("maintenance resume")
def resume(caller: Caller) -> None:
    """Go on with the round, after a pause or a failure."""
    _set_state(caller, RoundState.RUNNING, "resumed it")


@audit.order("maintenance cancel")
def cancel(caller: Caller) -> None:
    """End the round. Hosts that were being drained take servers again."""
    _set_state(caller, RoundState.CANCELLED, "cancelled it")


def _set_state(caller: Caller, state: RoundState, verb: str) -> None:
    """Moves and commands that are under way go on."""
    now = time.time()
    with caller.database.writing() as connection, rounds.changing(connection) as found:
        if not found.is_open:
            raise KdqnError(f"The last round is {found.state}")
        found.state, found.note = state, caller.says(verb)
        if state != RoundState.RUNNING:
            stored_moves.cancel_waiting(connection, f"the round was {state}", now, *moves.DRAINS)
        elif stored_moves.switches(connection).stopped:
            stored_moves.set_switches(connection, stopped="", resumed=now, counted=now)
        for member in found.at(Stage.DRAINING).values():
            member.plans = 0


@audit.order("maintenance done")
def hand_back(caller: Caller, host: Name) -> None:
    """Say that a host has been serviced. Saying it twice does no harm."""
    with caller.database.writing() as connection, rounds.changing(connection) as found:
        named = [m for m in found.hosts.values() if host in (m.name, m.name.split(".")[0])]
        if len(named) != 1:
            raise KdqnError(f"The round has no single host {host!r}")
        if (member := named[0]).stage in (Stage.HANDED_OVER, Stage.FAILED):
            member.enter(Stage.RETURNING, time.time(), caller.says("said that it is done"))
        elif member.stage not in (Stage.RETURNING, Stage.DONE):
            raise KdqnError(f"{member.name} has not been handed over: it is {member.stage}")
