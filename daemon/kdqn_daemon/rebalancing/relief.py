"""Taking load off hosts that have too much."""

from collections.abc import Iterator

import numpy as np

from kdqn_daemon.fleet import usage
from kdqn_daemon.rebalancing import worth
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft, Step
from kdqn_daemon.rebalancing.load import LATEST, USUAL
from kdqn_daemon.rebalancing.moves import Purpose

MARGIN = 1.25  # a destination should bear this many times its load, if any can
SPELL_HOURS = 2  # how long the present load is taken to last, before the usual one returns
ABOVE_MEAN = 0.2  # of its capacity, by which a host's allocation may pass the pool's
TRIES = 4  # servers of a host


def relieve(draft: Draft, bar: float, budget: int) -> Iterator[Step]:
    """Yield a move off each host whose measured load is too high, the worst host first."""
    load, now = draft.planning.load, draft.planning.now
    overload = draft.overload() * (draft.pool & load.is_known)
    for row in np.argsort(-overload, kind="stable")[: np.count_nonzero(overload > NEGLIGIBLE)]:
        if not (residents := draft.movable(row)):
            continue
        busy = draft.busy[row] - [draft.load_of(each) for each in residents]
        vcpus = draft.vcpus[row] - [each.size.vcpus for each in residents]
        relief = load.excess(draft.busy[row], draft.vcpus[row], row) - load.excess(busy, vcpus, row)
        hours = np.array([worth.hours_left(each, now) for each in residents])
        spell = np.minimum(hours, SPELL_HOURS)
        gain = relief @ LATEST * spell + relief @ USUAL * (hours - spell)
        merit = (
            worth.OVERLOAD_VALUE * gain / [worth.cost(draft.fleet, [each]) for each in residents]
        )
        for number in np.argsort(-merit, kind="stable")[:TRIES]:
            if merit[number] <= max(bar, NEGLIGIBLE):
                break
            resident = residents[number]
            cool = draft.cool(resident, draft.destinations(resident))
            if cool.any():
                safe, trial = draft.cool(resident, cool, MARGIN), draft.copy()
                peak = draft.busy[row].max() / draft.fleet.cores[row]
                reason = f"{draft.name(row)} is overloaded, at up to {peak:.0%} of its cores"
                trial.move(resident, safe if safe.any() else cool, Purpose.RELIEVE, reason)
                yield Step(trial, merit[number])
                break


def level(draft: Draft, bar: float, budget: int) -> Iterator[Step]:
    """Yield a move off each host that holds far more than its share, the worst host first."""
    tables, now = draft.fleet.usage, draft.planning.now
    capacity, used = usage.sizes(tables.capacity)[:2], usage.sizes(tables.used)[:2]
    mean = used[:, draft.pool].sum(axis=1) / capacity[:, draft.pool].sum(axis=1)
    room = capacity * (mean[:, None] + ABOVE_MEAN) - used
    excess = np.maximum(-room / capacity, 0).max(axis=0) * draft.pool
    for row in np.argsort(-excess, kind="stable")[: np.count_nonzero(excess)]:
        merits = []
        for resident in draft.movable(row):
            eased = min(max(resident.size[:2] / capacity[:, row]), excess[row])
            gain = eased * draft.fleet.cores[row] * worth.hours_left(resident, now)
            merits.append((gain / worth.cost(draft.fleet, [resident]), resident))
        for merit, resident in sorted(merits, key=lambda pair: -pair[0])[:TRIES]:
            roomy = (room >= np.array(resident.size[:2])[:, None]).all(axis=0)
            mask = draft.cool(resident, draft.destinations(resident) & roomy)
            if merit > bar and mask.any():
                shares, trial = used[:, row] / capacity[:, row], draft.copy()
                worse = (shares - mean).argmax()
                reason = (
                    f"{draft.name(row)} is {shares[worse]:.0%} allocated, "
                    f"and its pool {mean[worse]:.0%}"
                )
                trial.move(resident, mask, Purpose.RELIEVE, reason)
                yield Step(trial, merit)
                break
