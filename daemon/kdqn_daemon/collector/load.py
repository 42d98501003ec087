"""CPU load from Prometheus, matched to hosts and servers."""

import collections
import dataclasses
import ipaddress
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from oslo_config import cfg

from kdqn_daemon import progress
from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError, Sample
from kdqn_daemon.fleet.history import SAMPLE_SECONDS, SAMPLES, History, Samples
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.usage import Amounts

# Rounding takes 1 - rate(idle) a little out of range. Far out, the query is wrong.
SLACK = 0.05
STEPS_A_QUERY = 72
NO_SERVER_LOAD = "[rebalancing] server_load_query matches no server, so each has its host's load."


def _short(name: str) -> str:
    try:
        return str(ipaddress.ip_address(name))
    except ValueError:
        return name.partition(".")[0]


def _owner_finder(hosts: Sequence[Host]) -> Callable[[str], str | None]:
    """A label may hold a host's name, with or without its domain, or its address; and a port."""
    owners = collections.defaultdict(set)
    for host in hosts:
        names = {host.name.lower(), host.service.lower(), host.address} - {""}
        for alias in names | set(map(_short, names)):
            owners[alias].add(host.uuid)

    def owner(label: str) -> str | None:
        name = re.sub(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", r"\1\2", label.lower())
        found = owners.get(name) or owners.get(_short(name), set())
        return next(iter(found)) if len(found) == 1 else None

    return owner


def _keep(shares: dict[str, float], host: str | None, value: float) -> None:
    if host and -SLACK <= value <= 1 + SLACK:
        shares[host] = max(shares.get(host, 0), min(value, 1))


def busy_shares(samples: Sequence[Sample], label: str, hosts: Sequence[Host]) -> dict[str, float]:
    """Return each host's busy share of its cores, by UUID. A host without one is left out."""
    owner = _owner_finder(hosts)
    shares: dict[str, float] = {}
    for sample in samples:
        _keep(shares, owner(sample.labels.get(label, "")), sample.value)
    return shares


def past_busy_shares(
    prometheus: Prometheus, query: str, label: str, hosts: Sequence[Host], times: range
) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield those of the times for which Prometheus has a figure, each with its busy_shares."""
    owner = _owner_finder(hosts)
    for first in progress.track(range(0, len(times), STEPS_A_QUERY), "CPU usage", unit="query"):
        part = times[first : first + STEPS_A_QUERY]
        by_time: dict[int, dict[str, float]] = collections.defaultdict(dict)
        for series in prometheus.range(query, part[0], part[-1], part.step):
            host = owner(series.labels.get(label, ""))
            for time, value in series.points:
                _keep(by_time[round(time)], host, value)
        yield from by_time.items()


def matters(hosts: Sequence[Host]) -> bool:
    return any(host.size.vcpus > host.cores for host in hosts)


def with_recent(history: History, conf: cfg.ConfigOpts, url: str | None = None) -> History:
    """Add the last hours' load. If that should be known and matters, but is not, it is a hazard."""
    if not ((url := url or conf.prometheus.url) and conf.hosts.load_query):
        return history
    client = Prometheus.from_config(conf, url)
    now, hosts = int(history.now), np.full((len(history.hosts), SAMPLES), np.nan)
    times = range(now - (SAMPLES - 1) * SAMPLE_SECONDS, now + 1, SAMPLE_SECONDS)
    query, label = conf.hosts.load_query, conf.hosts.load_label
    try:
        for moment, shares in past_busy_shares(client, query, label, history.hosts, times):
            busy = [shares.get(host.uuid, np.nan) * host.cores for host in history.hosts]
            hosts[:, (now - moment) // SAMPLE_SECONDS] = np.round(busy, 2)
        if np.isnan(hosts[:, 0]).all():
            raise PrometheusError("Prometheus has no fresh answer to [hosts] load_query for a host")
        servers = _of_servers(client, conf, history, times)
    except PrometheusError as error:
        if not matters(history.hosts):
            return history
        hazards = [*history.hazards, f"{error}."]
        return dataclasses.replace(history, load=Samples(hosts * np.nan, {}), hazards=hazards)
    gaps = [NO_SERVER_LOAD] * bool(conf.rebalancing.server_load_query and not servers)
    return dataclasses.replace(history, load=Samples(hosts, servers), gaps=[*history.gaps, *gaps])


def of_servers_now(conf: cfg.ConfigOpts, history: History) -> dict[str, float]:
    """Return the busy cores of the servers that are measured singly. Raises PrometheusError."""
    if not conf.rebalancing.server_load_query:
        return {}
    times = range(int(history.now), int(history.now) + 1, SAMPLE_SECONDS)
    found = _of_servers(Prometheus.from_config(conf), conf, history, times)
    return {uuid: float(own[0]) for uuid, own in found.items()}


def past_server_load(
    client: Prometheus, conf: cfg.ConfigOpts, history: History, times: range
) -> Iterator[tuple[str, list[tuple[float, float]]]]:
    """Yield a server's UUID, and times with its busy cores. A server may come several times."""
    query, label = conf.rebalancing.server_load_query, conf.rebalancing.server_load_label
    for first in range(0, len(times) if query else 0, STEPS_A_QUERY):
        part = times[first : first + STEPS_A_QUERY]
        for series in client.range(query, part[0], part[-1], part.step):
            names = [series.labels.get(label)] if label else series.labels.values()
            if uuid := next((name for name in names if name in history.by_server), None):
                yield uuid, series.points


def _of_servers(
    client: Prometheus, conf: cfg.ConfigOpts, history: History, times: range
) -> dict[str, Amounts]:
    found: dict[str, Amounts] = {}
    for uuid, points in past_server_load(client, conf, history, times):
        own = found.setdefault(uuid, np.full(SAMPLES, np.nan))
        for moment, cores in points:  # a server that moved has two series
            age = round((times[-1] - moment) / times.step)
            own[age] = np.fmax(own[age], round(max(cores, 0), 2))
    return {uuid: own for uuid, own in sorted(found.items()) if own[0] >= 0}
