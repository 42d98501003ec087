"""A cloud's history as a case to replay."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.nodes import Host
from kdqn_daemon.fleet.outcomes import Sighting
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case, Trace

Usage = Iterable[tuple[int, Mapping[str, float]]]  # times, with each node's busy share of vCPUs


def fleet_for(hosts: Iterable[Host], servers: Iterable[Sighting]) -> list[HostFacts]:
    """A host that is disabled or down is still part of the room that its servers needed."""
    occupied = {server.node for server in servers}
    return [host.facts for host in hosts if host.usable or host.facts.name in occupied]


def case_of(
    fleet: Sequence[HostFacts], servers: Iterable[Sighting], since: float, usage: Usage = ()
) -> Case:
    """Servers that already ran at since arrive at time 0, oldest first.

    A server has its last size for its whole life. Those that never ran are left out, since
    nothing says how long they would have stayed.
    """
    kept = [
        each
        for each in servers
        if each.launched
        and each.size.vcpus
        and each.size.memory_mb
        and (each.ended or since) >= since
    ]
    if not fleet or not kept:
        raise KdqnError(f"Nothing to replay: {len(fleet)} hosts and {len(kept)} servers")
    kept.sort(key=lambda server: (server.started, server.uuid))
    origin = max(since, kept[0].started) // TICK_SECONDS * TICK_SECONDS
    start = np.maximum([server.started - origin for server in kept], 0.0)
    end = np.array([math.inf if each.ended is None else each.ended - origin for each in kept])
    column = {host.name: number for number, host in enumerate(fleet)}
    trace = Trace(
        np.array([server.uuid for server in kept], dtype=object),
        start,
        np.maximum(np.ceil(end), start),
        np.array([server.size for server in kept], dtype=np.float64),
        np.array([server.project for server in kept], dtype=object),
        np.array([column.get(server.node or "", len(fleet)) for server in kept]),
    )
    ticks = int(start[-1] // TICK_SECONDS) + 1
    shares = np.full((ticks, len(fleet) + 1), np.nan, np.float32)
    for time, by_node in usage:
        if 0 <= (tick := int(time - origin) // TICK_SECONDS) < ticks:
            known = by_node.keys() & column.keys()
            shares[tick, [column[node] for node in known]] = [by_node[node] for node in known]
    if np.isnan(shares).all():
        return Case(fleet, trace)
    # A gap is unknown and not idle: it gets its host's mean, or else the cloud's.
    measured = np.ma.masked_invalid(shares)
    filled = measured.filled(measured.mean(axis=0).filled(measured.mean()).astype(np.float32))
    return Case(fleet, trace, filled)


def as_known_at(case: Case, moment: float) -> Case:
    """Leave out every later arrival, deletion and measurement."""
    trace = case.trace.take(case.trace.start < moment)
    trace = dataclasses.replace(trace, end=np.where(trace.end < moment, trace.end, np.inf))
    usage = None if case.usage is None else case.usage[: max(int(moment // TICK_SECONDS), 1)]
    return Case(case.fleet, trace, usage)


def without_names(case: Case) -> Case:
    """Number the hosts, servers and projects. Servers of one project still share one."""
    names = [f"host-{number}" for number in range(1, len(case.fleet) + 1)]
    fleet = [
        dataclasses.replace(host, uuid=name, name=name)
        for host, name in zip(case.fleet, names, strict=True)
    ]
    aliases = {"": ""}
    projects = [aliases.setdefault(name, f"project-{len(aliases)}") for name in case.trace.project]
    trace = dataclasses.replace(
        case.trace,
        names=np.array([f"vm-{number + 1}" for number in range(len(case.trace))], dtype=object),
        project=np.array(projects, dtype=object),
    )
    return dataclasses.replace(case, fleet=fleet, trace=trace)
