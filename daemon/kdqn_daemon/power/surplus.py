"""The hosts that the cloud could do without. Left alone, they empty as their servers end."""

from collections.abc import Set

import numpy as np

from kdqn_daemon.fleet import usage
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.rebalancing import worth

FULLEST = 0.85  # of the hosts that remain in a zone
BUSIEST = 0.6  # of their cores, where vCPUs share them
EFFORT = 0.5  # how much the servers on a host count, beside its watts


def hosts(fleet: Fleet, awake: Mask, marked: Mask, watts: Amounts, now: float) -> Mask:
    """Those go first that draw many watts for their capacity, and have few servers to stay."""
    capacity = usage.sizes(fleet.usage.capacity)[:2]
    used = usage.sizes(fleet.usage.used)[:2]
    bearable = fleet.cores * max(BUSIEST / max(fleet.load.busy, 0.01), 1)
    room = np.minimum(FULLEST * capacity, [bearable, capacity[1]])
    each = fleet.roster.columns()
    staying = np.bincount(each.row, worth.hours_left_of_each(each, now), len(fleet.hosts))
    order = np.argsort(
        -watts * (capacity[0] / (staying + worth.HORIZON_HOURS)) ** EFFORT, kind="stable"
    )
    found = np.zeros(len(fleet.hosts), bool)
    for zone in fleet.zones:
        members = awake & fleet.having("zone", zone)
        rows, (vcpus, memory) = order[(members & marked)[order]], ((room - used) @ members).tolist()
        for row, own_vcpus, own_memory in zip(rows.tolist(), *room[:, rows].tolist(), strict=True):
            if own_vcpus <= vcpus and own_memory <= memory:
                vcpus, memory, found[row] = vcpus - own_vcpus, memory - own_memory, True
    return found


def can_sleep(fleet: Fleet, listed: Set[str], spare_hosts: int) -> set[str]:
    """Return those of the listed hosts whose zone could do without more than its spares."""
    capacity = FULLEST * usage.sizes(fleet.usage.capacity)[:2]
    used, found = usage.sizes(fleet.usage.used)[:2], set()
    for zone in fleet.zones:
        members = ~fleet.among(fleet.disabled) & fleet.having("zone", zone)
        largest_first = -np.sort(-capacity[:, members]).cumsum(axis=1)
        needed = 1 + (largest_first < (used @ members)[:, None]).sum(axis=1).max()
        if members.sum() > needed + spare_hosts:
            found |= {fleet.hosts[row].uuid for row in np.flatnonzero(members)} & listed
    return found
