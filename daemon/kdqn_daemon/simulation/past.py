"""A cloud's history as a case to replay."""

import collections
import dataclasses
import itertools
import math
import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts, Server
from kdqn_daemon.fleet.history import UNKNOWN_HOST, History, Stay
from kdqn_daemon.fleet.nodes import Host
from kdqn_daemon.fleet.outcomes import Sighting
from kdqn_daemon.fleet.resources import PCPU, VCPU, Size
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case, Trace, objects
from kdqn_daemon.simulation.hardware import Needs
from kdqn_daemon.words import counted

TAKEOVER_SECONDS = 1  # servers that were already running arrive at time 0
Usage = Iterable[tuple[int, Mapping[str, float]]]  # times, with each node's busy share of vCPUs


class NothingToReplay(KdqnError):
    pass


def fleet_for(hosts: Iterable[Host], servers: Iterable[Sighting]) -> list[HostFacts]:
    """A host that is disabled or down is still part of the room that its servers needed."""
    occupied = {server.node for server in servers}
    return [host.facts for host in hosts if host.usable or host.facts.name in occupied]


def case_of(
    fleet: Sequence[HostFacts], servers: Iterable[Sighting], since: float, usage: Usage = ()
) -> Case:
    """Servers that already ran at since arrive at time 0, oldest first.

    A server has its last size for its whole life. Those that never ran are left out, since
    nothing says how long they would have stayed. A class that no host is known to have is ignored.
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
        raise NothingToReplay(f"Nothing to replay: {len(fleet)} hosts and {len(kept)} servers")
    kept.sort(key=lambda server: (server.started, server.uuid))
    origin = max(since, kept[0].started) // TICK_SECONDS * TICK_SECONDS
    start = np.maximum([server.started - origin for server in kept], 0.0)
    end = np.array([math.inf if each.ended is None else each.ended - origin for each in kept])
    column = {host.name: number for number, host in enumerate(fleet)}
    offered = {name for host in fleet for name, amount in host.capacity.items() if amount}

    def needs(server: Sighting) -> Needs:
        extras = Needs.of(Server("", server.resources), "").extras
        return Needs(tuple(each for each in extras if each[0] in offered))

    trace = Trace(
        np.array([server.uuid for server in kept], dtype=object),
        start,
        np.maximum(np.ceil(end), start),
        np.array([server.size for server in kept], dtype=np.float64),
        np.array([server.project for server in kept], dtype=object),
        np.array([column.get(server.node or "", len(fleet)) for server in kept]),
        objects([needs(server) for server in kept]),
    )
    return Case(fleet, trace, _usage_table(usage, column, origin, start[-1]))


def _usage_table(
    usage: Usage, column: Mapping[str, int], origin: float, length: float
) -> NDArray[np.float32] | None:
    """Return a column for each host, and a last one for servers that were on none of them."""
    ticks = int(length // TICK_SECONDS) + 1
    shares = np.full((ticks, len(column) + 1), np.nan, np.float32)
    for time, by_node in usage:
        if 0 <= (tick := int(time - origin) // TICK_SECONDS) < ticks:
            known = by_node.keys() & column.keys()
            shares[tick, [column[node] for node in known]] = [by_node[node] for node in known]
    if np.isnan(shares).all():
        return None
    # A gap is unknown and not idle: it gets its host's mean, or else the cloud's.
    measured = np.ma.masked_invalid(shares)
    return measured.filled(measured.mean(axis=0).filled(measured.mean()).astype(np.float32))


def origin(history: History) -> float:
    """Return the moment that is time 0 in the history's case."""
    first = history.stays[0].start if history.stays else history.now
    return max(history.since, first) // TICK_SECONDS * TICK_SECONDS


def of_vcpus(
    history: History, of_cores: Usage, times: range
) -> Iterator[tuple[int, dict[str, float]]]:
    """Nothing measures single VMs, so each is taken to be as busy as its host's average."""
    allocated = sum(history.allocated(name, np.array(times)) for name in (VCPU, PCPU))
    row_of = {host.facts.uuid: row for row, host in enumerate(history.hosts)}
    with np.errstate(divide="ignore"):
        scales = np.array([host.facts.cores for host in history.hosts]) / allocated
    for time, shares in of_cores:
        scale = scales[times.index(time)].tolist()
        used = (host for host in shares if scale[row_of[host]] < math.inf)
        yield time, {host: min(shares[host] * scale[row_of[host]], 1) for host in used}


