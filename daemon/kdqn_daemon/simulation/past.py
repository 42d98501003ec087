"""A cloud's history as a case to replay, and back."""

import collections
import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import UNKNOWN_HOST, Allocation, History, Rejection, in_order
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.fleet.resources import MEMORY_MB, PCPU, VCPU
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.simulation import columns
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case, Trace, objects
from kdqn_daemon.words import counted

TAKEOVER_SECONDS = 1  # servers that were already running arrive at time 0
EARLIER = "~"  # a server's rows before its last are named UUID~1, UUID~2 and so on, going back
Usage = Iterable[tuple[int, Mapping[str, float]]]  # times, with each host's busy share of vCPUs
ServerLoad = Iterable[tuple[str, Sequence[tuple[float, float]]]]  # UUIDs, with times and busy cores
HUGE_PAGES, SMALL_PAGES = "HUGE_PAGES_MB", "SMALL_PAGES_MB"  # classes that only training has
MOST_MEASURED = 10_000  # servers with a column of their own; two weeks of those take 160 MB


class NothingToReplay(KdqnError):
    pass


def origin(history: History) -> float:
    """Return the moment that is time 0 in the history's case."""
    firsts = [
        *(e.start for e in history.allocations[:1]),
        *(e.time for e in history.rejections[:1]),
    ]
    return max(history.since, min(firsts, default=history.now)) // TICK_SECONDS * TICK_SECONDS


def of_vcpus(
    history: History, of_cores: Usage, times: range
) -> Iterator[tuple[int, dict[str, float]]]:
    """Each VM is taken to be as busy as its host's average."""
    allocated = sum(history.allocated(name, np.array(times)) for name in (VCPU, PCPU))
    row_of = {host.uuid: row for row, host in enumerate(history.hosts)}
    with np.errstate(divide="ignore"):
        scales = np.array([host.cores for host in history.hosts]) / allocated
    for time, shares in of_cores:
        scale = scales[times.index(time)].tolist()
        used = (host for host in shares if scale[row_of[host]] < math.inf)
        yield time, {host: min(shares[host] * scale[row_of[host]], 1) for host in used}


def takeover_of(history: History, usage: Usage = ()) -> Case:
    """Return a case that starts from where the servers were. usage goes by the hosts' UUIDs.

    Each move or resize is a new request, as it is to Nova's scheduler.
    """
    zero, occupied = origin(history), {each.host for each in history.allocations}
    # A host that is disabled or down is still part of the room that its servers needed.
    fleet = [host for host in history.hosts if host.is_usable or host.uuid in occupied]
    column = {host.uuid: number for number, host in enumerate(fleet)}
    rows = in_order([*_numbered(history), *_with_assumed_ends(history)])
    takeover = TAKEOVER_SECONDS if rows and rows[0].start < zero else 0
    rows = [
        each
        for each in rows
        if all(resources.size(each.server.resources)[:2])
        and (not each.host or each.host in column or each.start >= zero + takeover)
    ]
    if not fleet or not rows:
        raise NothingToReplay(f"Nothing to replay: {len(fleet)} hosts and {len(rows)} servers")
    created = np.array([each.start - zero for each in rows])
    start, names = np.maximum(created, 0), {"": ""} | {host.uuid: host.name for host in fleet}
    trace = Trace(
        objects([each.server.uuid for each in rows]),
        start,
        np.maximum([each.end - zero for each in rows], start),
        np.array([resources.size(each.server.resources) for each in rows], np.float64),
        objects([each.server.project for each in rows]),
        np.array([column.get(each.host, len(fleet)) for each in rows]),
        objects([columns.without_size(each.server) for each in rows]),
        objects([names.get(each.host, UNKNOWN_HOST) for each in rows]),
        start - created,
    )
    shares = _usage_table(usage, column, zero, start[-1])
    return Case(fleet, trace, shares, takeover, list(_assumptions(history)))


def _with_page_sizes(history: History) -> History:
    """Count memory by page size too, since a server cannot use the pages of the other size."""
    if not any(host.huge_pages_mb for host in history.hosts):
        return history

    def offering(host: Host) -> Host:
        small = max(host.size.memory_mb - host.huge_pages_mb, 0)
        pages = {HUGE_PAGES: host.huge_pages_mb, SMALL_PAGES: small}
        return dataclasses.replace(host, capacity={**host.capacity, **pages})

    def asking(server: Server) -> Server:
        pages = {
            HUGE_PAGES if server.huge_pages else SMALL_PAGES: server.resources.get(MEMORY_MB, 0)
        }
        return server._replace(resources={**server.resources, **pages})

    return dataclasses.replace(
        history,
        hosts=list(map(offering, history.hosts)),
        allocations=[each._replace(server=asking(each.server)) for each in history.allocations],
        rejections=[each._replace(server=asking(each.server)) for each in history.rejections],
    )


def for_training(history: History, usage: Usage = ()) -> Case:
    """Every server is placed afresh, once, at its last size.

    A class that no host is known to have is left out, since it would only be rejected.
    """
    history = _with_page_sizes(history)
    offered = {name for host in history.hosts for name, amount in host.capacity.items() if amount}
    offered.update(resources.PLAIN)
    lives = []
    for own in history.by_server.values():
        asked = {n: x for n, x in own[-1].server.resources.items() if n in offered}
        server = own[-1].server._replace(resources=asked)
        lives.append(Allocation(server, own[-1].host, own[0].start, own[-1].end))
    case = takeover_of(dataclasses.replace(history, allocations=in_order(lives)), usage)
    return dataclasses.replace(case, takeover=None)


