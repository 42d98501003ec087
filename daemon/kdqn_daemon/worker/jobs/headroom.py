"""The job that works out the metrics of each zone: its room, its empty hosts and its watts."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from kdqn_daemon.actions.hosts import with_power
from kdqn_daemon.capacity import outlook, room
from kdqn_daemon.cloud import connection
from kdqn_daemon.fleet import evacuation, fit
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.host import Status
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.messages import HostState, HostUsage
from kdqn_daemon.store import history
from kdqn_daemon.worker.context import Context

# Each is a sum over a zone's hosts, of those for which it is known.
SUMS: dict[str, tuple[str, Callable[[HostUsage], float | None]]] = {
    "zone_hosts": ("Hosts that are enabled and up, or asleep.", lambda host: 1),
    "empty_hosts": (
        "Hosts that are awake and hold no server.",
        lambda host: host.state == HostState.EMPTY,
    ),
    "watts": ("Power, from each host's BMC or else its load.", lambda host: host.watts),
    "peak_watts": (
        "The most that the hosts counted in kdqn_watts can draw.",
        lambda host: host.watts and host.peak_watts,
    ),
    "hosts_without_watts": ("Hosts that kdqn_watts leaves out.", lambda h: h.watts is None),
}


def measure(context: Context) -> None:
    metrics: list[Metric] = []
    try:
        listed = context.daemon(Commands.hosts)
        if connection.is_configured(context.conf):
            with context.database.reading() as database:
                listed = with_power(database, listed)
                stored = history.load(database, only=[h.uuid for h in context.hosts if h.is_down])
            metrics += [*_down(stored), *([_headroom(stored, listed)] if stored.flavors else [])]
        metrics += _of_hosts(list(listed.values()))
    finally:  # what failed is unknown, and not as before
        context.zone_metrics = metrics


def _down(stored: History) -> Iterator[Metric]:
    counts = collections.Counter(each.host for each in stored.allocations)
    down = [h for h in stored.hosts if h.status == Status.DOWN or (h.is_down and counts[h.uuid])]
    text = "Hosts that are down, but for those that are disabled and empty."
    yield GaugeMetricFamily("kdqn_down_hosts", text, len(down))
    text = "The servers on each of those."
    metric = GaugeMetricFamily("kdqn_down_host_servers", text, labels=["host"])
    for host in down:
        metric.add_metric([host.name], counts[host.uuid])
    yield metric


def _headroom(stored: History, listed: Mapping[str, HostUsage]) -> Metric:
    """The serving process has the freshest usage, and the records have the dead hosts' servers."""
    fleet = stored.fleet()
    fleet.disabled |= fleet.row_of.keys() - listed.keys()
    known = [host.uuid for host in fleet.hosts if host.uuid in listed]
    used = {n: np.array([listed[h].used.get(n, 0) for h in known]) for n in fleet.usage.classes}
    fleet.report(fleet.rows_of(known), used)
    evacuation.allow_for_down_hosts(fleet)
    text = "Servers of a flavor that still fit, in the zones that could hold one."
    metric = GaugeMetricFamily("kdqn_headroom_servers", text, labels=["zone", "flavor"])
    zones = outlook.parts(fleet, "zone")
    for name, server, _ in stored.flavors:
        at_most = fit.free_slots(fleet, server, if_empty=True)
        for zone, among in zones.items():
            if at_most[among].any():
                metric.add_metric([zone, name], room.count(fleet, server, among))
    return metric


def _of_hosts(hosts: Sequence[HostUsage]) -> Iterator[Metric]:
    zones = {zone: [h for h in hosts if h.zone == zone] for zone in {h.zone for h in hosts}}
    for name, (text, value) in SUMS.items():
        metric = GaugeMetricFamily(f"kdqn_{name}", text, labels=["zone"])
        for zone, members in zones.items():
            if known := [each for each in map(value, members) if each is not None]:
                metric.add_metric([zone], sum(known))
        yield metric
    text = "The share of a resource class that is not allocated."
    metric = GaugeMetricFamily("kdqn_free_ratio", text, labels=["zone", "resource"])
    for zone, members in zones.items():
        for name in {name for host in members for name in host.capacity if "@" not in name}:
            used, total = (
                sum(getattr(h, key).get(name, 0) for h in members) for key in ("used", "capacity")
            )
            if total:
                metric.add_metric([zone, name], 1 - used / total)
    yield metric
