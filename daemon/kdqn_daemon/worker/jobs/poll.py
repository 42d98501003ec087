"""The job that compares the records with Nova, so that no outcome depends on a notification."""

import dataclasses
import time

from kdqn_daemon.cloud import servers as nova
from kdqn_daemon.fleet.outcomes import Event, Sighting
from kdqn_daemon.store import decisions, hosts, servers, values
from kdqn_daemon.worker.context import Context

DAY = 86400
POLLED_UNTIL = "polled_until"
OVERLAP_SECONDS = 120  # covers clocks that disagree, and transactions that commit late
RECENT_SECONDS = 3600


class Poller:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._audit_due = time.monotonic()
        self._unchecked = 0  # servers that the last audit could not see

    def __call__(self) -> str:
        conf, began = self._context.conf, time.time()
        oldest = began - conf.database.retention_days * DAY
        with self._context.database.reading() as connection:
            polled_until = values.get(connection, POLLED_UNTIL, 0)
        if polled_until > began:  # the clock was set back
            polled_until = began - conf.cloud.poll_interval
        since = max(polled_until - OVERLAP_SECONDS, oldest)
        found = sum(
            self._store(nova.outcomes(page)) for page in nova.pages(self._context.cloud, since)
        )
        with self._context.database.writing() as connection:
            values.put(connection, POLLED_UNTIL, began)
        if (now := time.monotonic()) >= self._audit_due:
            # It lists every server, so one that fails is not repeated with each poll.
            self._audit_due = now + conf.cloud.audit_interval / 10
            found += self._audit()
            self._audit_due = now + conf.cloud.audit_interval
        note = f"the last poll of Nova found {found} new outcomes"
        if self._unchecked:
            note += f"; at the last audit, {self._unchecked} servers were in a cell that was down"
        return note

    def _audit(self) -> int:
        """Find servers that have long been unchanged, and deleted ones that Nova archived."""
        cloud, found = self._context.cloud, 0
        with self._context.database.reading() as connection:
            unlisted = {server.uuid: server for server in servers.running(connection)}
        for page in nova.pages(cloud):
            found += self._store(nova.outcomes(page))
            for listed in page:
                unlisted.pop(listed["id"], None)
        # A list also leaves out a cell that is down, where each question could take a minute.
        down = self._nodes_in_down_cells() if unlisted else set()
        missing = [server for server in unlisted.values() if server.node not in down]
        self._unchecked = len(unlisted) - len(missing)
        for server in missing:
            if not nova.exists(cloud, server.uuid):
                now = time.time()
                with self._context.database.writing() as connection:
                    (last,) = servers.find(connection, [server.uuid]) or [server]
                    gone = dataclasses.replace(last, seen=now, ended=now, deleted=True)
                    found += 0 if last.deleted else len(servers.record(connection, [gone]))
        return found

    def _nodes_in_down_cells(self) -> set[str]:
        down = nova.hosts_in_down_cells(self._context.cloud)
        with self._context.database.reading() as connection:
            return down | {
                host.facts.name for host in hosts.load(connection) if host.service in down
            }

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
        nodes = map(self._context.node_of, nova.failed_hosts(self._context.cloud, event.server))
        return [Event(event.server, "build_failed", event.time, node) for node in nodes]