def takeover_of(history: History, usage: Usage = ()) -> Case:
    """Return a case that starts from where the servers were. usage goes by the hosts' UUIDs.

    Each move or resize is a new request, as it is to Nova's scheduler.
    """
    zero = origin(history)
    takeover = TAKEOVER_SECONDS if any(stay.start < zero for stay in history.stays) else 0
    occupied = {stay.host for stay in history.stays}
    fleet = [host.facts for host in history.hosts if host.usable or host.facts.uuid in occupied]
    column = {host.uuid: number for number, host in enumerate(fleet)}
    stays = [
        stay
        for stay in _with_assumed_ends(history.stays)
        if all(resources.size(stay.server.resources)[:2])
        and (not stay.host or stay.host in column or stay.start >= zero + takeover)
    ]
    if not fleet or not stays:
        raise NothingToReplay(f"Nothing to replay: {len(fleet)} hosts and {len(stays)} servers")
    start = np.maximum([stay.start - zero for stay in stays], 0.0)
    names = {"": ""} | {host.uuid: host.name for host in fleet}
    trace = Trace(
        objects([stay.server.uuid for stay in stays]),
        start,
        np.maximum([stay.end - zero for stay in stays], start),
        np.array([resources.size(stay.server.resources) for stay in stays], np.float64),
        objects([stay.server.project for stay in stays]),
        np.array([column.get(stay.host, len(fleet)) for stay in stays]),
        objects([Needs.of(stay.server, stay.flavor) for stay in stays]),
        objects([names.get(stay.host, UNKNOWN_HOST) for stay in stays]),
        np.array([stay.movable for stay in stays]),
    )
    shares = _usage_table(usage, column, zero, start[-1])
    return Case(fleet, trace, shares, takeover, [*history.gaps, *_assumptions(history)])


def _with_assumed_ends(stays: Sequence[Stay]) -> Iterator[Stay]:
    """A boot that failed gets the median life of its flavor's servers, or else of all."""
    lives = collections.defaultdict(list)
    for stay in stays:
        if stay.host:
            lives[stay.flavor].append(stay.end - stay.start)
    usual = {flavor: statistics.median_low(each) for flavor, each in lives.items()}
    otherwise = statistics.median_low([*itertools.chain(*lives.values())] or [math.inf])
    for stay in stays:
        life = usual.get(stay.flavor, otherwise)
        yield stay if stay.host else stay._replace(end=stay.start + life)


def _assumptions(history: History) -> Iterator[str]:
    if failed := sum(not stay.host for stay in history.stays):
        yield (
            f"{counted(failed, 'boot')} found no host. "
            "A replay takes each to last as long as most of its flavor."
        )
    occupied = {stay.host for stay in history.stays}
    if idle := sum(not host.usable and host.facts.uuid in occupied for host in history.hosts):
        yield f"Hosts that held servers but are now disabled or down: {idle}. A replay uses them."
    if asleep := sum(host.asleep for host in history.hosts):
        yield f"Hosts that were asleep: {asleep}. They count as powered, even in the real figures."
    if not any(stay.host and stay.end < math.inf for stay in history.stays):
        yield "No deleted server was found. Nova may have archived them."


def history_of(case: Case, now: float, disabled: Collection[str] = ()) -> History:
    """Return what a trace's host column says happened, up to the time now."""
    trace, names = case.trace, {"": ""} | {host.name: host.uuid for host in case.fleet}
    columns = trace.names, trace.size.tolist(), trace.project, trace.needs, trace.host
    times = trace.start.tolist(), trace.end.tolist(), trace.movable.tolist()
    stays = [
        Stay(
            needs.server(name, Size(*size), project),
            names.get(host, UNKNOWN_HOST),
            start,
            end,
            needs.flavor,
            movable,
        )
        for name, size, project, needs, host, start, end, movable in zip(
            *columns, *times, strict=True
        )
        if start <= now
    ]
    hosts = [Host(host, host.name, "", host.name not in disabled) for host in case.fleet]
    return History(hosts, stays, float(trace.start[0]), now)


def as_known_at(case: Case, moment: float) -> Case:
    """Leave out every later arrival, deletion and measurement."""
    trace = case.trace.take(case.trace.start < moment)
    trace = dataclasses.replace(trace, end=np.where(trace.end < moment, trace.end, np.inf))
    usage = None if case.usage is None else case.usage[: max(int(moment // TICK_SECONDS), 1)]
    return Case(case.fleet, trace, usage)
