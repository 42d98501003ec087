"""What an operator asks of maintenance. The leader's RoundRunner does the work."""

import dataclasses
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from oslo_config import cfg

from kdqn_daemon.actions.planning import Reading
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.rebalancing import moves, waves
from kdqn_daemon.rebalancing.rounds import Member, Round, RoundState, Stage
from kdqn_daemon.rebalancing.waves import WaveLimits, Waves
from kdqn_daemon.store import moves as stored_moves
from kdqn_daemon.store import rounds
from kdqn_daemon.store.database import Database


@dataclasses.dataclass(frozen=True)
class Scope:
    """With no host, zone or aggregate, it is the whole cloud."""

    hosts: Sequence[str] = ()
    zone: str = ""
    aggregate: str = ""
    limits: WaveLimits = dataclasses.field(default_factory=WaveLimits)
    heeds_opt_outs: bool = True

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


class PlannedWave(NamedTuple):
    hosts: list[str]
    moves: list[tuple[Server, str, str]]  # each with the names of its source and destination
    seconds: float  # of its moves


class MaintenancePlan(NamedTuple):
    waves: list[PlannedWave]
    held_back: dict[str, dict[str, str]]  # by host's name: its servers that cannot leave, with why


def plan(reading: Reading, scope: Scope) -> MaintenancePlan:
    given = reading.planning_input()
    given = dataclasses.replace(given, heeds_opt_outs=scope.heeds_opt_outs, moves_stopped=True)
    pending, fleet = given.among({host.uuid for host in scope.of(reading.history)}), given.fleet
    planner = Waves(given, pending, np.zeros(len(pending), bool), scope.limits)
    names = {host.uuid: host.name for host in fleet.hosts}
    found = [
        PlannedWave(
            [fleet.hosts[row].name for row in wave.rows],
            [
                (fleet.servers[m.server].server, names[m.source], names[m.destination])
                for m in wave.moves
            ],
            waves.seconds(fleet, wave.moves, given.limits.moves_at_once),
        )
        for wave in planner
    ]
    left = np.flatnonzero(planner.pending).tolist()
    return MaintenancePlan(found, {fleet.hosts[row].name: planner.why_held(row) for row in left})


def start(conf: cfg.ConfigOpts, history: History, scope: Scope, why: str) -> None:
    now = time.time()
    hosts = {h.uuid: Member(name=h.name, service=h.service, since=now) for h in scope.of(history)}
    with Database(conf).writing() as connection:
        if rounds.is_active(connection):
            raise KdqnError("A round is under way already; see kdqn maintenance status")
        if stopped := stored_moves.switches(connection).stopped:
            raise KdqnError(f"Moves are stopped until kdqn rebalance resume: {stopped}")
        stored_moves.cancel_waiting(
            connection, "a maintenance round began", now, moves.Origin.DAEMON
        )
        limits, opt_outs = scope.limits, scope.heeds_opt_outs
        begun = Round(started=now, limits=limits, heeds_opt_outs=opt_outs, hosts=hosts, note=why)
        rounds.save(connection, begun)


def status(conf: cfg.ConfigOpts) -> Round | None:
    with Database(conf).reading() as connection:
        return rounds.latest(connection)


def set_state(conf: cfg.ConfigOpts, state: RoundState, why: str) -> None:
    """Pause, resume or cancel the round. Moves and commands that are under way go on."""
    now = time.time()
    with Database(conf).writing() as connection, rounds.changing(connection) as found:
        if not found.is_open:
            raise KdqnError(f"The last round is {found.state}")
        found.state, found.note = state, why
        if state != RoundState.RUNNING:
            stored_moves.cancel_waiting(connection, f"the round was {state}", now, *moves.DRAINS)
        elif stored_moves.switches(connection).stopped:
            stored_moves.set_switches(connection, stopped="", resumed=now, counted=now)
        for member in found.at(Stage.DRAINING).values():
            member.plans = 0


def hand_back(conf: cfg.ConfigOpts, name: str, why: str) -> None:
    """Say that a host has been serviced. Saying it twice does no harm."""
    with Database(conf).writing() as connection, rounds.changing(connection) as found:
        named = [m for m in found.hosts.values() if name in (m.name, m.name.split(".")[0])]
        if len(named) != 1:
            raise KdqnError(f"The round has no single host {name!r}")
        if (member := named[0]).stage in (Stage.HANDED_OVER, Stage.FAILED):
            member.enter(Stage.RETURNING, time.time(), why)
        elif member.stage not in (Stage.RETURNING, Stage.DONE):
            raise KdqnError(f"{member.name} has not been handed over: it is {member.stage}")
