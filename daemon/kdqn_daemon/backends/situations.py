"""Everything that the rebalancer's planner is told, from a live cloud or from an export."""

import contextlib
import dataclasses
import time
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.cloud import connection, inventory, load, movable, servers
from kdqn_daemon.cloud import history as cloud_history
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.cloud.listing import Listing
from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.usage import Amounts
from kdqn_daemon.placement import goals, strategies
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing import limits, recall
from kdqn_daemon.rebalancing.load import SAMPLE_SECONDS, SAMPLES, Samples
from kdqn_daemon.rebalancing.moves import Record
from kdqn_daemon.rebalancing.situation import Situation, Strategy
from kdqn_daemon.serving import control
from kdqn_daemon.simulation import cases, exports
from nova_kdqn import names

DOMAIN_KEY = "kdqn:migration_domain"
NO_LOAD = "No CPU load is known, so no host is relieved, and none is given more vCPUs than cores."
NO_SERVER_LOAD = "[rebalancing] server_load_query matches no server, so each has its host's load."

Json = Mapping[str, Any]


class Placing(NamedTuple):
    """How servers are placed, which moves must agree with."""

    strategy: Strategy
    model: Model
    goal_of_auto: Goal | None = None
    labels: strategies.Labels = types.MappingProxyType({})
    is_shadow: bool = False


class Reading(NamedTuple):
    situation: Situation
    history: History

    @property
    def warnings(self) -> list[str]:
        """The gaps that bear on whether a move is safe."""
        return [gap for gap in self.history.gaps if "load" in gap or "Neutron" in gap]


def placing(conf: cfg.ConfigOpts, model: Model, *, need_daemon: bool = False) -> Placing:
    """Ask the daemon, whose strategy and goal change as it runs, or else go by the file."""
    with contextlib.suppress(*[] if need_daemon else [control.DaemonUnreachable]):
        status = control.call(conf.socket_path, "status")
        goal = Goal(**status["goal"]) if status["strategy"] == "auto" else None
        labels = control.call(conf.socket_path, "app_strategies")
        return Placing(status["strategy"], model, goal, labels, status["mode"] == "shadow")
    fixed = goals.parse(conf.placement.goal) if conf.placement.goal else None
    return Placing(conf.strategy, model, fixed)


def exported(folder: Path | str, conf: cfg.ConfigOpts, how: Placing) -> Reading:
    history = exports.read_history(folder)
    samples = _exported_samples(Path(folder), history)
    found = recall.situation(
        history, how.model, how.strategy, options.limits(conf), (), samples, how.goal_of_auto
    )
    excluded = conf.rebalancing.excluded_projects, conf.rebalancing.excluded_flavors
    held = {
        stay.server.uuid: "its project or flavor has opted out"
        for stay in history.stays
        if stay.server.project in excluded[0] or stay.flavor in excluded[1]
    }
    return _reading(dataclasses.replace(found, held={**held, **found.held}), history)


