"""The hard limits: how many replicas a site may take, and what stops it taking more."""

import math

from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.sites import Amounts, ReplicaLimit, Site

UNLIMITED = 10**9


def room(app: App, site: Site) -> ReplicaLimit:
    """Quota is left out, since several sites can share one."""
    if broken := _broken_promise(app, site):
        return ReplicaLimit(0, broken)
    if app.replica.get("gpu_memory_gb") and "gpu_memory_gb" not in site.capacity:
        return ReplicaLimit(0, "no gpu_memory_gb")
    free = {name: total * (1 - site.load) for name, total in site.capacity.items()}
    rooms = [ReplicaLimit(app.max_replicas_per_site, "max_replicas_per_site")]
    if site.free_on_hosts is not None:
        rooms.append(site.free_on_hosts)
        free = {name: site.capacity[name] for name in free if name == "gpu_memory_gb"}
    rooms.append(_fit(app, free | {"bandwidth_mbps": site.bandwidth_mbps}, "free"))
    return min(rooms)


def quota(app: App, site: Site) -> ReplicaLimit:
    return _fit(app, site.quota, "the quota of")


def _fit(app: App, free: Amounts, kind: str) -> ReplicaLimit:
    needs = app.replica | {"instances": 1}
    rooms = [
        ReplicaLimit(
            max(math.floor(min(amount / needs[name], UNLIMITED) + 1e-9), 0), f"{kind} {name}"
        )
        for name, amount in free.items()
        if needs.get(name)
    ]
    return min(rooms, default=ReplicaLimit(UNLIMITED, "nothing"))


def _broken_promise(app: App, site: Site) -> str:
    for key, limit in app.sla.items():
        bound, _, figure = key.partition("_")
        actual = getattr(site, figure)
        if actual > limit if bound == "max" else actual < limit:
            return f"{figure} is {actual:g}, but {key} is {limit:g}"
    return ""
