"""The job that keeps each application's shares of requests current.

It runs on every controller, since each has its own HAProxy with its own view of the sites.
"""

import dataclasses
import functools
import json
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kdqn_daemon.apps import strategies
from kdqn_daemon.apps.deployment import Deployment, Part
from kdqn_daemon.cloud import haproxy, heat
from kdqn_daemon.cloud.clouds import Clouds
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.cloud.demand import Meter, QueryCheck
from kdqn_daemon.cloud.heat_groups import HeatGroup
from kdqn_daemon.collector import sites
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.store import applications
from kdqn_daemon.worker.context import Context

VERSION = 1
THREADS = 8
LOAD_SECONDS = 300


@dataclasses.dataclass
class StackStatus:
    """What a stack's cloud said last. An API that is down does not mean that its servers are."""

    serving: int
    load: float | None = None
    load_read_at: float = -math.inf
    fault: str = ""


class Router:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._options = context.conf.applications
        self._clouds = Clouds()
        self._check = QueryCheck(context.conf.scaling.minute_seconds)
        self._seen: dict[str, StackStatus] = {}

    def __call__(self) -> str | None:
        with self._context.database.reading() as connection:
            deployments = applications.deployments(connection)
        if not deployments and not Path(self._options.routes_file).exists():
            return None
        self._read_stacks(deployments)
        faults, backends = [], None
        if self._options.haproxy_socket and deployments:
            try:
                backends = haproxy.backends(self._options.haproxy_socket)
            except KdqnError as error:
                faults.append(str(error))
        conf = self._context.conf
        meter = Meter(conf, time.time() / conf.scaling.minute_seconds, self._check)
        routes = {each.app.name: self._route(each, backends, meter) for each in deployments}
        with text.replacing(self._options.routes_file) as scratch:
            document = {"version": VERSION, "time": time.time(), "applications": routes}
            scratch.write_text(json.dumps(document, indent=2) + "\n")
        faults += [f"{name}: {fault}" for name, each in routes.items() for fault in each["faults"]]
        if faults:
            raise KdqnError("; ".join(faults))
        return f"{len(routes)} applications" if routes else None

    def _read_stacks(self, deployments: list[Deployment]) -> None:
        active = functools.cache(lambda *place: sites.active_servers(self._clouds.get(*place)))
        stacks = [(each, part) for each in deployments for part in each.parts]
        with ThreadPoolExecutor(THREADS, "routing") as pool:
            seen = list(pool.map(lambda pair: self._read_stack(pair[0], pair[1], active), stacks))
        self._seen = {part.stack: each for (_, part), each in zip(stacks, seen, strict=True)}

    def _read_stack(
        self, deployment: Deployment, part: Part, active: Callable[..., set[str]]
    ) -> StackStatus:
        last = self._seen.get(part.stack, StackStatus(part.replicas if part.built else 0))
        seen, site = dataclasses.replace(last, fault=""), part.site
        try:
            cloud = self._clouds.get(site.cloud, site.region)
            members = HeatGroup(cloud, deployment.target(part)).view().servers
            seen.serving = len(members.keys() & active(site.cloud, site.region))
            if "load" in deployment.weights and time.monotonic() - seen.load_read_at > LOAD_SECONDS:
                seen.load, seen.load_read_at = sites.read(cloud, site).load, time.monotonic()
        except heat.Missing:
            seen.serving = 0
        except CloudError as error:
            seen.fault = f"{site.name}: {error}"
        return seen

    def _route(
        self,
        deployment: Deployment,
        backends: dict[str, dict[str, haproxy.Server]] | None,
        meter: Meter,
    ) -> dict[str, Any]:
        app = deployment.app
        # If a site has moved to another zone, its new stack comes first and is the one that counts.
        seen = {part.site.name: self._seen[part.stack] for part in reversed(deployment.parts)}
        faults = [each.fault for each in seen.values() if each.fault]
        serving = {name: seen[name].serving for name in sorted(seen)}
        servers = backends.get(app.backend, {}) if app.backend and backends is not None else None
        if servers is not None:
            absent = [name for name in serving if name not in servers]
            faults += [f"HAProxy has no server {app.backend}/{name}" for name in absent]
            serving |= {name: 0 for name in serving if name in absent or not servers[name].up}
        try:
            demand = meter.total(app.demand_query) if app.demand_query else app.demand
        except KdqnError as error:
            demand = None
            faults.append(str(error))
        loads = {name: each.load for name, each in seen.items() if each.load is not None}
        shares = deployment.shares(serving, loads, demand)
        if servers and any(shares.values()):  # with nothing serving, weights of 0 help nobody
            try:
                haproxy.apply(self._options.haproxy_socket, app.backend, servers, shares)
            except KdqnError as error:
                faults.append(str(error))
        return {
            "strategy": strategies.spell(deployment.weights),
            "demand": demand,
            "overloaded": demand is not None and demand > sum(serving.values()),
            "sites": {name: {"replicas": serving[name], "share": shares[name]} for name in serving},
            "faults": faults,
        }
