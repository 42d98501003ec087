"""Follows a move that was sent, and says how it ended once Nova has settled."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.cloud import servers
from kdqn_daemon.cloud.live_migration import LiveMigrations, Refused
from kdqn_daemon.rebalancing.moves import MoveState
from kdqn_daemon.store import moves as store
from kdqn_daemon.store.database import Database
from kdqn_daemon.store.moves import Stored

LOG = log.getLogger(__name__)
LOST_SECONDS = 180  # longer than a request to Nova can take
# With libvirt, Nova rolls a migration back, and only a second or so later marks the server ERROR.
SETTLE_SECONDS = 15
STUCK_SECONDS = 3600  # a running migration reports its progress every few seconds
ABORT_EVERY_SECONDS = 30  # a host that is still preparing may ignore one
ROLLED_BACK = ("error", "failed", "cancelled")
ABORTABLE = ("queued", "preparing", "running")  # not post-copy, which would lose the guest
TASK = "OS-EXT-STS:task_state"
RESTORED = "Nova marked it ERROR though its guest ran on, so it was set back to ACTIVE"

Json = Mapping[str, Any]


class Ending(NamedTuple):
    state: MoveState
    note: str = ""
    blamed: str | None = None  # the UUID of the host at fault
    is_grave: bool = False  # a person must look before anything else moves


class _Watch:
    """What was seen of one move. A new process starts afresh, and so only waits longer."""

    def __init__(self) -> None:
        self.state: Hashable = None
        self.since = 0.0
        self.has_copied = False
        self.disk_gib = 0.0


class Follower:
    def __init__(
        self,
        conf: cfg.ConfigOpts,
        nova: LiveMigrations,
        database: Database,
        clock: Callable[[], float],
    ) -> None:
        self._options, self._nova = conf.rebalancing, nova
        self._database, self._clock = database, clock
        self._watches: dict[int, _Watch] = {}

    def endings(self, sent: list[Stored]) -> list[tuple[Stored, Ending]]:
        """Return those of the moves that are over. Raises KdqnError."""
        self._watches = {each.id: self._watches.get(each.id) or _Watch() for each in sent}
        return [(each, ending) for each in sent if (ending := self._look(each))]

    def _look(self, record: Stored) -> Ending | None:
        uuid, now, watch = record.move.server, self._clock(), self._watches[record.id]
        later = (
            each
            for each in self._nova.migrations(uuid)
            if each["id"] > (record.last_migration or 0)
            and each["dest_node"] in (None, record.destination_name)
        )
        migration: Json = next(later, {})
        if not (server := self._nova.server(uuid)):
            leak = "nova-manage placement audit finds any allocation that Nova left behind"
            return Ending(MoveState.SKIPPED, f"it was deleted on the way; {leak}")
        status = migration.get("status")
        state = status, migration.get("updated_at"), server[TASK], server["status"]
        if state != watch.state or now < watch.since:
            watch.state, watch.since = state, now
        if not server[TASK]:
            if status in ("completed", "confirmed") and server["status"] != "ERROR":
                return Ending(MoveState.DONE)
            if status == "finished" and server["status"] == "VERIFY_RESIZE":
                self._confirm(record)  # a cold migration holds both hosts until then
            elif status == "reverted":
                return Ending(MoveState.ABORTED, "someone reverted it")
            has_settled = server["status"] == "ERROR" or now - watch.since >= SETTLE_SECONDS
            # Nova names the destination once its scheduler and both hosts have agreed.
            if status in (*ROLLED_BACK, "completed") and (
                has_settled or not migration["dest_node"]
            ):
                return self._conclude(record, migration, server)
            if not migration and now - (record.sent or 0) > LOST_SECONDS:
                return Ending(MoveState.LOST, "Nova shows no sign of the request")
        if now - watch.since > STUCK_SECONDS and not self._waits_its_turn(record, status):
            note = f"Nova has reported nothing of it for {STUCK_SECONDS // 60} minutes"
            return Ending(MoveState.FAILED, note, record.move.source, is_grave=True)
        if status in ABORTABLE and migration.get("migration_type") != "migration":
            self._watch_progress(record, migration, watch)
        return None

    def _confirm(self, record: Stored) -> None:
        """Nova accepts two confirmations that come at once, and then puts the server in ERROR."""
        now = self._clock()
        with self._database.writing() as connection:
            is_ours = store.claim_confirmation(connection, record, now, now - LOST_SECONDS)
        if is_ours:
            self._nova.confirm(record.move.server)

    def _waits_its_turn(self, record: Stored, status: str | None) -> bool:
        source = status == "queued" and self._nova.node(record.move.source)
        return bool(source and source.is_up)

    def _watch_progress(self, record: Stored, migration: Json, watch: _Watch) -> None:
        """Nova has a time limit of its own, so there is none here unless the operator sets one."""
        move, options, now = record.move, self._options, self._clock()
        if migration["status"] == "running" and not watch.has_copied:
            progress = self._nova.progress(move.server, migration["id"])
            watch.disk_gib = (progress.get("disk_total_bytes") or 0) / 2**30
            watch.has_copied = any(progress.get(f"{p}_processed_bytes") for p in ("memory", "disk"))
        if not options.abort_seconds or now - (record.aborted or 0) <= ABORT_EVERY_SECONDS:
            return
        for_size = options.abort_seconds_per_gib * (move.memory_mb / 1024 + watch.disk_gib)
        if now - (record.sent or 0) > options.abort_seconds + for_size:
            with self._database.writing() as connection:
                store.change(connection, record, aborted=now)
            self._nova.abort(move.server, migration["id"])

    def _conclude(self, record: Stored, migration: Json, server: Json) -> Ending:
        ending = self._explain(record, migration)
        if server["status"] == "ERROR" and not self._restore(record, migration, server):
            note = f"it is in ERROR, and its guest may have stopped; {ending.note}"
            return Ending(MoveState.FAILED, note, ending.blamed, is_grave=True)
        return ending._replace(note=f"{ending.note}. {RESTORED}") if record.note else ending

    def _explain(self, record: Stored, migration: Json) -> Ending:
        move, failure = record.move, self._nova.failure(record.move.server)
        request = failure.request_id or f"the migration {migration['uuid']}"
        if not migration["dest_node"]:
            where = f"see {request} in the logs of nova-conductor and nova-scheduler"
            return Ending(
                MoveState.REFUSED, f"{failure.cause}; {where}" if failure.cause else where
            )
        host, name = move.source, record.source_name
        if failure.service == migration["dest_compute"] or migration["status"] == "completed":
            host, name = move.destination, record.destination_name
        where = f"see {request} in the log of nova-compute on {name}"
        if record.aborted:
            return Ending(MoveState.ABORTED, "it took longer than [rebalancing] abort_seconds")
        if migration["status"] == "cancelled" or self._watches[record.id].has_copied:
            # The hosts could talk. A guest that writes memory too fast is the usual cause.
            return Ending(MoveState.ABORTED, f"Nova or an operator gave up copying it; {where}")
        return Ending(
            MoveState.FAILED, f"{failure.cause or 'the hypervisor failed'}; {where}", host
        )

    def _restore(self, record: Stored, migration: Json, server: Json) -> bool:
        uuid = record.move.server
        is_back = servers.node(server) == record.source_name and migration["status"] in ROLLED_BACK
        if not (is_back and self._nova.is_running(uuid)):
            return False
        with self._database.writing() as connection:  # first, so that a crash cannot hide it
            store.change(connection, record, note=RESTORED)
        try:
            self._nova.reset_to_active(uuid)
        except Refused as error:
            LOG.warning("Nova refuses to set %s back to ACTIVE: %s", uuid, error)
            return False
        return True
