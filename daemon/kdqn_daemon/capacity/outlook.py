"""The room for each flavor in each part of a cloud: now, after a failure, and in time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.capacity import room, what_if
from kdqn_daemon.capacity.room import Room
from kdqn_daemon.capacity.trend import RunsOut, Trend
from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.evacuation import Failover
from kdqn_daemon.fleet.history import Flavor
from kdqn_daemon.fleet.host import Cluster
from kdqn_daemon.fleet.resources import MEMORY_MB
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask


class Failure(NamedTuple):
    """The worst host has failed: that which strands most servers, or else the largest."""

    host: str
    fits: int
    homeless: int  # servers that fit no other host


class Outlook(NamedTuple):
    part: str
    flavor: Flavor
    room: Room
    failure: Failure | None  # None if the flavor may use no host there
    runs_out: RunsOut | None


def parts(fleet: Fleet, by: str) -> dict[str, Mask]:
    """by is "zone", "aggregate" or "cloud"."""
    if by == "cloud":
        return {"all": np.ones(len(fleet.hosts), bool)}
    names = {name for h in fleet.hosts for name in ([h.zone] if by == "zone" else h.aggregates)}
    return {name: fleet.having(by, name) for name in sorted(names)}


def of_clusters(fleet: Fleet, clusters: Sequence[Cluster]) -> dict[str, Mask]:
    masks = {each.label: fleet.by_row(dict.fromkeys(each.hosts, 1)) > 0 for each in clusters}
    return dict(sorted(masks.items()))


def survey(
    fleet: Fleet, flavors: Sequence[Flavor], named: Mapping[str, Mask], trend: Trend
) -> Iterator[Outlook]:
    stranded = np.zeros(len(fleet.hosts))
    for exposed, servers in Failover(fleet).exposed():
        stranded[exposed] = len(servers)
    for part, among in named.items():
        failed: dict[int, tuple[Fleet, int]] = {}
        for flavor in flavors:
            server, failure = flavor.server, None
            if (row := _worst(fleet, server, among, stranded)) is not None:
                if row not in failed:
                    failed[row] = what_if.without(fleet, [row], may_leave_zone=False)
                rest, homeless = failed[row]
                fits = room.count(rest, server, among)
                failure = Failure(fleet.hosts[row].name, fits, homeless)
            found = room.measure(fleet, server, among)
            yield Outlook(part, flavor, found, failure, trend.runs_out(fleet, server, among))


def _worst(fleet: Fleet, server: Server, among: Mask, stranded: Amounts) -> int | None:
    """Of those that strand equally many, it could hold the most such servers, and is fullest."""
    most = fit.free_slots(fleet, server, if_empty=True) * among
    if not most.any():
        return None
    total, free = fleet.usage.total(MEMORY_MB), fleet.usage.free(MEMORY_MB)
    return int(np.lexsort((-free, total, most, stranded * among))[-1])
