"""The job that works out the metrics of each zone: its room, its empty hosts and its watts."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from kdqn_daemon.backends.hosts import with_power
from kdqn_daemon.capacity import outlook
from kdqn_daemon.cloud import connection, flavors
from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.history import Flavor
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.worker.context import Context

Listed = Mapping[str, Any]  # a host, from the daemon's hosts command
# Each is a sum over a zone's hosts, of those for which it is known.
SUMS: dict[str, tuple[str, Callable[[Listed], float | None]]] = {
    "zone_hosts": ("Hosts that are enabled and up, or asleep.", lambda host: 1),
    "empty_hosts": (
        "Hosts that are awake and hold no server.",
        lambda host: host["state"] == "empty",
    ),
    "watts": ("Power, from each host's BMC or else its load.", lambda host: host["watts"]),
    "peak_watts": (
        "The most that the hosts counted in kdqn_watts can draw.",
        lambda host: host["watts"] and host["peak_watts"],
    ),
    "hosts_without_watts": ("Hosts that kdqn_watts leaves out.", lambda h: h["watts"] is None),
}


class HeadroomGauge:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._hosts: list[HostFacts] = []
        self._flavors: list[Flavor] = []
        self._read_at = -math.inf

    def __call__(self) -> None:
        metrics: list[Metric] = []
        try:
            listed = self._context.daemon("hosts")
            if self._context.conf.power.mode != "off":
                with self._context.database.reading() as database:
                    listed = with_power(database, listed)
            metrics += _of_hosts(list(listed.values()))
            if self._context.hosts and connection.is_configured(self._context.conf):
                self._read_flavors()
                metrics.append(self._headroom(listed))
        finally:  # what failed is unknown, and not as before
            self._context.zone_metrics = metrics

    def _read_flavors(self) -> None:
        context = self._context
        if time.monotonic() - self._read_at >= context.conf.cloud.inventory_interval:
            with connection.translating("read the flavors"):
                catalogue = flavors.Catalogue(context.cloud, context.hosts)
                self._flavors = catalogue.flavors()
            self._hosts = [host.facts for host in catalogue.hosts()]
            self._read_at = time.monotonic()

    def _headroom(self, listed: Mapping[str, Listed]) -> Metric:
        fleet = Fleet([host for host in self._hosts if host.uuid in listed])
        used = [listed[host.uuid]["used"] for host in fleet.hosts]
        by_class = {n: np.array([each.get(n, 0) for each in used]) for n in fleet.usage.classes}
        fleet.report(np.arange(len(used)), by_class)
        text = "Servers of a flavor that still fit, in the zones that could hold one."
        metric = GaugeMetricFamily("kdqn_headroom_servers", text, labels=["zone", "flavor"])
        zones = outlook.parts(fleet, "zone")
        for name, server, _ in self._flavors:
            now, at_most = (fit.places(fleet, server, if_empty=empty) for empty in (False, True))
            for zone, among in zones.items():
                if at_most[among].any():
                    metric.add_metric([zone, name], now[among].sum())
        return metric


def _of_hosts(hosts: Sequence[Listed]) -> Iterator[Metric]:
    zones = {zone: [h for h in hosts if h["zone"] == zone] for zone in {h["zone"] for h in hosts}}
    for name, (text, value) in SUMS.items():
        metric = GaugeMetricFamily(f"kdqn_{name}", text, labels=["zone"])
        for zone, members in zones.items():
            if known := [each for each in map(value, members) if each is not None]:
                metric.add_metric([zone], sum(known))
        yield metric
    text = "The share of a resource class that is not allocated."
    metric = GaugeMetricFamily("kdqn_free_ratio", text, labels=["zone", "resource"])
    for zone, members in zones.items():
        for name in {name for host in members for name in host["capacity"] if "@" not in name}:
            used, total = (
                sum(h[key].get(name, 0) for h in members) for key in ("used", "capacity")
            )
            if total:
                metric.add_metric([zone, name], 1 - used / total)
    yield metric
