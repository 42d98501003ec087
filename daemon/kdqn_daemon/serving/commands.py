"""The admin socket's commands. Each is safe to repeat.

The commands run on the thread that ranks, so the long ones give way to requests as they go.
"""

import asyncio
import importlib.metadata
import math
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import typed_json
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Resources
from kdqn_daemon.fleet.server import Request, Server
from kdqn_daemon.placement import goals, measurements
from kdqn_daemon.placement.events import EventHandler
from kdqn_daemon.placement.journal import DecisionRecord
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.placer import Placer
from kdqn_daemon.placement.strategies import Labels
from kdqn_daemon.placement.tiers import ForSleep, Wishes
from kdqn_daemon.serving import messages
from kdqn_daemon.serving.fixed_goal import FixedGoal
from kdqn_daemon.serving.messages import HostState
from kdqn_daemon.serving.supervisor import Supervisor
from nova_kdqn import names, protocol

T = TypeVar("T")
TURN_SECONDS, BUSY_SHARE = 0.0001, 0.25
VERSION = importlib.metadata.version("nova-kdqn")


async def _giving_way(items: Sequence[T]) -> AsyncIterator[T]:
    """Give way to requests often, but keep a share of the time when they never let up."""
    until = time.perf_counter() + TURN_SECONDS
    for item in items:
        yield item
        if (paused := time.perf_counter()) > until:
            await asyncio.sleep(0)
            now = time.perf_counter()
            until = now + max(TURN_SECONDS, BUSY_SHARE * (now - paused))


