"""A fleet with fewer hosts, or with more. The hosts that it had keep their rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.resources import MEMORY_MB
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Mask


def without(fleet: Fleet, rows: Sequence[int], near: Mask | None = None) -> tuple[Fleet, int]:
    """Return the fleet once those hosts are evacuated, and how many servers found no other.

    The largest go first, each to the emptiest host that it fits, and to one of near if it can.
    """
    fleet = fleet.copy()
    fleet.disabled |= {fleet.hosts[row].uuid for row in rows}
    leaving = [resident for row in rows for resident in fleet.servers_on(row)]
    for resident in leaving:  # all at once, or an affinity group would hold itself back
        fleet.remove(resident.server.uuid)
    homeless = 0
    for resident in sorted(leaving, key=lambda each: each.size, reverse=True):
        fitting = fit.hosts(fleet, resident.server)
        if near is not None and (fitting & near).any():
            fitting = fitting & near
        if fitting.any():
            row = int(np.where(fitting, fleet.usage.free(MEMORY_MB), -1).argmax())
            fleet.place(resident.server, row, resident.started)
        else:
            homeless += 1
    return fleet, homeless


def with_more(fleet: Fleet, row: int, count: int) -> Fleet:
    """Add empty hosts like that one, in its zone and its aggregates."""
    fleet, model = fleet.copy(), fleet.hosts[row]
    names = (f"{model.name} (copy {number + 1})" for number in range(count))
    fleet.set_hosts([*fleet.hosts, *(dataclasses.replace(model, uuid=n, name=n) for n in names)])
    return fleet
