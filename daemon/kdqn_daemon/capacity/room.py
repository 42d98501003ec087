"""How many more servers of one kind fit, what stops the next, and what that leaves unused."""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.resources import DISK_GB
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Mask


class Room(NamedTuple):
    fits: int
    limit: str  # the class that has room for the fewest, or else the rule that leaves no host
    # What is free once that many have booted: by class, and then by the limit that ran out there.
    stranded: dict[str, dict[str, float]]


def count(fleet: Fleet, server: Server, among: Mask) -> int:
    """Placement counts a shared disk once for each of its hosts, and this does not."""
    places = fit.free_slots(fleet, server) * among
    total = places.sum()
    if wanted := server.resources.get(DISK_GB):
        for rows in fleet.sharing_disks:
            free = fleet.usage.total(DISK_GB)[rows].max() - fleet.usage.taken(DISK_GB)[rows].sum()
            total -= max(places[rows].sum() - max(free // wanted, 0), 0)
    return int(total)


def measure(fleet: Fleet, server: Server, among: Mask) -> Room:
    if not (usable := among & fit.allowed(fleet, server)).any():
        return Room(0, _last_rule(fleet, server, among), {})
    places = fit.free_slots(fleet, server)[usable]
    by_limit = fit.free_slots_by_limit(fleet, server)
    limits, counts = list(by_limit), np.array(list(by_limit.values()))[:, usable]
    binding = counts.argmin(axis=0)
    stranded = {}
    for name, amount in fit.wanted(fleet, server).items():
        if amount and name != DISK_GB:  # most hosts have more disk than they could ever use
            left = np.maximum(fleet.usage.free(name)[usable] - places * amount, 0)
            own = limits.index(name)
            causes = np.where(counts[own] == counts.min(axis=0), own, binding)
            sums = np.bincount(causes, left, len(limits)).round(2).tolist()
            if found := {limit: total for limit, total in zip(limits, sums, strict=True) if total}:
                stranded[name] = found
    if (fits := count(fleet, server, among)) < places.sum():
        return Room(fits, DISK_GB, {})
    # Of classes that allow equally few, the shortest has the least left for one more.
    wanted = fit.wanted(fleet, server)
    parts = [
        np.maximum(fleet.usage.free(n)[usable], 0).sum() / wanted[n] if n in wanted else np.inf
        for n in limits
    ]
    return Room(fits, limits[np.lexsort((parts, counts.sum(axis=1)))[0]], stranded)


def _last_rule(fleet: Fleet, server: Server, among: Mask) -> str:
    if among.any():
        for name, passes in fit.checks(fleet, server):
            if not (among := among & passes).any():
                return name
    return "no host"
