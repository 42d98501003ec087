"""The job that tells this controller's serving process what any daemon has stored."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from kdqn_daemon.fleet.host import Status
from kdqn_daemon.fleet.outcomes import Event, ServerRecord
from kdqn_daemon.fleet.server import Request, Server
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.messages import Arrival, Departure, Lifetime
from kdqn_daemon.store import hosts, servers
from kdqn_daemon.worker.context import Context

T = TypeVar("T")
BATCH = 200  # the serving process ranks nothing while it reads a message
REMEMBERED = 5000
REMEMBERED_SECONDS = 7 * 86400
FRESH_SECONDS = 900  # an older failure, found late, says little about its host now


def _batches(items: list[T]) -> Iterator[list[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


class Feeder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._generation: str | None = None
        self._usage_generation: str | None = None
        self._last_event: int | None = None
        self._provider: dict[str, str] = {}  # by node or service name

    def __call__(self) -> None:
        with self._context.database.reading() as connection:
            generation, usage_generation = (
                hosts.generation(connection),
                hosts.usage_generation(connection),
            )
        if generation is None:  # the leader has not read the hosts yet
            return
        if generation != self._generation:
            self._send_hosts_and_servers()
            self._generation, self._usage_generation = generation, None
        while self._send_events():
            pass
        # After the servers, since Placement's figures already count them.
        if usage_generation != self._usage_generation:
            with self._context.database.reading() as connection:
                usage = hosts.usage(connection)
            usable = {host.uuid for host in self._context.hosts if host.is_usable}
            self._context.daemon(
                Commands.set_usage, usage={uuid: usage[uuid] for uuid in usable & usage.keys()}
            )
            self._usage_generation = usage_generation

    def _send_hosts_and_servers(self) -> None:
        context, began = self._context, time.time()
        first = self._last_event is None
        since = began - REMEMBERED_SECONDS if first else began
        with context.database.reading() as connection:
            last_event = servers.last_event(connection)
            inventory = hosts.load(connection)
            known = servers.running_since(connection, since)
        usable = [host for host in inventory if host.is_usable]
        # A host that sleeps keeps its cluster.
        listed = [dataclasses.replace(host, status=Status.UP) for host in usable]
        context.daemon(Commands.set_hosts, hosts=listed)
        context.hosts = inventory
        context.hosts_known.set()
        self._provider = {host.service: host.uuid for host in inventory}
        self._provider |= {host.name: host.uuid for host in inventory}
        if first:
            self._send_lifetimes([each for each in known if each.started >= since])
        running = [server for server in known if server.ended is None]
        self._send_servers(running)
        context.daemon(
            Commands.set_servers, servers=[server.uuid for server in running], before=began
        )
        if first:
            self._last_event = last_event

    def _send_lifetimes(self, recent: list[ServerRecord]) -> None:
        past = [Lifetime(e.uuid, e.resources, e.project, e.started, e.ended) for e in recent]
        for batch in _batches(past[-REMEMBERED:]):
            self._context.daemon(Commands.remember, servers=batch)

    def _send_events(self) -> bool:
        with self._context.database.reading() as connection:
            events = servers.events_after(connection, self._last_event or 0, BATCH)
            if not events:
                return False
            changed = servers.find(connection, {event.server for event in events.values()})
        # Failures first: the server that failed on one host may already run on the next.
        by_uuid = {server.uuid: server for server in changed}
        for event in events.values():
            if event.time > time.time() - FRESH_SECONDS:
                self._send_failure(event, by_uuid.get(event.server))
        self._send_servers(changed)
        self._last_event = max(events)
        return True

    def _send_failure(self, event: Event, server: ServerRecord | None) -> None:
        if event.kind == "rejected":
            request = event.request or Request(Server("", {}), move=server is not None)
            asked = request.server._replace(uuid=event.server)
            if server and not asked.resources:  # a live migration asks for what it has
                asked = asked._replace(resources=server.resources, project=server.project)
            self._context.daemon(Commands.rejected, request=request._replace(server=asked))
        elif event.kind == "build_failed" and event.node in self._provider:
            host = self._provider[event.node]
            self._context.daemon(Commands.build_failed, server=event.server, host=host)

    def _send_servers(self, records: Sequence[ServerRecord]) -> None:
        placed, gone = [], []
        for server in records:
            if server.ended is not None:
                gone.append(Departure(server.uuid, server.ended))
            elif host := self._provider.get(server.node or ""):
                placed.append(
                    Arrival(server.uuid, server.resources, server.project, server.started, host)
                )
        for batch in _batches(placed):
            self._context.daemon(Commands.servers_placed, servers=batch)
        for departures in _batches(gone):
            self._context.daemon(Commands.servers_gone, servers=departures)
