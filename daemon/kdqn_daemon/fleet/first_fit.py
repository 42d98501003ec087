"""A quick proof, for all hosts at once, that each could be evacuated. numba compiles it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon import compiling
from kdqn_daemon.fleet import fit, usage
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows

_CACHE = compiling.cache_folder(Path(__file__).parent, [Path(__file__)])


def can_evacuate(fleet: Fleet, area: Rows) -> Mask:
    """Return those hosts whose servers first-fit can place in their area, the largest first.

    It proves nothing of a host with a NUMA server or a member of an affinity group.
    """
    each, tables = fleet.roster.columns(with_bookings=True), fleet.usage
    (leaving,) = (each.is_booked == 0).nonzero()
    leaving = leaving[np.argsort(each.row[leaving] - each.memory_mb[leaving] / 2**32)]
    shapes = fleet.roster.shapes
    needs = np.zeros((len(shapes), len(tables.classes)))
    allowed = np.zeros((len(shapes), len(area)), bool)
    for kind in np.flatnonzero(np.bincount(each.kind[leaving])).tolist():
        wanted = fit.wanted(fleet, shapes[kind])
        if not shapes[kind].numa_nodes and wanted.keys() <= tables.classes.keys():
            needs[kind] = [wanted.get(name, 0) for name in tables.classes]
            allowed[kind] = fit.allowed(fleet, shapes[kind])
    free = tables.capacity - tables.used + fit.ROUNDING
    hosts = np.lexsort((-usage.sizes(free)[1], area))
    ends = np.searchsorted(area[hosts], [area, area + 1])
    (members,) = each.group.nonzero()
    members = members[np.argsort(each.group[members])]
    fellows = np.zeros((2, len(each.row)), np.intp)
    groups = each.group[members]
    fellows[:, members] = np.searchsorted(groups, [groups, groups + 1])
    is_safe = np.ones(len(area), bool)
    is_safe[each.row[each.group < 0]] = False
    _prove(
        leaving, each.row, each.kind, members, fellows, needs, allowed, free, hosts, ends, is_safe
    )
    return is_safe


def _first_fit(
    leaving: Rows,  # the servers, by host
    home: Rows,  # this and kind go by server
    kind: Rows,
    members: Rows,
    fellows: Rows,  # where each server's group begins and ends in members
    needs: Amounts,  # this and allowed go by kind
    allowed: NDArray[np.bool_],
    free: Amounts,
    hosts: Rows,  # by area, and then from the roomiest
    ends: Rows,  # where each host's area begins and ends in those
    is_safe: Mask,
) -> None:
    at, first = home.copy(), 0
    for place in range(len(leaving)):
        server, lost = leaving[place], home[leaving[place]]
        for rank in range(ends[0, lost], ends[1, lost] * is_safe[lost]):
            host = hosts[rank]
            fits = host != lost and allowed[kind[server], host]
            for name in range(len(free) * fits):
                need = needs[kind[server], name]
                fits &= need == 0 or free[name, host] >= need
            for member in range(fellows[0, server], fellows[1, server] * fits):
                fits &= at[members[member]] != host
            if fits:
                at[server] = host
                for name in range(len(free)):
                    free[name, host] -= needs[kind[server], name]
                break
        is_safe[lost] &= at[server] != lost
        if place + 1 == len(leaving) or home[leaving[place + 1]] != lost:
            for moved in leaving[first : place + 1]:
                for name in range(len(free) * (at[moved] != lost)):
                    free[name, at[moved]] += needs[kind[moved], name]
                at[moved] = lost
            first = place + 1


_prove = compiling.cached(_first_fit, _CACHE)
