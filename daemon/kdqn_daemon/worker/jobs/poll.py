"""The job that compares the records with Nova, so that no outcome depends on a notification."""

import dataclasses
import time

from kdqn_daemon.cloud import servers as nova
from kdqn_daemon.fleet.outcomes import Event, Sighting
from kdqn_daemon.store import decisions, servers, values
from kdqn_daemon.worker.context import Context

DAY = 86400
POLLED_UNTIL = "polled_until"
OVERLAP_SECONDS = 120  # covers clocks that disagree, and transactions that commit late
RECENT_SECONDS = 3600


class Reconciler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._audit_due = 0.0

    def __call__(self) -> str:
        conf, began = self._context.conf, time.time()
        oldest = began - conf.database.retention_days * DAY
        with self._context.database.reading() as connection:
            since = max(values.get(connection, POLLED_UNTIL, 0) - OVERLAP_SECONDS, oldest)
        found = sum(
            self._store(nova.outcomes(page)) for page in nova.pages(self._context.cloud, since)
        )
        with self._context.database.writing() as connection:
            values.put(connection, POLLED_UNTIL, began)
        if began >= self._audit_due:
            found += self._audit()
            self._audit_due = began + conf.cloud.audit_interval
        return f"the last poll of Nova found {found} new outcomes"

    def _audit(self) -> int:
        """Find servers that have long been unchanged, and deleted ones that Nova archived."""
        cloud, found = self._context.cloud, 0
        with self._context.database.reading() as connection:
            unlisted = {server.uuid: server for server in servers.running(connection)}
        for page in nova.pages(cloud):
            found += self._store(nova.outcomes(page))
            for listed in page:
                unlisted.pop(listed["id"], None)
        for server in unlisted.values():
            # A list also leaves out the servers of a cell that is down, so ask for each.
            if not nova.exists(cloud, server.uuid):
                now = time.time()
                with self._context.database.writing() as connection:
                    (last,) = servers.find(connection, [server.uuid]) or [server]
                    gone = dataclasses.replace(last, seen=now, ended=now, deleted=True)
                    found += 0 if last.deleted else len(servers.record(connection, [gone]))
        return found

    def _store(self, reports: list[Sighting | Event]) -> int:
        with self._context.database.writing() as connection:
            news = servers.record(connection, reports)
        if failures := [failure for event in news for failure in self._failed_builds(event)]:
            with self._context.database.writing() as connection:
                news += servers.record(connection, failures)
        self._context.outcomes["poll"] += len(news)
        return len(news)

    def _failed_builds(self, event: Event) -> list[Event]:
        """A new server that is not where it was sent may have failed there. Its actions tell."""
        if event.kind != "placed":
            return []
        with self._context.database.reading() as connection:
            decision = decisions.latest(connection, event.server)
        if not decision or decision["move"] or decision["time"] < event.time - RECENT_SECONDS:
            return []
        if event.node in [host["host"] for host in decision["ranking"][:1]]:
            return []
        hosts = map(self._context.node_of, nova.failed_hosts(self._context.cloud, event.server))
        return [Event(event.server, "build_failed", event.time, host) for host in hosts]
