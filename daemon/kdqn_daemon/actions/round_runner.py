"""Takes a maintenance round on by a step. Each step can be repeated, by any leader."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator

import numpy as np
import sqlalchemy as sa
from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.actions import power_controller
from kdqn_daemon.cloud.compute_services import IN_ROUND, Service, Services
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.rebalancing.moves import Origin
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.rebalancing.rounds import UNDER_WAY, Member, RoundState, Stage
from kdqn_daemon.rebalancing.waves import Waves
from kdqn_daemon.store import moves, power, rounds
from kdqn_daemon.store.database import Database

LOG = log.getLogger(__name__)
MOST_PLANS = 4  # for emptying one host
PATIENCE = 5  # times settle_seconds: a server that is only busy may yet let its host go
REPEAT_SECONDS = 60  # between attempts to start the command


class _Overtaken(Exception):
    """An operator, a command's end or another leader has changed the round since it was read."""


class RoundRunner:
    """read returns the cloud as it is now. hand_over starts the command for a host's UUID."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        services: Services,
        database: Database,
        read: Callable[[], PlanningInput],
        hand_over: Callable[[str], None],
        leads: Callable[[sa.Connection], bool],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._options, self._services, self._database = conf.maintenance, services, database
        self._read, self._hand_over, self._leads, self._clock = read, hand_over, leads, clock
        self._asked: dict[str, float] = {}  # when each host's command was last started
        self._planned = 0.0

    def step(self) -> str | None:
        """Raises KdqnError, and can then be run again."""
        with self._database.reading() as connection:
            found, stopped = rounds.latest(connection), moves.switches(connection).stopped
            sources = {each.move.source for each in moves.under_way(connection)}
        if not (found and found.is_active):
            return None
        self._round, occupied = found, []
        with contextlib.suppress(_Overtaken):
            if stopped and found.state == RoundState.RUNNING:
                with self._changing():
                    found.state, found.note = RoundState.STOPPED, stopped
            under_way = found.at(*UNDER_WAY)
            services = self._services.read() if under_way else {}
            for uuid, member in under_way.items():
                if not (service := services.get(member.service)):
                    raise KdqnError(f"Nova does not show the compute service of {member.name}")
                if uuid not in sources and self._advance(uuid, member, service):
                    occupied.append(uuid)
            if found.state == RoundState.RUNNING and not sources and (occupied or not under_way):
                self._plan(occupied)
        return f"{found.state}: {len(found.at(Stage.DONE))} of {len(found.hosts)} hosts are done"

    @contextlib.contextmanager
    def _changing(self) -> Iterator[sa.Connection]:
        with self._database.writing() as connection:
            if rounds.latest(connection) != self._round or not self._leads(connection):
                raise _Overtaken
            yield connection
            rounds.save(connection, self._round)

    def _enter(self, member: Member, stage: Stage, note: str = "") -> None:
        with self._changing():
            member.enter(stage, self._clock(), note)
        LOG.info("Maintenance: %s is now %s%s", member.name, stage, note and f": {note}")

    def _fail(self, uuid: str, why: str) -> None:
        with self._changing():
            self._round.fail(uuid, self._clock(), why)
        LOG.error("Maintenance: %s has failed: %s", self._round.hosts[uuid].name, why)

    def _advance(self, uuid: str, member: Member, service: Service) -> bool:
        """Return whether the host still has servers to move."""
        age, options = self._clock() - member.since, self._options
        if member.stage == Stage.RETURNING:
            self._take_back(uuid, member, service)
        elif member.stage == Stage.HANDED_OVER:
            if options.command and age > options.command_seconds + REPEAT_SECONDS:
                self._fail(uuid, "its command was killed with its controller, or its service")
        elif not self._round.is_open:
            self._release(member, service, Stage.PENDING, "the round was cancelled")
        elif service.is_enabled or service.is_ours:
            self._enter(member, Stage.DRAINING)  # so that it has the whole time to settle
            self._services.disable(service.id, IN_ROUND)
        elif self._round.state == RoundState.RUNNING and self._is_awake(uuid, member, service):
            if member.stage == Stage.EMPTY:
                self._give(uuid, member)
            elif self._services.occupant(member.service, uuid):
                return True
            elif age >= options.settle_seconds and not self._services.is_building(member.since):
                self._enter(member, Stage.EMPTY)
        return False

    def _is_awake(self, uuid: str, member: Member, service: Service) -> bool:
        with self._database.writing() as connection:
            change = power.present(connection).get(uuid)
            if change and change.state == PowerState.ASLEEP:
                power.add(
                    connection,
                    power_controller.woken(change, "it is to be serviced", self._clock()),
                )
        if service.is_up and not (change and change.state in changes.OPEN):
            return True
        if self._clock() - member.since > self._options.return_seconds:
            self._fail(uuid, "it is down, and was not handed over")
        return False

    def _give(self, uuid: str, member: Member) -> None:
        if not self._options.command:
            self._enter(
                member, Stage.HANDED_OVER, f"it waits for kdqn maintenance done {member.name}"
            )
        elif self._clock() - self._asked.get(uuid, -REPEAT_SECONDS) >= REPEAT_SECONDS:
            self._asked[uuid] = self._clock()
            self._hand_over(uuid)

    def _take_back(self, uuid: str, member: Member, service: Service) -> None:
        """Nova calls a service up for a minute after its host went down, so a new report counts."""
        if member.heartbeat is None:
            with self._changing():
                member.heartbeat = service.heartbeat
        elif service.is_up and service.heartbeat != member.heartbeat:
            self._release(member, service, Stage.DONE)
        elif self._clock() - member.since > self._options.return_seconds:
            self._fail(uuid, "its nova-compute has not reported since it was serviced")

    def _release(self, member: Member, service: Service, stage: Stage, note: str = "") -> None:
        if service.is_drained and service.reason == IN_ROUND:
            self._services.enable(service.id)
        elif not service.is_enabled:
            note = f"{note and f'{note}; '}someone else disabled it, so it stays so"
        self._enter(member, stage, note)

    def _plan(self, occupied: list[str]) -> None:
        """Begin the next wave, or else plan the moves that empty this one."""
        found, now = self._round, self._clock()
        changed = max(member.since for member in found.hosts.values())
        if self._planned >= changed and now - self._planned < self._options.settle_seconds:
            return
        self._planned = now
        given = dataclasses.replace(
            self._read(), heeds_opt_outs=found.heeds_opt_outs, moves_stopped=True
        )
        among = given.fleet.among
        pending = among(found.at(Stage.PENDING, Stage.HELD_BACK, Stage.DRAINING).keys())
        planner = Waves(given, pending, among(found.at(Stage.DONE).keys()), found.limits)
        if occupied:
            self._empty(planner, given, occupied)
            return
        failed = np.flatnonzero(among(found.at(Stage.FAILED).keys())).tolist()
        rows = planner.next(failed, but=among(found.at(Stage.HELD_BACK).keys())).rows
        number = 1 + max(member.wave or 0 for member in found.hosts.values())
        with self._changing():
            for row in rows:
                (member := found.hosts[given.fleet.hosts[row].uuid]).enter(Stage.DRAINING, now)
                member.wave = number
            left = found.at(Stage.PENDING)
            has_waited = not left or now - changed > PATIENCE * self._options.settle_seconds
            if not rows and not failed and has_waited:
                for uuid, member in left.items():
                    member.enter(Stage.HELD_BACK, now, _why_held(planner, given, uuid))
                found.state = RoundState.FINISHED

    def _empty(self, planner: Waves, given: PlanningInput, occupied: list[str]) -> None:
        found, row_of = self._round, given.fleet.row_of
        for uuid in [*occupied]:
            member, is_failing = found.hosts[uuid], uuid in given.restraints.failing
            if member.plans >= MOST_PLANS or (is_failing and member.plans) or uuid not in row_of:
                why = "its servers' moves fail; see kdqn rebalance history"
                why = why if is_failing else _why_held(planner, given, uuid) or why
                if service := self._services.read(host=member.service).get(member.service):
                    self._release(member, service, Stage.HELD_BACK, why)
                occupied.remove(uuid)
        planned = planner.empty([row_of[uuid] for uuid in occupied])
        origin = Origin.DRAIN if found.heeds_opt_outs else Origin.DRAIN_ALL
        names = {host.uuid: host.name for host in given.fleet.hosts}
        with self._changing() as connection:
            if moves.under_way(connection):
                raise _Overtaken
            moves.add(connection, planned, names, origin, self._clock())
            for uuid in occupied:
                found.hosts[uuid].plans += 1


def _why_held(planner: Waves, given: PlanningInput, uuid: str) -> str:
    if uuid not in given.fleet.row_of:
        return "Nova no longer has it"
    held = list(planner.why_held(given.fleet.row_of[uuid]).items())
    return "; ".join(f"{server}: {why}" if server else why for server, why in held[:3])
