"""A quick proof, for all hosts at once, that each could be evacuated."""

import numpy as np

from kdqn_daemon.fleet import compiled, fit, usage
from kdqn_daemon.fleet.free_slots import needs_of
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Mask, Rows


def can_evacuate(fleet: Fleet, area: Rows) -> Mask:
    """Return those hosts whose servers first-fit can place in their area, the largest first.

    It proves nothing of a host with a NUMA server or a member of an affinity group.
    """
    each, shapes = fleet.roster.columns(with_bookings=True), fleet.roster.shapes
    (leaving,) = (each.is_booked == 0).nonzero()
    leaving = leaving[np.argsort(each.row[leaving] - each.memory_mb[leaving] / 2**32)]
    needs, suits = needs_of(fleet, shapes)
    is_plain = np.array([not shape.numa_nodes for shape in shapes], bool)
    allowed = suits & is_plain[:, None] & fleet.takes_servers
    free = fleet.usage.capacity - fleet.usage.used + fit.ROUNDING
    hosts = np.lexsort((-usage.sizes(free)[1], area))
    ends = np.searchsorted(area[hosts], [area, area + 1])
    (members,) = each.group.nonzero()
    members = members[np.argsort(each.group[members])]
    fellows, groups = np.zeros((2, len(each.row)), np.intp), each.group[members]
    fellows[:, members] = np.searchsorted(groups, [groups, groups + 1])
    is_safe = np.ones(len(area), bool)
    is_safe[each.row[each.group < 0]] = False
    servers = leaving, each.row, each.kind, members, fellows
    compiled.first_fit(*servers, needs, allowed, free, hosts, ends, is_safe)
    return is_safe
