"""Which hosts should stay in use, as far as their capacity can tell."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import usage
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows
from kdqn_daemon.placement.goals import STRATEGY_GOALS
from kdqn_daemon.rebalancing import worth
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft
from kdqn_daemon.rebalancing.load import HOT

MARGIN = 1.15  # a destination must bear this many times its load
IDLE_DISCOUNT = 0.25
FEW_HOSTS = 12


class Choice(NamedTuple):
    leaving: Rows  # those first that gain the most for their cost
    opened: Rows  # empty hosts that it needs, the most efficient first


class Hosts:
    """What emptying each host of a draft's pool would gain and cost."""

    def __init__(self, draft: Draft) -> None:
        planning, count = draft.planning, len(draft.pool)
        goal = planning.lifecycle.own_goal(draft.strategy)
        can_sleep = planning.can_sleep is None or planning.fleet.among(planning.can_sleep)
        self.saving = worth.savings(draft.fleet, goal.energy, goal.cost, can_sleep)
        if planning.surplus:
            # Where empty hosts are kept awake as a reserve, one more would probably not sleep.
            idle = np.bincount(planning.domain, draft.pool & ~draft.fleet.in_use)
            self.saving /= 1 + IDLE_DISCOUNT * idle[planning.domain]
        self.is_begun = planning.fleet.among(planning.restraints.half_emptied)
        self._is_local = np.array([not host.shared_disk for host in draft.fleet.hosts])
        self.gain, self._cost = self.saving * worth.HORIZON_HOURS, np.zeros(count)
        self.held: dict[int, str] = {}  # why a host cannot be emptied
        self.read(draft, draft.pool & draft.fleet.in_use)

    def read(self, draft: Draft, changed: Mask) -> None:
        """Go on from a later draft, in which those hosts have changed."""
        self.draft, fleet = draft, draft.fleet
        each, hours = fleet.roster.columns(), np.where(fleet.counts, 0.0, worth.HORIZON_HOURS)
        np.maximum.at(hours, each.row, worth.hours_left_of_each(each, draft.planning.now))
        self.gain = np.where(changed, self.saving * hours, self.gain)
        copied = worth.copied(each.memory_mb, each.disk_gb * self._is_local[each.row])
        self._cost = np.where(changed, np.bincount(each.row, copied, len(hours)), self._cost)
        unread, held = set(np.flatnonzero(changed).tolist()), {}
        for resident in draft.perhaps_hindered():
            if (row := fleet.row_of[resident.host]) in unread and (
                why := _hindrance(draft, resident)
            ):
                held[row] = why
                unread.remove(row)
        # Usage that no known server explains, such as an unconfirmed resize, keeps a host on.
        is_unknown = changed & usage.is_in_use(draft.vcpus - usage.sizes(fleet.usage.allocated)[0])
        unknown = np.flatnonzero(is_unknown).tolist()
        self.held |= dict.fromkeys(unknown, "it is unknown to Nova's list of servers") | held

    @property
    def cost(self) -> Amounts:
        return self._cost + self.draft.toll * self.draft.fleet.counts

    def room(self, headroom: float) -> Amounts:
        """Return the vCPUs and memory that each host may hold, within its load."""
        draft, load = self.draft, self.draft.planning.load
        cores, room = (
            draft.fleet.cores,
            usage.sizes(draft.fleet.usage.capacity)[:2] * (1 - headroom),
        )
        bearable = draft.vcpus
        if load.is_measured:
            busy = draft.busy.mean(axis=1)
            each = max(busy @ draft.pool / max(draft.vcpus @ draft.pool, 1), NEGLIGIBLE)
            bearable = bearable + np.maximum(HOT * cores / MARGIN - busy, 0) / each
        room[0] = np.minimum(room[0], np.maximum(bearable, cores))
        return room

    def can_leave(self) -> Mask:
        mask = self.draft.pool & self.draft.fleet.in_use & (self.saving > 0)
        mask[list(self.held)] = False
        return mask

    def move_price(self, can_leave: Mask, left: int) -> float:
        """Return what a move gains on the best surplus host that so many moves do not reach."""
        counts, planning = self.draft.fleet.counts, self.draft.planning
        (rows,) = (can_leave & planning.fleet.among(planning.surplus)).nonzero()
        each = self.gain[rows] / np.maximum(counts[rows], 1)
        order = np.argsort(-each, kind="stable")
        return float(each[order][counts[rows[order]].cumsum() > left].max(initial=0))

    def choices(
        self, can_leave: Mask, can_open: Mask, bar: float, headroom: float, move_price: float = 0
    ) -> Iterator[Choice]:
        """Yield the best for scarce moves, the best for plenty, and one that opens empty hosts.

        The higher move_price is, the sooner come the hosts with few servers, however large.
        """
        draft, room = self.draft, self.room(headroom)
        in_use, net = draft.pool & draft.fleet.in_use, self.gain - bar * self.cost
        can_leave = can_leave & (self.is_begun | (net > 0))
        dearness = np.maximum(self.cost + move_price * draft.fleet.counts, NEGLIGIBLE)
        merit = np.where(self.is_begun, np.inf, self.gain / dearness)
        if not can_leave.any():
            return
        used = usage.sizes(draft.fleet.usage.used)[:2] * in_use
        mix = np.maximum(used.sum(axis=1, keepdims=True), NEGLIGIBLE)
        thirst = net / np.maximum((room / mix).min(axis=0), NEGLIGIBLE)
        begun_first = np.where(self.is_begun, np.inf, thirst)
        none = np.zeros_like(in_use)
        for rank, empty in ((merit, none), (begun_first, none), (thirst, can_open))[
            : 2 + can_open.any()
        ]:
            (rows,) = (can_leave | empty).nonzero()
            rows = rows[np.argsort(-rank[rows], kind="stable")]
            off = _without(rows, room * (in_use | empty), used, draft.planning.domain)
            leaving, opened = rows[off & in_use[rows]], rows[~off & empty[rows]]
            yield Choice(leaving[np.argsort(-merit[leaving], kind="stable")], opened[::-1])

    def exact_choices(
        self, can_leave: Mask, can_open: Mask, near: Mask, bar: float, headroom: float
    ) -> Iterator[Choice]:
        """Among a few hosts, yield every choice that has the capacity and gains, the best first."""
        fleet, (rows,) = self.draft.fleet, ((can_leave | can_open) & near).nonzero()
        if len(rows) > FEW_HOSTS:
            return
        room, in_use = self.room(headroom), self.draft.pool & fleet.in_use & near
        spare = room @ in_use - usage.sizes(fleet.usage.used)[:2] @ in_use
        is_changed = np.arange(2 ** len(rows))[:, None] >> np.arange(len(rows)) & 1 == 1
        sign = np.where(in_use[rows], 1, -1)
        value = is_changed @ (sign * self.gain[rows] - bar * self.cost[rows])
        value *= (is_changed @ (sign * room[:, rows]).T <= spare + NEGLIGIBLE).all(axis=1)
        for changed in is_changed[np.argsort(-value, kind="stable")[: np.count_nonzero(value > 0)]]:
            yield Choice(rows[changed & (sign > 0)], rows[changed & (sign < 0)])


def _without(rows: Rows, room: Amounts, used: Amounts, domain: Rows) -> Mask:
    """Take away each host in turn, if the rest of its domain has room for all the servers."""
    spare = collections.defaultdict(list)
    for each in room - used:
        for number, total in enumerate(np.bincount(domain, each).tolist()):
            spare[number].append(total + NEGLIGIBLE)
    off = []
    for number, (vcpus, memory) in zip(domain[rows].tolist(), room.T[rows].tolist(), strict=True):
        left = spare[number]
        off.append(vcpus <= left[0] and memory <= left[1])
        if off[-1]:
            spare[number] = [left[0] - vcpus, left[1] - memory]
    return np.array(off, bool)


def _hindrance(draft: Draft, resident: Resident) -> str | None:
    if own := resident.server.strategy:
        goal = STRATEGY_GOALS.get(own) or draft.planning.lifecycle.own_goal(own)
        if goal.performance + goal.balance > goal.energy + goal.cost + goal.utilisation:
            return "its flavor names a strategy that spreads"
    return draft.hindrance(resident.server.uuid)