def with_server_load(case: Case, load: ServerLoad, zero: float) -> Case:
    """Give each measured server its own usage, in place of its host's. zero is the case's origin.

    If there are too many, those with the most vCPU-hours come first.
    """
    trace, ticks = case.trace, int(case.trace.start[-1] // TICK_SECONDS) + 1
    work = trace.size[:, 0] * (np.minimum(trace.end, trace.start[-1]) - trace.start)
    largest = {trace.names[vm]: vm for vm in np.argsort(-work)[:MOST_MEASURED].tolist()}
    own: dict[int, NDArray[np.float32]] = {}
    for uuid, points in load:
        at, cores = np.reshape(points, (-1, 2)).T
        tick = ((at - zero) // TICK_SECONDS).astype(int)
        if (vm := largest.get(uuid)) is not None and (within := (tick >= 0) & (tick < ticks)).any():
            shares = own.setdefault(vm, np.full(ticks, np.nan, np.float32))
            np.fmax.at(shares, tick[within], np.clip(cores[within] / trace.size[vm, 0], 0, 1))
    if not own:
        return case
    for shares in own.values():
        shares[np.isnan(shares)] = np.nanmean(shares)
    table, series = np.column_stack([*own.values()]), trace.series.copy()
    if (others := case.usage) is None:
        others, series[:] = table.mean(axis=1, keepdims=True), 0
    series[list(own)] = others.shape[1] + np.arange(len(own))
    trace = dataclasses.replace(trace, series=series)
    return dataclasses.replace(case, trace=trace, usage=np.hstack([others, table]))


def _numbered(history: History) -> Iterator[Allocation]:
    for uuid, own in history.by_server.items():
        for number, each in enumerate(own[:-1], 1):
            name = f"{uuid}{EARLIER}{len(own) - number}"
            yield each._replace(server=each.server._replace(uuid=name))
        yield own[-1]


def _with_assumed_ends(history: History) -> Iterator[Allocation]:
    """A boot that failed gets the median life of its flavor's servers, or else of all."""
    lives = collections.defaultdict(list)
    for each in history.allocations:
        lives[each.server.flavor].append(each.end - each.start)
    usual = {flavor: statistics.median_low(each) for flavor, each in lives.items()}
    otherwise = statistics.median_low([*itertools.chain(*lives.values())] or [math.inf])
    for server, time in history.rejections:
        yield Allocation(server, "", time, time + usual.get(server.flavor, otherwise))


def _usage_table(
    usage: Usage, column: Mapping[str, int], origin: float, length: float
) -> NDArray[np.float32] | None:
    """Return a column for each host, and a last one for servers that were on none of them."""
    ticks = int(length // TICK_SECONDS) + 1
    shares = np.full((ticks, len(column) + 1), np.nan, np.float32)
    for time, by_host in usage:
        if 0 <= (tick := int(time - origin) // TICK_SECONDS) < ticks:
            known = by_host.keys() & column.keys()
            shares[tick, [column[host] for host in known]] = [by_host[host] for host in known]
    if np.isnan(shares).all():
        return None
    # A gap is unknown and not idle: it gets its host's mean, or else the cloud's.
    measured = np.ma.masked_invalid(shares)
    return measured.filled(measured.mean(axis=0).filled(measured.mean()).astype(np.float32))


def _assumptions(history: History) -> Iterator[str]:
    yield from history.gaps
    if failed := len(history.rejections):
        yield (
            f"{counted(failed, 'boot')} found no host. "
            "A replay takes each to last as long as most of its flavor."
        )
    occupied = {each.host for each in history.allocations}
    if idle := sum(not host.is_usable and host.uuid in occupied for host in history.hosts):
        yield f"Hosts that held servers but are now disabled or down: {idle}. A replay uses them."
    if asleep := sum(host.status == Status.ASLEEP for host in history.hosts):
        yield f"Hosts that were asleep: {asleep}. They count as powered, even in the real figures."
    if not any(each.end < math.inf for each in history.allocations):
        yield "No deleted server was found. Nova may have archived them."


def history_of(case: Case, now: float, zero: float = 0) -> History:
    """Return what a trace's host column says happened, up to its time now, which is zero + now."""
    trace, hosts = case.trace, {host.name: host.uuid for host in case.fleet}
    allocations, rejections = [], []
    for vm in np.flatnonzero(trace.start <= now).tolist():
        name, _, number = trace.names[vm].rpartition(EARLIER)
        is_earlier = bool(name and number.isdecimal())
        server = trace.server(vm, name if is_earlier else trace.names[vm])
        start, end = zero + float(trace.start[vm] - trace.age[vm]), float(trace.end[vm])
        if host := trace.host[vm]:
            end = zero + end if end <= now else math.inf
            found = Allocation(server, hosts.get(host, UNKNOWN_HOST), start, end)
            allocations.append((-int(number) if is_earlier else 0, found))
        else:
            rejections.append(Rejection(server, start))
    ordered = in_order([each for _, each in sorted(allocations, key=lambda pair: pair[0])])
    since = zero + float(trace.start[0])
    return History(case.fleet, ordered, since, zero + now, rejections=rejections)


def as_known_at(case: Case, moment: float) -> Case:
    """Leave out every later arrival, deletion and measurement."""
    trace = case.trace.take(case.trace.start < moment)
    trace = dataclasses.replace(trace, end=np.where(trace.end < moment, trace.end, np.inf))
    usage = None if case.usage is None else case.usage[: max(int(moment // TICK_SECONDS), 1)]
    return Case(case.fleet, trace, usage)
