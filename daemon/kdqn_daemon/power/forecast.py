"""How many places each flavor needs on hosts that are awake, to last until another has woken.

Every past stretch as long as the wake-up time is a guess at the next one. Its burst is how far
demand rose above its recent peak. All flavors keep room for the same share of those bursts, the
least that would have lost no more vCPUs than are allowed.
"""

import bisect
import collections
import math
from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import fit, resources
from kdqn_daemon.fleet.demand import KEPT_SECONDS, Demand
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import DAY, Change
from kdqn_daemon.power.limits import Limits

STEP_SECONDS = 60
MOST_KINDS = 128  # those with the most vCPUs asked for; a rejection still wakes hosts for others
MOST_DEAREST = 8  # every ranking counts their places
AIM = 0.9  # of the allowed loss
CAUTION = 0.1  # the next burst may be this much larger than any in one day; less with more days
MOST_CORRECTION = 1.5


class Forecast:
    """No host of the fleet may be marked as asleep."""

    def __init__(
        self, fleet: Fleet, demand: Demand, past: Sequence[Change], limits: Limits, now: float
    ) -> None:
        demand.forget(now - KEPT_SECONDS)
        self._demand, self.days = demand, max(now - demand.since, 0) / DAY
        self._ahead = math.ceil(limits.wake_seconds / STEP_SECONDS) + 1  # it looks once a step
        self._behind = int(limits.hold_seconds // STEP_SECONDS)
        vcpus = np.array([resources.size(each.resources).vcpus for each in demand.flavors])
        asked = np.bincount(demand.came.since(demand.since)[1], minlength=len(vcpus)) * vcpus
        commonest = np.argsort(-asked, kind="stable")[: min(np.count_nonzero(asked), MOST_KINDS)]
        empty = {k: fit.free_slots(fleet, demand.flavors[k], if_empty=True) for k in commonest}
        self._kinds = kinds = [kind for kind, places in empty.items() if places.any()]
        self.flavors = [demand.flavors[kind] for kind in kinds]
        self.reserve, self.missed_percent = np.zeros(0), 0.0  # places by flavor; of all vCPUs
        self.dearest: list[Server] = []  # the flavors whose reserve takes the most hosts
        if not kinds:
            return
        places, total = np.array([empty[kind] for kind in kinds]), asked[kinds].sum()
        self._crowding = _crowding(fleet, self.flavors, places)
        misses, allowed = _misses(fleet, demand, past), total * limits.rejected_percent / 100
        self.missed_percent = float(100 * sum(misses) / total)
        # One bad hour was a burst, which is in the history now. Any more say that we err.
        overspent = (sum(misses) - max(misses, default=0)) / max(allowed, fit.ROUNDING)
        margin = (1 + CAUTION / max(self.days, 1)) * min(max(overspent, 1), MOST_CORRECTION)
        budget = allowed * max(min(AIM, 2 * AIM - overspent), 0)
        bursts = self._bursts(self._levels(demand.since, now)) * margin
        if limits.rejected_percent == 100:
            budget = math.inf
        self.reserve = _least_reserve(bursts, vcpus[kinds] / self._ahead, places > 0, budget)
        self.dearest = _dearest(self.flavors, self.reserve, places)

    def dips(self, now: float) -> Amounts:
        """Return the places that were freed since the recent peak, and may be wanted back."""
        if not self._kinds:
            return np.zeros(0)
        levels = self._levels((now // STEP_SECONDS - self._behind) * STEP_SECONDS, now)
        return levels[:, -1 - self._behind :].max(axis=1) - levels[:, -1]

    def _levels(self, since: float, now: float) -> Amounts:
        """Return how many more places are taken than at first, by flavor and then by step."""
        demand, count = self._demand, len(self._kinds)
        length = int(max(now - since, 0) // STEP_SECONDS) + 2
        row_of = np.full(len(demand.flavors), count)
        row_of[self._kinds] = range(count)
        growth = np.zeros((count + 1, length + 1))
        # A server counts for the whole of its last step, and a rejected one for a whole stretch.
        first = bisect.bisect_left(demand.refused, since, key=lambda event: event[0])
        refused = np.reshape([each[:2] for each in demand.refused[first:]], (-1, 2)).T
        for (when, kind), sign, delay in (
            (demand.came.since(since), 1.0, 0),
            (demand.left.since(since), -1.0, 1),
            (refused, -1.0, self._ahead),
        ):
            step = np.minimum(((when - since) / STEP_SECONDS).astype(int) + 1 + delay, length)
            np.add.at(growth.ravel(), row_of[kind.astype(int)] * (length + 1) + step, sign)
        return self._crowding @ growth[:-1, :-1].cumsum(axis=1)

    def _bursts(self, levels: Amounts) -> Amounts:
        """Return them by flavor, from the largest."""
        from scipy import ndimage  # slow to load

        ahead, behind = self._ahead + 1, self._behind + 1
        next_peak = ndimage.maximum_filter1d(levels, ahead, origin=-(ahead // 2), mode="nearest")
        peak = ndimage.maximum_filter1d(levels, behind, origin=(behind - 1) // 2, mode="nearest")
        # A history may open with the servers that were there already, which is no burst.
        opening = self._ahead if self.days >= 1 else 0
        return -np.sort(np.minimum(peak - next_peak, 0)[:, opening:])


def _misses(fleet: Fleet, demand: Demand, past: Sequence[Change]) -> list[float]:
    """Return, for each hour with any, the rejected vCPUs that a sleeping host might have taken."""
    missed: dict[float, float] = collections.defaultdict(float)
    away = {}
    for when, _, server in demand.refused:
        if (step := when // STEP_SECONDS) not in away:
            away[step] = fleet.rows_of([*changes.away_at(past, when) & fleet.row_of.keys()])
        if len(rows := away[step]) and fit.free_slots(fleet, server, if_empty=True)[rows].any():
            missed[when // 3600] += resources.size(server.resources).vcpus
    return list(missed.values())


def _crowding(fleet: Fleet, flavors: Sequence[Server], places: Amounts) -> Amounts:
    """Return how many places of each kind a server of each other kind takes, on average.

    places is by kind and host, on an empty fleet. A smaller server takes none, since it fits into
    what the larger ones cannot use. A larger one leaves what it cannot use to the smaller.
    """
    shared = places @ (places > 0).T  # the first kind's places, on hosts that suit the second
    is_within = (places == 0) @ (places > 0).T == 0
    asked = [fit.wanted(fleet, flavor) for flavor in flavors]
    classes = sorted({name for each in asked for name, amount in each.items() if amount})
    needs = np.array([[each.get(name, 0) for name in classes] for each in asked], float)
    hosts = np.vstack([*map(fleet.usage.total, classes), places])
    distinct, counts = np.unique(hosts, axis=1, return_counts=True)
    capacity, places = np.split(distinct, [len(classes)])
    taken = np.zeros(shared.shape)
    for kind, filled in enumerate(places):
        still = places.copy()
        for left, need in zip(capacity - np.outer(needs[kind], filled), needs.T, strict=True):
            fitting = np.floor(left / need[need > 0, None] + fit.ROUNDING)
            still[need > 0] = np.minimum(still[need > 0], fitting)
        taken[:, kind] = (places - still) @ counts / (filled @ counts)
    np.fill_diagonal(taken, 1)
    return taken * (shared >= shared.T) * is_within


def _dearest(flavors: Sequence[Server], reserve: Amounts, places: Amounts) -> list[Server]:
    """Return one for each zone or aggregate that flavors ask for. Of equals, the largest."""
    per_host = places.sum(axis=1) / (places > 0).sum(axis=1)
    hosts = np.ceil(reserve / per_host)
    found: dict[tuple[str, str], Server] = {}
    for kind in np.lexsort((per_host, -hosts))[: np.count_nonzero(hosts)]:
        found.setdefault((flavors[kind].zone, flavors[kind].aggregate), flavors[kind])
    return list(found.values())[:MOST_DEAREST]


def _least_reserve(bursts: Amounts, vcpus: Amounts, hosts: Mask, budget: float) -> Amounts:
    """Flavors that use the same hosts lose the same servers, so only the worst of them counts."""
    lost = (bursts.cumsum(axis=1) - bursts * np.arange(1, bursts.shape[1] + 1)) * vcpus[:, None]
    pools = collections.defaultdict(list)
    for kind, mask in enumerate(hosts):
        pools[mask.tobytes()].append(kind)
    total = np.sum([lost[kinds].max(axis=0) for kinds in pools.values()], axis=0)
    last = np.count_nonzero(total <= budget + fit.ROUNDING) - 1
    if last == len(total) - 1:
        return bursts[:, last]
    part = max(budget - total[last], 0) / (total[last + 1] - total[last])
    return (1 - part) * bursts[:, last] + part * bursts[:, last + 1]
