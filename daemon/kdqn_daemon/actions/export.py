"""Everything that kdqn export learns about a cloud."""

import dataclasses
from collections.abc import Iterator

from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError
from kdqn_daemon.collector import hosts, load
from kdqn_daemon.collector.reader import Collector
from kdqn_daemon.fleet.history import History
from kdqn_daemon.simulation import anonymity, past
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case

WELL_MEASURED = 0.9


def read(
    cloud: Connection, conf: cfg.ConfigOpts, since: float, prometheus: str | None, hide_names: bool
) -> tuple[History, Case]:
    """A Prometheus that the user names must answer. The daemon's is only tried."""
    found = Collector(cloud, hosts.patterns(conf)).read(since)
    # The hazard of a Prometheus that fails would name it, and the gaps below say enough.
    found = dataclasses.replace(load.with_recent(found, conf, prometheus), hazards=found.hazards)
    history = anonymity.without_names(found) if hide_names else found
    gaps: list[str] = []
    url = prometheus or conf.prometheus.url
    try:
        case = past.takeover_of(history, _usage(found, conf, url, gaps) if url else ())
    except PrometheusError:
        if prometheus:
            raise
        gaps.append("Prometheus did not answer the query for CPU usage.")
        case = past.takeover_of(history)
    return history, dataclasses.replace(case, gaps=[*case.gaps, *gaps])


def _usage(
    history: History, conf: cfg.ConfigOpts, url: str, gaps: list[str]
) -> Iterator[tuple[int, dict[str, float]]]:
    """Adds to gaps once it has yielded everything."""
    client = Prometheus.from_config(conf, url)
    times = range(int(past.origin(history)), int(history.now) + 1, TICK_SECONDS)
    query, label = conf.hosts.load_query, conf.hosts.load_label
    of_cores = load.past_busy_shares(client, query, label, history.hosts, times)
    known = 0

    def counted() -> Iterator[tuple[int, dict[str, float]]]:
        nonlocal known
        for time, shares in of_cores:
            known += len(shares)
            yield time, shares

    yield from past.of_vcpus(history, counted(), times)
    if not known:
        gaps.append("Prometheus has no CPU usage for these hosts.")
    elif (share := known / len(times) / len(history.hosts)) < WELL_MEASURED:
        gaps.append(f"Prometheus has {share:.0%} of the CPU usage. The rest is given the mean.")