class Commands:
    """Every public method is a command. Its annotations check its arguments and its result."""

    def __init__(
        self,
        placer: Placer,
        fixed_goal: FixedGoal,
        supervisor: Supervisor,
        configuration_problems: Callable[[], list[str]],
    ) -> None:
        self._placer, self._lifecycle, self._fleet = placer, placer.lifecycle, placer.fleet
        self._fixed_goal, self._supervisor, self._events = (
            fixed_goal,
            supervisor,
            EventHandler(placer),
        )
        self._configuration_problems = configuration_problems
        self._configured_model = placer.lifecycle.ranker.model
        self._run, self._started = uuid.uuid4().hex, placer.clock.now()

    def _names(self, hosts: set[str]) -> list[str]:
        return sorted(host.name for host in self._fleet.hosts if host.uuid in hosts)

    def _latency_ms(self) -> dict[str, float]:
        """From a connection's arrival to its reply, over the latest requests."""
        if not (seconds := self._placer.latencies):
            return {}
        median, tail = np.percentile(seconds, [50, 99]).tolist()
        return {"p50": round(1000 * median, 2), "p99": round(1000 * tail, 2)}

    async def status(self) -> messages.DaemonStatus:
        placer, ranker, supervisor = self._placer, self._lifecycle.ranker, self._supervisor
        now = placer.clock.now()
        placer.expire(now)
        return messages.DaemonStatus(
            run=self._run,
            version=VERSION,
            protocol=protocol.VERSION,
            uptime_seconds=round(now - self._started),
            mode=placer.settings.mode,
            strategy=placer.settings.strategy,
            **vars(await self.goal()),
            model=ranker.model.fingerprint,
            hosts=len(self._fleet.hosts),
            clusters=len(ranker.clusters),
            servers=len(self._events.servers),
            pending=len(self._fleet.bookings),
            latency_ms=self._latency_ms(),
            counters={**placer.counters, "worker_restarts": supervisor.restarts},
            lacking_inputs=measurements.lacking_inputs(self._fleet),
            penalised_hosts=self._names(placer.failures.penalised(now)),
            buried_hosts=self._names(placer.failures.buried),
            worker=supervisor.fault or "running",
            configuration_problems=self._configuration_problems(),
            notes=supervisor.notes,
        )

    async def clusters(self) -> list[messages.NamedCluster]:
        name_of = {host.uuid: host.name for host in self._fleet.hosts}
        return [
            messages.NamedCluster(*cluster, [name_of.get(host, host) for host in cluster.hosts])
            for cluster in self._lifecycle.ranker.clusters
        ]

    async def hosts(self) -> dict[str, messages.HostUsage]:
        """Return each host's capacity and usage by class, with its bookings counted."""
        # A copy, since the hosts may change while this gives way.
        fleet, placer, now = self._fleet.copy(), self._placer, self._placer.clock.now()
        used = dict(zip(fleet.usage.classes, fleet.usage.used.tolist(), strict=True))
        loads = (placer.measurements.busy_cores(fleet, now) / fleet.cores).tolist()
        in_use, ranker = fleet.in_use.tolist(), self._lifecycle.ranker
        states = dict.fromkeys(placer.failures.penalised(now), HostState.PENALISED)
        states |= dict.fromkeys(placer.failures.buried, HostState.BURIED)
        states |= dict.fromkeys(fleet.asleep, HostState.ASLEEP)
        listed = {}
        async for row, host in _giving_way(list(enumerate(fleet.hosts))):
            load = None if math.isnan(loads[row]) else loads[row]
            listed[host.uuid] = messages.HostUsage(
                host.name,
                host.zone,
                host.capacity,
                used={name: used[name][row] for name in host.capacity},
                servers=len(fleet.servers_on(row)),
                state=states.get(host.uuid, HostState.IN_USE if in_use[row] else HostState.EMPTY),
                aggregates=host.aggregates,
                cluster=ranker.cluster(fleet, row),
                load=load,
                watts=host.watts(load if in_use[row] else load or 0),
                peak_watts=host.peak_watts,
            )
        return listed

    async def huge_pages(self) -> dict[str, float]:
        """Return the MB that hosts have in huge pages, by name, as far as Nova has told."""
        return self._placer.known_hosts.huge_pages_mb

    async def explain(self, server: str) -> DecisionRecord | None:
        """Return the server's latest decision record."""
        decision = self._placer.journal.latest(server)
        return decision.whole() if decision else None

    async def records(self, after: int, limit: int) -> messages.Records:
        decisions = _giving_way(self._placer.journal.after(after, limit))
        return messages.Records(self._run, [typed_json.dumps(d.whole()) async for d in decisions])

    async def goal(
        self, weights: dict[str, float] | None = None, free: bool = False
    ) -> messages.GoalInForce:
        """Fix or free the goal of auto. Return the goal of a request that names no strategy."""
        if free or weights is not None:
            self._fixed_goal.set(None if weights is None else goals.from_weights(weights))
        lifecycle, strategy = self._lifecycle, self._placer.settings.strategy
        lifecycle.review_goal(self._placer.clock.now())
        reason = lifecycle.goal_reason(strategy)
        if strategy != "auto" and lifecycle.feedback.fixed:
            reason += "; the fixed goal holds only for requests that ask for auto"
        return messages.GoalInForce(lifecycle.goal(strategy)._asdict(), reason)

    async def set_hosts(self, hosts: list[Host]) -> None:
        """Replace the inventory with these hosts."""
        self._placer.known_hosts.set_hosts(hosts)

    async def set_usage(self, usage: dict[str, Resources]) -> None:
        """Take Placement's usage, by host, of the classes that Nova's requests do not report."""
        async for host, used in _giving_way(list(usage.items())):
            self._events.usage(host, used)

    async def set_load(self, busy: dict[str, float]) -> None:
        """Replace each host's busy share of its cores. A host that is left out is unknown."""
        self._placer.measurements.from_prometheus(busy, self._placer.clock.now())
        self._placer.measure()

    async def servers_placed(self, servers: list[messages.Arrival]) -> None:
        """These servers run on these hosts now."""
        async for each in _giving_way(servers):
            server = Server(each.uuid, each.resources, each.project)
            self._events.placed(server, each.host, each.started)

    async def servers_gone(self, servers: list[messages.Departure]) -> None:
        """These servers were deleted, or lost their host."""
        async for server in _giving_way(servers):
            self._events.gone(server.uuid, server.ended)

    async def set_servers(self, servers: list[str], before: float) -> None:
        """Forget every other server that was last reported before that time."""
        async for server in _giving_way(list(self._events.servers - set(servers))):
            self._events.unlisted(server, before)

    async def remember(self, servers: list[messages.Lifetime]) -> None:
        """Learn from the lifetimes of servers from before this process began."""
        async for past in _giving_way(servers):
            server = Server(past.uuid, past.resources, past.project)
            self._events.lifetime(server, past.started, past.ended)

    async def build_failed(self, server: str, host: str | None = None) -> None:
        """Count that against the host, or else against the one that ranked first."""
        self._events.build_failed(server, host)

    async def rejected(self, request: Request) -> None:
        """Nova found no host for it. Its server is one of those that it asked for."""
        self._events.rejected(*request)

    async def load_model(self, path: str | None) -> str:
        """Serve that model, or with no path the configured one. Returns its fingerprint."""
        model = await asyncio.to_thread(Model.load, path) if path else self._configured_model
        self._lifecycle.use_model(model)
        return model.fingerprint

    async def set_app_strategies(self, strategies: dict[str, dict[str, str]]) -> None:
        """Say what each kdqn:app label means, by project."""
        used = {strategy for labels in strategies.values() for strategy in labels.values()}
        if unknown := used - set(names.STRATEGIES):
            raise KdqnError(f"Unknown strategy {unknown.pop()!r}")
        self._placer.app_strategies = strategies

    async def app_strategies(self) -> Labels:
        return self._placer.app_strategies

    async def set_wishes(self, wishes: Wishes, for_sleep: ForSleep) -> None:
        """Take what the planners ask of placement."""
        self._placer.wishes = wishes
        self._placer.for_sleep = for_sleep if any(for_sleep) else None

    async def set_notes(self, notes: dict[str, str]) -> None:
        """Take the worker's lines for kdqn status, which also show that it lives."""
        self._supervisor.hear(notes)
