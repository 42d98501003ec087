"""A fleet with fewer hosts, or with more. The hosts that it had keep their rows."""

import dataclasses
from collections.abc import Sequence

from kdqn_daemon.fleet import evacuation
from kdqn_daemon.fleet.state import Fleet


def without(fleet: Fleet, rows: Sequence[int], *, may_leave_zone: bool = True) -> tuple[Fleet, int]:
    """Return the fleet once those hosts are evacuated, and how many servers found no other."""
    fleet = fleet.copy()
    return fleet, len(evacuation.evacuate(fleet, rows, may_leave_zone=may_leave_zone))


def with_more(fleet: Fleet, row: int, count: int) -> Fleet:
    """Add empty hosts like that one, in its zone and its aggregates."""
    fleet, model = fleet.copy(), fleet.hosts[row]
    names = (f"{model.name} (copy {number + 1})" for number in range(count))
    fleet.set_hosts([*fleet.hosts, *(dataclasses.replace(model, uuid=n, name=n) for n in names)])
    return fleet
