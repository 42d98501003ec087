"""Where the servers of a lost host would go.

Nova would let a server that asked for no zone leave its own, but its volumes and networks may not
follow. So it stays in its zone and its migration domain, unless the whole zone is lost.
"""

import copy
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import fit, usage
from kdqn_daemon.fleet.host import Status
from kdqn_daemon.fleet.server import Resident, Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask

RESERVED = "its host is down, and this room is kept for its evacuation"
PLAIN_TRIES = 2  # by memory, and by vCPUs; further tries shuffle those orders a little


class Evacuation(NamedTuple):
    placed: list[tuple[Resident, int]]  # in order, each with the row of its destination
    stranded: list[Resident]


class Failover:
    """What the loss of hosts would do to a fleet, which must not change while this is in use."""

    def __init__(self, fleet: Fleet, tries: int = PLAIN_TRIES) -> None:
        self._fleet, self._tries = fleet, tries
        numbers: dict[Hashable, int] = {}
        self.area = np.array(
            [numbers.setdefault((h.zone, h.domain), len(numbers)) for h in fleet.hosts]
        )
        self._capacity = usage.sizes(fleet.usage.capacity)[:2]
        self._fitting: dict[Hashable, tuple[Mask, int]] = {}
        self._places: dict[Hashable, Amounts] = {}  # by kind, on the rest of each host's area

    def exposed(self, among: Mask | bool = True) -> Iterator[tuple[int, list[Resident]]]:
        """Yield each host whose loss would strand servers, with those. The fullest come first."""
        vcpus = self._used[0] * (self._is_doubtful & among)
        for row in np.argsort(-vcpus, kind="stable")[: np.count_nonzero(vcpus)].tolist():
            if stranded := self.stranded(row):
                yield row, stranded

    @functools.cached_property
    def _is_doubtful(self) -> Mask:
        from kdqn_daemon.fleet import first_fit  # numba takes half a second to load

        return ~first_fit.can_evacuate(self._fleet, self.area)

    @functools.cached_property
    def _used(self) -> Amounts:
        return usage.sizes(self._fleet.usage.used)[:2]

    def stranded(self, row: int) -> list[Resident]:
        if not self._is_doubtful[row] or self._is_plainly_safe(row):
            return []
        return self.evacuation([row]).stranded

    def evacuation(self, rows: Sequence[int], *, may_leave_zone: bool = False) -> Evacuation:
        """The largest go first, each to the host that it fills best."""
        leaving = [each for row in rows for each in self._fleet.servers_on(row)]
        dice, best = np.random.default_rng(0) if self._tries > PLAIN_TRIES else None, None
        for attempt in range(self._tries):
            sizes = np.array([each.size[1 - attempt % 2] for each in leaving])
            if dice and attempt >= PLAIN_TRIES:
                sizes = sizes * dice.uniform(0.5, 1, len(sizes))
            order = np.lexsort((-np.array([each.size[attempt % 2] for each in leaving]), -sizes))
            found = self._try(rows, [leaving[number] for number in order], may_leave_zone)
            best = found if best is None or len(found.stranded) < len(best.stranded) else best
            # No order helps those that would fit nowhere even alone.
            if not any(self.homes(each) for each in best.stranded):
                break
        assert best
        return best

    def homes(self, resident: Resident) -> int:
        """Count the other hosts of its area that have room for it, its group aside."""
        row = self._fleet.row_of[resident.host]
        if (key := (resident.server.kind, self.area[row])) not in self._fitting:
            mask = fit.hosts(self._fleet, resident.server.shape) & (self.area == self.area[row])
            self._fitting[key] = mask, int(mask.sum())
        mask, count = self._fitting[key]
        return int(count - mask[row])

    def spare_places(self, resident: Resident) -> float:
        """Estimate the places for its shape that are left once its host has been evacuated."""
        row, shape = self._fleet.row_of[resident.host], resident.server.shape
        if shape.kind not in self._places:
            places = fit.free_slots(self._fleet, shape)
            self._places[shape.kind] = np.bincount(self.area, places)[self.area] - places
        needed = np.ceil(self._used[:, row] / np.maximum(resident.size[:2], 1)).max()
        return float(self._places[shape.kind][row] - needed)

    def _is_plainly_safe(self, row: int) -> bool:
        """It is if its servers can each be given a host of their own, the choosiest first."""
        counts = []
        for resident in self._fleet.servers_on(row):
            if (server := resident.server).policy == "affinity":
                return False
            fellows = len(self._fleet.group_members.of(server.group)) if server.policy else 0
            counts.append(self.homes(resident) - fellows)
        return all(count > number for number, count in enumerate(sorted(counts)))

    def _try(self, rows: Sequence[int], leaving: list[Resident], may_leave: bool) -> Evacuation:
        view = copy.copy(self._fleet)  # a whole copy would cost more than the evacuation
        view.usage, view.group_members = view.usage.copy(), view.group_members.copy()
        for each in leaving:  # all at once, or an affinity group would hold itself back
            if each.server.policy:
                view.group_members.add(each.server.group, each.host, -1)
        is_left, found = np.ones(len(view.hosts), bool), Evacuation([], [])
        is_left[list(rows)] = False
        slack = (1 - self._used / self._capacity).sum(axis=0)
        slack += [2 * (host.status == Status.ASLEEP) for host in view.hosts] if may_leave else 0
        for each in leaving:
            server, near = (
                each.server._replace(uuid=""),
                self.area == self.area[view.row_of[each.host]],
            )
            fitting = fit.hosts(view, server) & is_left
            is_zone_lost = len(rows) > 1 and not (near & is_left).any()
            if not (may_leave or is_zone_lost) or (fitting & near).any():
                fitting &= near
            if not fitting.any():
                found.stranded.append(each)
                continue
            row = int(np.where(fitting, slack, np.inf).argmin())
            view.usage.change(row, fit.claim(view, server, row), 1, 1)
            slack[row] -= (each.size[:2] / self._capacity[:, row]).sum()
            if server.policy:
                view.group_members.add(server.group, view.hosts[row].uuid, 1)
            found.placed.append((each, row))
        return found


def evacuate(fleet: Fleet, rows: Sequence[int], *, may_leave_zone: bool = True) -> list[Server]:
    """Disable those hosts, place their servers elsewhere, and return those that fit nowhere."""
    if not rows:
        return []
    placed, stranded = Failover(fleet).evacuation(rows, may_leave_zone=may_leave_zone)
    fleet.disabled |= {fleet.hosts[row].uuid for row in rows}
    for each in stranded:
        fleet.remove(each.server.uuid)
    for each, row in placed:
        fleet.place(each.server._replace(held=RESERVED), row, each.started, each.lasting)
    return [each.server for each in stranded]


def allow_for_down_hosts(fleet: Fleet) -> list[Server]:
    """A dead host's servers will need room, so no figure and no plan may count it as free."""
    return evacuate(fleet, [row for row, host in enumerate(fleet.hosts) if host.is_down])


def takes_room(before: Fleet, after: Fleet, among: Mask | bool = True, but: str = "") -> bool:
    """Say whether the loss of some host would strand a server afterwards, but not before.

    Members of the group but do not count.
    """
    earlier = Failover(before)
    return any(
        not earlier.stranded(row)
        for row, stranded in Failover(after).exposed(among)
        if not but or any(each.server.group != but for each in stranded)
    )
