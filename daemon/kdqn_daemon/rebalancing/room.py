"""Freeing places for flavors that would otherwise find no host."""

from collections.abc import Iterator, Sequence

import numpy as np

from kdqn_daemon.fleet import demand, fit
from kdqn_daemon.fleet.server import Resident, Server
from kdqn_daemon.fleet.usage import Mask
from kdqn_daemon.rebalancing import worth
from kdqn_daemon.rebalancing.clearing import Clearing, Narrow
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft, Step

SPELL_HOURS = 2  # a server that leaves sooner frees its room by itself
TOLERANCE = 0.05  # of a step's gain, which a destination may lose beyond the best one


def count(draft: Draft, flavor: Server) -> int:
    return int(fit.free_slots(draft.fleet, flavor) @ draft.planning.is_open)


def lost_vcpus(draft: Draft) -> float:
    """Return what the cloud is likely to turn away in a period."""
    totals = draft.planning.free_slots.now(draft.fleet).sum(axis=1)
    needs = zip(draft.planning.needs, totals, strict=True)
    return float(sum(need.lost_vcpus(total) for need, total in needs))


def sparing(tolerance: float) -> Narrow:
    """Keep the destinations where a server takes the least room that flavors need."""

    def narrow(draft: Draft, resident: Resident, mask: Mask) -> Mask:
        places, (rows,) = draft.planning.free_slots, mask.nonzero()
        counts, lost = places.now(draft.fleet), np.zeros(len(rows))
        taken = places.taken(draft.fleet, counts, resident.server, rows).astype(int)
        for need, total, each in zip(draft.planning.needs, counts.sum(axis=1), taken, strict=True):
            lost += need.lost_vcpus(total - np.arange(each.max() + 1))[each]
        kept = mask.copy()
        kept[rows] = lost <= lost.min() + tolerance
        return kept

    return narrow


def _worth(draft: Draft, saved_vcpus: float, residents: Sequence[Resident]) -> float:
    now = draft.planning.now
    stay = min(max(worth.hours_left(each, now) for each in residents) / SPELL_HOURS, 1)
    return worth.REJECTION_VALUE * saved_vcpus * stay / worth.cost(draft.fleet, residents)


def make_room(draft: Draft, bar: float, budget: int) -> Iterator[Step]:
    """Yield a way to free a place for each scarce flavor, the scarcest first."""
    bar, wants = max(bar, NEGLIGIBLE), []
    totals = draft.planning.free_slots.now(draft.fleet).sum(axis=1)
    for need, total in zip(draft.planning.needs, totals, strict=True):
        lost, lost_with_one_more = need.lost_vcpus(np.array([total, total + 1]))
        wants.append((lost - lost_with_one_more, total, need.flavor))
    for saved, total, flavor in sorted(wants, key=lambda want: -want[0]):
        if worth.REJECTION_VALUE * saved <= bar * worth.OVERHEAD_GIB:
            return
        clearing = Clearing(draft, flavor)
        estimates = clearing.estimates(draft.pool, budget)
        hopeful = [each for each in estimates if _worth(draft, saved, each.residents) > bar]
        reason = f"frees a place for {demand.describe(flavor)} ({total:g} left)"
        for trial in clearing.trials(hopeful, budget, reason, sparing(TOLERANCE * saved)):
            merit = _worth(draft, lost_vcpus(draft) - lost_vcpus(trial), trial.moved_since(draft))
            if merit > bar:
                yield Step(trial, merit)


def room_for(draft: Draft, flavor: Server, wanted: int, budget: int) -> Draft:
    """Return a draft with that many places for the flavor, or as near as the budget gets."""
    reason = f"frees a place for {demand.describe(flavor)}"
    while count(draft, flavor) < wanted:
        clearing, left = Clearing(draft, flavor), budget - len(draft.moves)
        estimates = clearing.estimates(draft.pool, left)
        trials = (t for each in estimates for t in clearing.trials([each], left, reason))
        if not (trial := next(trials, None)):
            break
        draft = trial
    return draft
