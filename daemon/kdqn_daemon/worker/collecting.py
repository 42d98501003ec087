"""The leader's one reader of the cloud. Every job that needs the History asks it."""

import dataclasses
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kdqn_daemon.actions import histories
from kdqn_daemon.cloud import servers as nova
from kdqn_daemon.collector import hosts as host_reader
from kdqn_daemon.collector.reader import Collector
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.outcomes import Event
from kdqn_daemon.store import decisions, history, hosts, servers

if TYPE_CHECKING:
    from kdqn_daemon.worker.context import Context

DAY = 86400
RECENT_SECONDS = 3600


class Collection:
    def __init__(self, context: "Context") -> None:
        self._context, self._lock = context, threading.Lock()
        self._collector: Collector | None = None
        self._history = History((), (), 0, 0)  # as it is stored
        self.read_at = -float("inf")  # by the steady clock
        self.note, self._outcomes = "", 0

    def history(self, max_age: float = 0) -> History:
        """Read the cloud unless that was done within so many seconds. Raises KdqnError."""
        asked = time.monotonic()
        with self._lock:
            if asked - self.read_at >= max_age:
                began = time.monotonic()
                self._collect()
                self.read_at = began
            return self._history

    def _collect(self) -> None:
        context, conf, self._outcomes = self._context, self._context.conf, 0
        with context.database.reading() as connection:
            # Another leader may have gone on meanwhile.
            if not self._collector or history.collected_at(connection) != self._history.now:
                self._history = history.load(connection)
                self._collector = Collector(
                    context.cloud,
                    host_reader.patterns(conf),
                    self._history,
                    audit_seconds=conf.cloud.audit_interval,
                    hear=self._hear,
                )
            measured, collector = histories.measured(connection), self._collector
        found = collector.read(time.time() - conf.database.retention_days * DAY, measured)
        usage = collector.providers.usage()
        with context.database.writing() as connection:
            if context.leadership.leads(connection):
                history.save(connection, found, self._history)
                hosts.save_usage(connection, usage)
            now = time.time()
            archived = servers.find(connection, collector.archived)
            gone = [dataclasses.replace(e, seen=now, ended=now, deleted=True) for e in archived]
            self._outcomes += len(servers.record(connection, gone))
        self._history = found
        notes = f"the last poll of Nova found {self._outcomes} new outcomes", *found.hazards
        self.note = "; ".join([*notes, *collector.complaints[:3]])

    def _hear(self, page: Sequence[nova.Listed]) -> None:
        """Store what a page shows, so that no outcome depends on a notification."""
        with self._context.database.writing() as connection:
            fresh = servers.record(connection, nova.outcomes(page))
        if failures := [failure for event in fresh for failure in self._failed_builds(event)]:
            with self._context.database.writing() as connection:
                fresh += servers.record(connection, failures)
        self._context.outcomes["poll"] += len(fresh)
        self._outcomes += len(fresh)

    def _failed_builds(self, event: Event) -> list[Event]:
        """A new server that is not where it was sent may have failed there. Its actions tell."""
        if event.kind != "placed":
            return []
        with self._context.database.reading() as connection:
            decision = decisions.latest(connection, event.server)
        if not decision or decision.move or decision.time < event.time - RECENT_SECONDS:
            return []
        if event.node in [host.host for host in decision.ranking[:1]]:
            return []
        nodes = map(self._context.node_of, nova.failed_hosts(self._context.cloud, event.server))
        return [Event(event.server, "build_failed", event.time, node) for node in nodes]
