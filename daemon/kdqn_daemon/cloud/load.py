"""Matching Prometheus's series to hosts."""

import collections
import ipaddress
import re
from collections.abc import Callable, Iterator, Sequence

from kdqn_daemon import progress
from kdqn_daemon.cloud.prometheus import Prometheus, Sample
from kdqn_daemon.fleet.nodes import Host

# Rounding takes 1 - rate(idle) a little out of range. Far out, the query is wrong.
SLACK = 0.05
STEPS_A_QUERY = 72


def _short(name: str) -> str:
    try:
        return str(ipaddress.ip_address(name))
    except ValueError:
        return name.partition(".")[0]


def _owner_finder(hosts: Sequence[Host]) -> Callable[[str], str | None]:
    """A label may hold a host's name, with or without its domain, or its address; and a port."""
    owners = collections.defaultdict(set)
    for host in hosts:
        names = {host.facts.name.lower(), host.service.lower(), host.address} - {""}
        for alias in names | set(map(_short, names)):
            owners[alias].add(host.facts.uuid)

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
