"""Carries out the stored moves.

The leader and any kdqn command may run one at the same time. A move is marked as sent in the
database before Nova is asked, and only whoever made that mark asks, so none is sent twice.
"""

import itertools
import time
from collections.abc import Callable

import sqlalchemy as sa
from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.actions import power_controller
from kdqn_daemon.actions.following import Ending, Follower
from kdqn_daemon.cloud import servers
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.cloud.live_migration import Json, LiveMigrations, Node, Refused
from kdqn_daemon.collector import restrictions
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.fleet.server import STOPPED, Server
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.rebalancing import limits, moves
from kdqn_daemon.rebalancing.moves import MoveState, Origin, Purpose
from kdqn_daemon.store import audit, power
from kdqn_daemon.store import moves as store
from kdqn_daemon.store.database import Database
from kdqn_daemon.store.moves import Stored

LOG = log.getLogger(__name__)
STALE_SECONDS = 900  # a plan that has stood still for so long is dropped
FREEING_SECONDS = 30  # Nova and Placement take a moment to show a host's new room, or its return


class Mover:
    """may_send is asked inside the write that marks a move as sent."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        nova: LiveMigrations,
        database: Database,
        may_send: Callable[[sa.Connection], bool] = lambda _: True,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._conf, self._options, self._nova = conf, conf.rebalancing, nova
        self._database, self._may_send, self._clock = database, may_send, clock
        self._follower = Follower(conf, nova, database, clock)

    def step(self) -> list[Stored]:
        """Return the moves that are still open. Raises KdqnError, and can then be run again."""
        if not (records := self._under_way()):
            return []
        sent = [each for each in records if each.state == MoveState.SENT]
        for record, ending in self._follower.endings(sent):
            self._end(record, ending)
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
            waiting = [
                each for each in store.under_way(connection) if each.state == MoveState.WAITING
            ]
            if not waiting:
                return
            plan = store.of_plan(connection, waiting[0].planned)
            if self._options.mode not in ("approve", "move"):
                store.cancel_waiting(
                    connection, "the rebalancer was turned off", now, Origin.DAEMON
                )
            elif not options.is_in_window(self._conf, now):
                store.cancel_waiting(connection, "the time window closed", now, Origin.DAEMON)
            last_sign = max(each.ended or each.planned for each in plan)
            present = power.present(connection)
            for host in {each.move.destination for each in waiting} & present.keys():
                waking = 2 * self._conf.power.wake_seconds * (present[host].state in changes.COMING)
                last_sign = max(last_sign, present[host].time + waking)
            is_moving = any(each.state == MoveState.SENT for each in store.under_way(connection))
            if now - last_sign > STALE_SECONDS and not is_moving:
                store.cancel_waiting(connection, "the plan grew stale", now)

    def _start(self, record: Stored) -> None:
        nova, move = self._nova, record.move
        server = nova.server(move.server)
        if why := self._hindrance(record, server):
            self._end(record, Ending(MoveState.SKIPPED, why))
            return
        destination = nova.node(move.destination)
        if not (destination and destination.is_up and destination.is_enabled):
            if not (destination and self._wake(record, destination)):
                why = f"{record.destination_name} is disabled or down"
                self._end(record, Ending(MoveState.SKIPPED, why))
            return
        if not nova.has_room(move.server, move.destination):
            if not self._is_being_freed(record):
                why = f"{record.destination_name} has no room now"
                self._end(record, Ending(MoveState.SKIPPED, why))
            return
        earlier = nova.migrations(move.server)
        with self._database.writing() as connection:
            if not (self._may_send(connection) and self._is_its_turn(connection, record)):
                return
            last = max((each["id"] for each in earlier), default=0)
            sent = {"state": MoveState.SENT, "sent": self._clock(), "last_migration": last}
            if not store.change(connection, record, **sent):
                return
            subject = f"server {move.server}, {record.source_name} to {record.destination_name}"
            audit.by_daemon(connection, "move", subject, f"{record.origin}: {move.reason}")
        LOG.info("Moving %s to %s: %s", move.server, record.destination_name, move.reason)
        try:
            nova.start(
                move.server, destination.service, bool(server and server["status"] == "SHUTOFF")
            )
        except Refused as error:
            if nova.server(move.server):
                self._end(record, Ending(MoveState.REFUSED, str(error)))

    def _hindrance(self, record: Stored, server: Json | None) -> str | None:
        """Look once more at what the plan took for granted."""
        if not server:
            return "it was deleted"
        if (node := servers.node(server)) != record.source_name:
            return f"it is on {node or 'no host'} now"
        why = restrictions.obstacle(server, self._direct_port(record))
        if why and not (why == STOPPED and record.origin in moves.DRAINS):
            return why
        flavor, opt_out = server["flavor"]["original_name"], restrictions.opt_out(server)
        asked = Server("", {}, server["tenant_id"], flavor=flavor, opt_out=opt_out)
        if record.origin != Origin.DRAIN_ALL and (why := options.limits(self._conf).opt_out(asked)):
            return why
        source = self._nova.node(record.move.source)
        is_drain = record.move.purpose == Purpose.DRAIN
        if not (source and source.is_up and (source.is_enabled or is_drain)):
            return f"{record.source_name} is disabled or down"
        return None

    def _direct_port(self, record: Stored) -> str | None:
        """An operator who orders a move without Neutron has been told what that risks."""
        try:
            return self._nova.direct_port(record.move.server)
        except CloudError:
            if record.origin == Origin.DAEMON:
                raise
            return None

    def _wake(self, record: Stored, destination: Node) -> bool:
        """Return whether the destination is ours to wake, and on its way back."""
        with self._database.writing() as connection:
            if not (change := power.present(connection).get(record.move.destination)):
                return False
            if change.state == PowerState.AWAKE:  # since Nova was asked
                return self._clock() - change.time < FREEING_SECONDS
            if destination.is_asleep and change.state in (*changes.LEAVING, PowerState.ASLEEP):
                why = f"{record.move.server} is to move to it"
                power.add(connection, power_controller.woken(change, why, self._clock()))
        return destination.is_asleep and change.state in set(changes.OPEN) - {PowerState.FAILED}

    def _is_being_freed(self, record: Stored) -> bool:
        host, since = record.move.destination, self._clock() - FREEING_SECONDS
        with self._database.reading() as connection:
            lately, change = (
                store.ended_since(connection, since),
                power.present(connection).get(host),
            )
        return any(each.move.source == host for each in lately) or bool(
            change and change.time > since
        )

    def _is_its_turn(self, connection: sa.Connection, record: Stored) -> bool:
        """Another mover may have sent some while this one asked Nova."""
        now, allowed = self._clock(), options.limits(self._conf)
        if record.origin == Origin.DAEMON:
            spent = limits.restraints(store.remembered(connection, now), allowed, now).spent
            if spent >= allowed.moves_per_day:
                store.cancel_waiting(connection, "the day's moves are spent", now, Origin.DAEMON)
        due = moves.startable(store.under_way(connection), allowed.moves_at_once)
        return any(each.id == record.id for each in due)

    def _end(self, record: Stored, ending: Ending) -> None:
        now, server, (state, note, blamed, is_grave) = self._clock(), record.move.server, ending
        with self._database.writing() as connection:
            if not store.change(
                connection, record, state=state, ended=now, note=note, blamed=blamed
            ):
                return
            LOG.info("The move of %s is %s%s", server, state, note and f": {note}")
            if state not in moves.FAULTS:
                return
            for other, why in moves.in_vain(store.under_way(connection), record):
                store.change(connection, other, state=MoveState.SKIPPED, ended=now, note=why)
            count = _faults_in_a_row(connection)
            if is_grave or count >= self._options.failures_to_stop:
                why = "" if is_grave else f"{count} moves in a row went wrong; "
                why += f"the move of {server} ended as {state} ({note})"
                LOG.error("The rebalancer has stopped: %s", why)
                audit.by_daemon(connection, "stop moves", "", why)
                store.set_switches(connection, stopped=why, counted=now)
                store.cancel_waiting(connection, "failures stopped the rebalancer", now)


def _faults_in_a_row(connection: sa.Connection) -> int:
    """A refusal harms nothing, so it does not cut short what an operator has ordered."""
    ended = store.ended_since(connection, store.switches(connection).counted)
    since_success = itertools.takewhile(lambda each: each.state != MoveState.DONE, reversed(ended))
    return sum(
        each.state in moves.FAULTS
        and (each.origin == Origin.DAEMON or each.state != MoveState.REFUSED)
        for each in since_success
    )
