"""Carries out the stored moves, and follows each to its end.

The leader and any kdqn command may run one at the same time. A move is marked as sent in the
database before Nova is asked, and only whoever made that mark asks, so none is sent twice.
"""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa
from openstack.connection import Connection
from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.cloud import live_migration, movable, servers
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.rebalancing import limits, moves
from kdqn_daemon.store import moves as store
from kdqn_daemon.store.database import Database
from kdqn_daemon.store.moves import Stored

LOG = log.getLogger(__name__)
LOST_SECONDS = 180  # longer than a request to Nova can take
STALE_SECONDS = 900  # a plan that has stood still for so long is dropped
FREEING_SECONDS = 30  # Nova frees a source's room just after it calls the move complete
ABORT_EVERY_SECONDS = 30  # a host that is still preparing may ignore one
STUCK_SECONDS = 1800  # after the time to abort
TASK = "OS-EXT-STS:task_state"

Json = Mapping[str, Any]


class Mover:
    """may_send is asked inside the write that marks a move as sent."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        cloud: Connection,
        database: Database,
        may_send: Callable[[sa.Connection], bool] = lambda _: True,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._conf, self._options, self._cloud = conf, conf.rebalancing, cloud
        self._database, self._may_send, self._clock = database, may_send, clock

    def step(self) -> list[Stored]:
        """Return the moves that are still open. Raises KdqnError, and can then be run again."""
        if not (records := self._under_way()):
            return []
        for record in records:
            if record.state == moves.SENT:
                self._follow(record)
        self._drop_unwanted()
        for record in moves.startable(self._under_way(), self._options.moves_at_once):
            self._start(record)
        return self._under_way()

    def _under_way(self) -> list[Stored]:
        with self._database.reading() as connection:
            return store.under_way(connection)

    def _drop_unwanted(self) -> None:
        now = self._clock()
        with self._database.writing() as connection:
            waiting = [each for each in store.under_way(connection) if each.state == moves.WAITING]
            if not waiting:
                return
            plan = store.of_plan(connection, waiting[0].planned)
            if self._options.mode != "move":
                store.cancel_waiting(connection, "the rebalancer was turned off", now, store.DAEMON)
            elif not options.is_in_window(self._conf, now):
                store.cancel_waiting(connection, "the time window closed", now, store.DAEMON)
            last_sign = max(each.ended or each.planned for each in plan)
            is_moving = any(each.state == moves.SENT for each in store.under_way(connection))
            if now - last_sign > STALE_SECONDS and not is_moving:
                store.cancel_waiting(connection, "the plan grew stale", now)

    def _start(self, record: Stored) -> None:
        cloud, move = self._cloud, record.move
        destination = live_migration.node(cloud, move.destination)
        if why := self._hindrance(record, destination):
            self._end(record, moves.SKIPPED, why)
            return
        assert destination
        if not live_migration.has_room(cloud, move.server, move.destination):
            if not self._is_being_freed(record):
                self._end(record, moves.SKIPPED, f"{record.destination_name} has no room now")
            return
        earlier = live_migration.migrations(cloud, move.server)
        with self._database.writing() as connection:
            if not (self._may_send(connection) and self._is_its_turn(connection, record)):
                return
            last = max((each["id"] for each in earlier), default=0)
            sent = {"state": moves.SENT, "sent": self._clock(), "last_migration": last}
            if not store.change(connection, record, **sent):
                return
        LOG.info("Moving %s to %s: %s", move.server, record.destination_name, move.reason)
        try:
            live_migration.start(cloud, move.server, destination.service)
        except live_migration.Refused as error:
            if live_migration.server(cloud, move.server):
                self._end(record, moves.REFUSED, str(error))

    def _hindrance(self, record: Stored, destination: live_migration.Node | None) -> str | None:
        """Look once more at what the plan took for granted."""
        if not (server := live_migration.server(self._cloud, record.move.server)):
            return "it was deleted"
        if (node := servers.node(dict(server))) != record.source_name:
            return f"it is on {node or 'no host'} now"
        if why := movable.obstacle(server):
            return why
        excluded = self._options.excluded_projects, self._options.excluded_flavors
        if record.origin != store.DRAIN_ALL and (why := movable.opt_out(server, *excluded)):
            return why
        source = live_migration.node(self._cloud, record.move.source)
        if not (
            source and source.is_up and (source.is_enabled or record.move.purpose == moves.DRAIN)
        ):
            return f"{record.source_name} is disabled or down"
        if not (destination and destination.is_up and destination.is_enabled):
            return f"{record.destination_name} is disabled or down"
        return None

    def _is_being_freed(self, record: Stored) -> bool:
        with self._database.reading() as connection:
            lately = store.ended_since(connection, self._clock() - FREEING_SECONDS)
        return any(each.move.source == record.move.destination for each in lately)

    def _is_its_turn(self, connection: sa.Connection, record: Stored) -> bool:
        """Another mover may have sent some while this one asked Nova."""
        now, allowed = self._clock(), options.limits(self._conf)
        if record.origin == store.DAEMON:
            spent = limits.restraints(store.remembered(connection, now), allowed, now).spent
            if spent >= allowed.moves_per_day:
                store.cancel_waiting(connection, "the day's moves are spent", now, store.DAEMON)
        due = moves.startable(store.under_way(connection), allowed.moves_at_once)
        return any(each.id == record.id for each in due)

    def _follow(self, record: Stored) -> None:
        uuid, taken = record.move.server, self._clock() - (record.sent or 0)
        later = (
            each
            for each in live_migration.migrations(self._cloud, uuid)
            if each["id"] > (record.last_migration or 0)
            and each["dest_node"] in (None, record.destination_name)
        )
        migration, server = next(later, None), live_migration.server(self._cloud, uuid)
        if server is None:
            leak = "nova-manage placement audit finds any allocation that Nova left behind"
            self._end(record, moves.SKIPPED, f"it was deleted on the way; {leak}")
        elif migration and migration["status"] in live_migration.FINISHED and not server[TASK]:
            self._conclude(record, migration, server)
        elif not migration and not server[TASK] and taken > LOST_SECONDS:
            self._end(record, moves.LOST, "Nova shows no sign of the request")
        elif taken > (allowed := self._seconds_allowed(record, migration, taken)) + STUCK_SECONDS:
            self._end(record, moves.FAILED, "Nova has not ended the migration", is_grave=True)
        elif migration and taken > allowed:
            self._abort(record, migration)

    def _seconds_allowed(self, record: Stored, migration: Json | None, taken: float) -> float:
        per_gib = self._options.abort_seconds_per_gib
        seconds = self._options.abort_seconds + per_gib * record.move.memory_mb / 1024
        if migration and migration["status"] == "running" and taken > seconds:
            disk = live_migration.disk_gib(self._cloud, record.move.server, migration["id"])
            seconds += per_gib * disk
        return seconds

    def _abort(self, record: Stored, migration: Json) -> None:
        now = self._clock()
        is_due = now - (record.aborted or 0) > ABORT_EVERY_SECONDS
        if is_due and migration["status"] in ("queued", "preparing", "running"):
            with self._database.writing() as connection:
                store.change(connection, record, aborted=now)
            live_migration.abort(self._cloud, record.move.server, migration["id"])

    def _conclude(self, record: Stored, migration: Json, server: Json) -> None:
        if server["status"] == "ERROR":
            fault = server.get("fault", {}).get("message", "no reason given")
            self._end(record, moves.FAILED, f"Nova left it in ERROR: {fault}", is_grave=True)
        elif migration["status"] == "completed":
            self._end(record, moves.DONE, "")
        elif migration["status"] == "cancelled":
            why = "it took too long" if record.aborted else "Nova or an operator cancelled it"
            self._end(record, moves.ABORTED, why)
        else:  # Nova names the destination once its scheduler and both hosts have agreed
            state = moves.FAILED if migration["dest_node"] else moves.REFUSED
            cause = live_migration.cause(self._cloud, record.move.server)
            self._end(record, state, cause or f"see Nova's migration {migration['uuid']}")

    def _end(self, record: Stored, state: str, note: str, *, is_grave: bool = False) -> None:
        """A grave fault stops the rebalancer at once."""
        now, server = self._clock(), record.move.server
        with self._database.writing() as connection:
            if not store.change(connection, record, state=state, ended=now, note=note):
                return
            LOG.info("The move of %s is %s%s", server, state, note and f": {note}")
            if state not in moves.FAULTS:
                return
            for other in moves.in_vain(store.under_way(connection), record):
                why = f"{server} could not leave the same host"
                store.change(connection, other, state=moves.SKIPPED, ended=now, note=why)
            count = _faults_in_a_row(connection)
            if is_grave or count >= self._options.failures_to_stop:
                why = "" if is_grave else f"{count} moves in a row went wrong; "
                why += f"the move of {server} ended as {state} ({note})"
                LOG.error("The rebalancer has stopped: %s", why)
                store.set_switches(connection, stopped=why, counted=now)
                store.cancel_waiting(connection, "failures stopped the rebalancer", now)


def _faults_in_a_row(connection: sa.Connection) -> int:
    """A refusal harms nothing, so it does not cut short what an operator has ordered."""
    ended = store.ended_since(connection, store.switches(connection).counted)
    since_success = itertools.takewhile(lambda each: each.state != moves.DONE, reversed(ended))
    return sum(
        each.state in moves.FAULTS and (each.origin == store.DAEMON or each.state != moves.REFUSED)
        for each in since_success
    )
