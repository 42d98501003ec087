"""The admin socket's commands; docs/architecture.md lists them.

They run on the thread that ranks, so the long ones give way to requests as they go.
"""

import asyncio
import importlib.metadata
import json
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Any, TypeVar

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts, ServerFacts
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.history import LONG_LIFE_SECONDS
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.placer import Placer
from nova_kdqn import names, protocol

T = TypeVar("T")
Json = dict[str, Any]
TURN_SECONDS, BUSY_SHARE = 0.0001, 0.25
VERSION = importlib.metadata.version("nova-kdqn")


async def _gently(items: Sequence[T]) -> AsyncIterator[T]:
    """Give way to requests often, but keep a share of the time when they never let up."""
    until = time.perf_counter() + TURN_SECONDS
    for item in items:
        yield item
        if (paused := time.perf_counter()) > until:
            await asyncio.sleep(0)
            now = time.perf_counter()
            until = now + max(TURN_SECONDS, BUSY_SHARE * (now - paused))


class Commands:
    """Every public method is a command."""

    def __init__(self, placer: Placer) -> None:
        self._placer, self._ranker, self._pool = placer, placer.ranker, placer.ranker.pool
        self._configured_model = placer.ranker.model
        self._run, self._started = uuid.uuid4().hex, placer.clock()
        self._reported_at: dict[str, float] = {}
        self._notes: dict[str, str] = {}

    def _names(self, hosts: set[str]) -> list[str]:
        return sorted(host.name for host in self._pool.hosts if host.uuid in hosts)

    def _latency_ms(self) -> dict[str, float]:
        """From a connection's arrival to its reply, over the latest requests."""
        if not (seconds := self._placer.latencies):
            return {}
        median, tail = np.percentile(seconds, [50, 99]).tolist()
        return {"p50": round(1000 * median, 2), "p99": round(1000 * tail, 2)}

    async def status(self) -> Json:
        placer = self._placer
        now = placer.clock()
        placer.expire(now)
        return {
            "run": self._run,
            "version": VERSION,
            "protocol": protocol.VERSION,
            "uptime_seconds": round(now - self._started),
            "mode": placer.settings.mode,
            "strategy": placer.settings.strategy,
            **await self.goal(),
            "model": self._ranker.model.fingerprint,
            "hosts": len(self._pool.hosts),
            "clusters": len(self._ranker.clusters),
            "servers": len(self._reported_at),
            "pending": len(placer.ledger),
            "latency_ms": self._latency_ms(),
            "counters": dict(placer.counters),
            "lacking_inputs": placer.inventory.lacking_inputs(),
            "penalised_hosts": self._names(placer.failures.penalised(now)),
            "buried_hosts": self._names(placer.failures.buried),
            "notes": self._notes,
        }

    async def clusters(self) -> list[Json]:
        name_of = {host.uuid: host.name for host in self._pool.hosts}
        return [
            {**cluster._asdict(), "names": [name_of.get(host, host) for host in cluster.hosts]}
            for cluster in self._ranker.clusters
        ]

    async def explain(self, server: str) -> Json | None:
        decision = self._placer.journal.latest(server)
        return decision.record() if decision else None

    async def records(self, after: int, limit: int) -> Json:
        """Each record is a JSON text, since encoding them all at once would hold up a request."""
        decisions = _gently(self._placer.journal.after(after, limit))
        return {"run": self._run, "records": [json.dumps(d.record()) async for d in decisions]}

    async def goal(self, weights: dict[str, float] | None = None, free: bool = False) -> Json:
        feedback = self._ranker.feedback
        if free or weights is not None:
            feedback.fixed = None if weights is None else goals.from_weights(weights)
        return {"goal": feedback.goal._asdict(), "goal_reason": feedback.reason}

    async def set_hosts(self, hosts: list[Json]) -> None:
        self._placer.inventory.set_hosts([HostFacts(**host) for host in hosts])

    async def set_load(self, busy: dict[str, float]) -> None:
        shares = {host: float(share) for host, share in busy.items()}
        self._placer.inventory.set_load(shares, self._placer.clock())

    async def servers_placed(self, servers: list[Json]) -> None:
        async for fields in _gently(servers):
            self._place(ServerFacts(**fields))

    def _place(self, server: ServerFacts) -> None:
        placer, history, now = self._placer, self._ranker.history, self._placer.clock()
        row, decision = self._pool.row_of.get(server.host), placer.journal.latest(server.uuid)
        # While a move is pending, a repeated report of the source is not its outcome.
        is_news = self._pool.place_of(server.uuid) != (row, resources.size(server.resources))
        if is_news:
            placer.settle(server.uuid, server.host)
        if row is None:
            return
        self._reported_at[server.uuid] = now
        if not is_news:
            return
        outlook = (
            decision.outlook
            if decision
            else history.outlook(resources.size(server.resources), server.project)
        )
        self._pool.add(
            server.uuid,
            row,
            resources.size(server.resources),
            server.project,
            outlook.lasting,
            server.started,
        )
        if now - server.started < LONG_LIFE_SECONDS:
            history.started(server.uuid, outlook, server.started)
        if decision:
            decision.landed = {"uuid": server.host, "host": self._pool.hosts[row].name}

    async def servers_gone(self, servers: list[Json]) -> None:
        async for server in _gently(servers):
            self._forget(server["uuid"], float(server["ended"]))

    def _forget(self, server: str, ended: float) -> None:
        self._placer.settle(server)
        self._pool.remove(server)
        self._ranker.history.ended(server, ended)
        self._reported_at.pop(server, None)

    async def set_servers(self, servers: list[str], before: float) -> None:
        async for server in _gently(list(self._reported_at.keys() - servers)):
            if self._reported_at.get(server, before) < before:
                self._forget(server, before)

    async def remember(self, servers: list[Json]) -> None:
        now = self._placer.clock()
        async for past in _gently(servers):
            size = Size(past["vcpus"], past["memory_mb"], past["disk_gb"])
            if size.vcpus and size.memory_mb and now - past["started"] >= LONG_LIFE_SECONDS:
                ended = now if past["ended"] is None else past["ended"]
                self._ranker.history.remember(size, past["project"], past["started"], ended)

    async def build_failed(self, server: str, host: str | None = None) -> None:
        if host is None and (decision := self._placer.journal.latest(server)):
            host = decision.hosts[0]["uuid"] if decision.fields["mode"] == "active" else None
        self._placer.settle(server)
        if host:
            self._placer.failures.add(host, self._placer.clock())

    async def rejected(
        self, server: str, size: list[float] | None = None, project: str = ""
    ) -> None:
        now = self._placer.clock()
        self._placer.settle(server)
        self._ranker.feedback.note_rejection(now)
        # When Placement offers no host, Nova never asks us. Yet that flavor needs room the most.
        if size and not self._placer.journal.latest(server):
            self._ranker.history.request(Size(*size), project, now)

    async def load_model(self, path: str | None) -> str:
        model = await asyncio.to_thread(Model.load, path) if path else self._configured_model
        self._ranker.use(model)
        return model.fingerprint

    async def set_app_strategies(self, strategies: dict[str, dict[str, str]]) -> None:
        used = {strategy for labels in strategies.values() for strategy in labels.values()}
        if unknown := used - set(names.STRATEGIES):
            raise KdqnError(f"Unknown strategy {unknown.pop()!r}")
        self._placer.app_strategies = strategies

    async def set_notes(self, notes: dict[str, str]) -> None:
        self._notes = dict(notes)