def _exported_samples(folder: Path, history: History) -> Samples | None:
    if not (folder / exports.USAGE).exists():
        return None
    case = cases.read_case(folder / exports.FLEET, folder / exports.TRACE, folder / exports.USAGE)
    assert case.usage is not None
    trace, last = case.trace, int(min(history.now, case.trace.start[-1]) // SAMPLE_SECONDS)
    ticks = last - np.arange(SAMPLES)
    shares = np.where(ticks[:, None] < 0, np.nan, case.usage[ticks % len(case.usage)]).T
    row_of = {host.facts.name: row for row, host in enumerate(history.hosts)}
    rows = np.array([row_of.get(host, -1) for host in trace.host])
    (running,) = ((trace.start <= history.now) & (trace.end > history.now) & (rows >= 0)).nonzero()
    busy = shares[trace.series[running]] * trace.size[running, :1]
    hosts = np.zeros((len(row_of), SAMPLES))
    np.add.at(hosts, rows[running], busy)
    return Samples(hosts, dict(zip(trace.names[running], busy, strict=True)))


def _reading(situation: Situation, history: History) -> Reading:
    is_overcommitted = any(host.size.vcpus > host.cores for host in situation.fleet.hosts)
    gaps = [NO_LOAD] * (situation.samples is None and is_overcommitted)
    return Reading(situation, dataclasses.replace(history, gaps=[*history.gaps, *gaps]))


class Live:
    """Keep one for repeated reads. Each raises KdqnError unless it has seen the whole cloud."""

    def __init__(self, conf: cfg.ConfigOpts, cloud: Connection) -> None:
        self._conf, self._cloud = conf, cloud
        self._listing = Listing(cloud, conf.cloud.audit_interval)

    def read(
        self,
        how: Placing,
        records: Sequence[Record],
        *,
        need_load: bool = True,
        opt_outs: bool = True,
    ) -> Reading:
        conf, cloud, since = self._conf, self._cloud, time.time() - limits.MEMORY_SECONDS
        if down := servers.hosts_in_down_cells(cloud):
            raise CloudError(f"Cannot see the whole cloud: the cell of {min(down)} is down")
        listed = self._listing.read(since)
        patterns = {cost: conf.hosts[cost] for cost in inventory.RUNNING_COSTS}
        history = cloud_history.read(cloud, since, patterns=patterns, listed=listed)
        with connection.translating("read the server groups and aggregates"):
            history, soft = _with_every_group(history, cloud_history.server_groups(cloud))
            aggregates = connection.get_json(cloud.compute, "/os-aggregates", "2.53")["aggregates"]
        try:
            samples = self._samples(history)
        except PrometheusError as error:
            samples, gaps = None, [*history.gaps, f"{error}."]
            if any(host.facts.size.vcpus > host.facts.cores for host in history.hosts):
                if need_load:
                    raise
                samples = Samples(np.full((len(history.hosts), SAMPLES), np.nan), {})
            history = dataclasses.replace(history, gaps=gaps)
        else:
            if samples and conf.rebalancing.server_load_query and not samples.servers:
                history = dataclasses.replace(history, gaps=[*history.gaps, NO_SERVER_LOAD])
        allowed = options.limits(conf)
        found = recall.situation(
            history, how.model, how.strategy, allowed, records, samples, how.goal_of_auto
        )
        labels = _by_host(history, aggregates)
        closed = {host for host in labels if opt_outs and movable.says_no(labels[host])}
        held, named = {}, _valid({h: each.get(names.STRATEGY_KEY) for h, each in labels.items()})
        for uuid, resident in found.fleet.servers.items():
            if why := self._hindrance(listed.get(uuid), resident.host in closed, opt_outs):
                held[uuid] = why
            else:
                named |= _valid({uuid: _strategy(listed[uuid], how.labels)})
        domains = {host: each[DOMAIN_KEY] for host, each in labels.items() if DOMAIN_KEY in each}
        situation = dataclasses.replace(
            found, held=held, closed=closed, strategies=named, domains=domains, soft_groups=soft
        )
        return _reading(situation, history)

    def _hindrance(self, server: Json | None, is_closed: bool, opt_outs: bool) -> str | None:
        if server is None or server["status"] == "DELETED":
            return "it is only an allocation in Placement, as an unconfirmed resize leaves"
        if (why := movable.obstacle(server)) or not opt_outs:
            return why
        excluded = self._conf.rebalancing.excluded_projects, self._conf.rebalancing.excluded_flavors
        return "its aggregate has opted out" if is_closed else movable.opt_out(server, *excluded)

    def _samples(self, history: History) -> Samples | None:
        """Raises PrometheusError if load should be known, but is not."""
        conf, facts = self._conf, [host.facts for host in history.hosts]
        if not (conf.prometheus.url and conf.hosts.load_query):
            return None
        client, now = Prometheus.from_config(conf), int(history.now)
        times = range(now - (SAMPLES - 1) * SAMPLE_SECONDS, now + 1, SAMPLE_SECONDS)
        hosts = np.full((len(facts), SAMPLES), np.nan)
        for moment, shares in load.past_busy_shares(
            client, conf.hosts.load_query, conf.hosts.load_label, history.hosts, times
        ):
            busy = [shares.get(host.uuid, np.nan) * host.cores for host in facts]
            hosts[:, (now - moment) // SAMPLE_SECONDS] = busy
        if np.isnan(hosts[:, 0]).all():
            raise PrometheusError("Prometheus has no fresh answer to [hosts] load_query for a host")
        by_server: dict[str, Amounts] = {}
        running = {stay.server.uuid for stay in history.stays}
        query, label = conf.rebalancing.server_load_query, conf.rebalancing.server_load_label
        for series in client.range(query, times[0], now, SAMPLE_SECONDS) if query else ():
            names = {series.labels.get(label)} if label else series.labels.values()
            if not (uuid := next((name for name in names if name in running), None)):
                continue
            own = by_server.setdefault(uuid, np.full(SAMPLES, np.nan))
            for moment_of_point, cores in series.points:  # a server that moved has two series
                age = round((now - moment_of_point) / SAMPLE_SECONDS)
                own[age] = np.fmax(own[age], max(cores, 0))
        return Samples(hosts, {uuid: own for uuid, own in by_server.items() if own[0] >= 0})


def _with_every_group(history: History, groups: Sequence[Json]) -> tuple[History, set[str]]:
    """Take soft and lenient groups as strict ones, so that no move undoes what a tenant asked."""
    lenient = [group for group in groups if not cloud_history.is_strict(group)]
    policies = {group["id"]: group["policy"].removeprefix("soft-") for group in lenient}
    group_of = {member: group["id"] for group in lenient for member in group["members"]}
    stays = [
        stay._replace(server=stay.server._replace(group=group, policy=policies[group]))
        if (group := group_of.get(stay.server.uuid))
        else stay
        for stay in history.stays
    ]
    return dataclasses.replace(history, stays=stays), set(policies)


def _by_host(history: History, aggregates: Sequence[Json]) -> dict[str, dict[str, str]]:
    """Return each host's metadata. The smallest aggregate is believed, but any may opt out."""
    by_service: dict[str, dict[str, str]] = {}
    for aggregate in sorted(
        aggregates, key=lambda a: (movable.says_no(a["metadata"]), -len(a["hosts"]), a["name"])
    ):
        for service in aggregate["hosts"]:
            by_service.setdefault(service, {}).update(aggregate["metadata"])
    return {host.facts.uuid: by_service.get(host.service, {}) for host in history.hosts}


def _strategy(server: Json, labels: strategies.Labels) -> str | None:
    def asked(key: str) -> str:
        hinted = (server.get("scheduler_hints") or {}).get(key) or [""]
        return server["flavor"].get("extra_specs", {}).get(key) or str(hinted[0])

    scopes = (labels.get(scope, {}) for scope in (server["tenant_id"], strategies.ANY_PROJECT))
    by_app = (scope.get(asked(names.APP_KEY)) for scope in scopes)
    return asked(names.STRATEGY_KEY) or next(filter(None, by_app), None)


def _valid(named: Mapping[str, str | None]) -> dict[str, str]:
    return {key: name for key, name in named.items() if name and name in names.STRATEGIES}
