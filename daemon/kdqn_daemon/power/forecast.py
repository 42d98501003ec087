"""How many places each flavor needs on hosts that are awake, to last until another has woken.

Every past stretch as long as the wake-up time is a guess at the next one. All flavors keep room
for the same share of those, the least that would have lost no more vCPUs than are allowed.
"""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from kdqn_daemon.fleet import fit, resources
from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts
from kdqn_daemon.power import changes
from kdqn_daemon.power.arrivals import Arrivals
from kdqn_daemon.power.changes import DAY, Change
from kdqn_daemon.power.limits import Limits

STEP_SECONDS = 60
MOST_KINDS = 128  # those with the most vCPUs asked for; a rejection still wakes hosts for others
AIM = 0.8  # of the allowed loss
CAUTION = 0.2  # the next burst may be this much larger than any in one day; less with more days
MOST_CORRECTION = 1.5


class Forecast(NamedTuple):
    flavors: list[Server]
    reserve: Amounts  # places, for each of those
    days: float  # of history
    missed_percent: float  # of the requested vCPUs, that a sleeping host might have taken


def make(
    fleet: Fleet, arrivals: Arrivals, past: Sequence[Change], limits: Limits, now: float
) -> Forecast:
    """No host of the fleet may be marked as asleep."""
    arrivals.forget_old(now)
    days = max(now - arrivals.since, STEP_SECONDS) / DAY
    vcpus = np.array([resources.size(each.resources).vcpus for each in arrivals.flavors])
    asked = np.bincount([kind for _, kind in arrivals.came], minlength=len(vcpus)) * vcpus
    commonest = np.argsort(-asked, kind="stable")[: min(np.count_nonzero(asked), MOST_KINDS)]
    empty = {k: fit.places(fleet, arrivals.flavors[k], if_empty=True) for k in commonest.tolist()}
    if not (kinds := [kind for kind, places in empty.items() if places.any()]):
        return Forecast([], np.zeros(0), days, 0)
    places, total = np.array([empty[kind] for kind in kinds]), asked[kinds].sum()

    missed = _missed_vcpus(fleet, arrivals, past)
    allowed = total * limits.rejected_percent / 100
    overspent = missed / allowed if allowed else math.inf if missed else 0
    steps = math.ceil(limits.wake_seconds / STEP_SECONDS) + 1  # the planner looks once a step
    bursts = _bursts(_crowding(places) @ _levels(arrivals, kinds, now, steps), steps)
    # Misses come off what may still be lost, and beyond that they widen every reserve.
    bursts *= (1 + CAUTION / max(days, 1)) * min(max(overspent, 1), MOST_CORRECTION)
    budget = allowed * max(min(AIM, 2 * AIM - overspent), 0)
    reserve = _least_reserve(bursts, vcpus[kinds] / steps, places > 0, budget)
    flavors = [arrivals.flavors[kind] for kind in kinds]
    return Forecast(flavors, np.ceil(reserve - fit.ROUNDING), days, 100 * missed / total)


def _missed_vcpus(fleet: Fleet, arrivals: Arrivals, past: Sequence[Change]) -> float:
    missed, away = 0.0, {}
    for when, server in arrivals.refused:
        if (step := when // STEP_SECONDS) not in away:
            away[step] = fleet.rows_of([*changes.away_at(past, when) & fleet.row_of.keys()])
        if len(rows := away[step]) and fit.places(fleet, server, if_empty=True)[rows].any():
            missed += resources.size(server.resources).vcpus
    return missed


def _levels(arrivals: Arrivals, kinds: list[int], now: float, steps: int) -> Amounts:
    """Return how many more servers there are than at first, by kind and then by step."""
    length = int(max(now - arrivals.since, 0) // STEP_SECONDS) + 2
    row_of = np.full(len(arrivals.flavors), len(kinds))
    row_of[kinds] = range(len(kinds))
    growth = np.zeros((len(kinds) + 1, length + 1))
    refused = [(when, arrivals.kind(server)) for when, server in arrivals.refused]
    # A server counts for the whole of its last step, and a rejected one for a whole stretch.
    for events, sign, delay in (
        (arrivals.came, 1, 0),
        (arrivals.left, -1, 1),
        (refused, -1, steps),
    ):
        when, kind = np.reshape(events, (-1, 2)).T
        step = np.minimum((when - arrivals.since) // STEP_SECONDS + 1 + delay, length)
        np.add.at(growth, (row_of[kind.astype(int)], step.astype(int)), sign)
    return growth[:-1, :-1].cumsum(axis=1)


def _crowding(places: Amounts) -> Amounts:
    """Return how many places of each kind a server of each other kind takes, on average.

    places is by kind and host, on an empty fleet. A smaller server takes none, since it fits into
    what the larger ones cannot use.
    """
    shared = places @ (places > 0).T  # the first kind's places, on hosts that suit the second
    return shared / places.sum(axis=1) * (shared >= shared.T)


def _bursts(levels: Amounts, steps: int) -> Amounts:
    """Return, for each kind, the greatest rise within each stretch, from the largest."""
    size = steps + 1
    peaks = ndimage.maximum_filter1d(levels, size, origin=-(size // 2), mode="nearest")
    # A history may open with the servers that were there already, which is no burst.
    return -np.sort((levels - peaks)[:, steps * (levels.shape[1] > 60 * steps) :])


def _least_reserve(bursts: Amounts, vcpus: Amounts, hosts: np.ndarray, budget: float) -> Amounts:
    """Flavors that use the same hosts lose the same servers, so only the worst of them counts."""
    lost = (bursts.cumsum(axis=1) - bursts * np.arange(1, bursts.shape[1] + 1)) * vcpus[:, None]
    pools = collections.defaultdict(list)
    for kind, mask in enumerate(hosts):
        pools[mask.tobytes()].append(kind)
    total = np.sum([lost[kinds].max(axis=0) for kinds in pools.values()], axis=0)
    return bursts[:, np.count_nonzero(total <= budget + fit.ROUNDING) - 1]
