"""Freeing places for flavors that would otherwise find no host."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from kdqn_daemon.fleet import demand, fit
from kdqn_daemon.fleet.server import Resident, Server
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.rebalancing import search, worth
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.progress import LEAST_GAIN, NO_HOST, Progress
from kdqn_daemon.rebalancing.search import Narrow

SPELL_HOURS = 2  # a server that leaves sooner frees its room by itself
TOLERANCE = 0.05  # of a step's gain, which a destination may lose beyond the best one
HOSTS_PRICED, HOSTS_SEARCHED = 32, 4
EJECTION_FACTOR = 3
NOTABLE_VCPUS = 0.1  # a smaller risk in a period is not spoken of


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
        taken = places.taken(draft.fleet, counts, resident.server)[:, rows].astype(int)
        for need, total, each in zip(draft.planning.needs, counts.sum(axis=1), taken, strict=True):
            lost += need.lost_vcpus(total - np.arange(each.max() + 1))[each]
        kept = mask.copy()
        kept[rows] = lost <= lost.min() + tolerance
        return kept

    return narrow


def _with_one_more(
    draft: Draft,
    flavor: Server,
    hosts: Mask,
    reason: str,
    budget: float,
    most_cost: float = math.inf,
    narrow: Narrow | None = None,
) -> Iterator[Draft]:
    """Yield drafts with one more place on one of the hosts and none less elsewhere, cheapest first.

    Pricing a host is quick, and searching it is not. So only the cheapest few are searched.
    """
    fleet, domain = draft.fleet, draft.planning.domain
    asked, places = fit.wanted(fleet, flavor), fit.free_slots(fleet, flavor)
    size = np.array([[asked.get(name, 0)] for name in fleet.usage.classes], float)
    beyond = np.maximum(fleet.usage.capacity - fleet.usage.used, 0) - size * places
    lacking = np.maximum(size - beyond, 0)
    hosts = hosts & (fit.free_slots(fleet, flavor, if_empty=True) > places)
    # What one host lacks must fit into what the others have beyond their whole places.
    for wanted, each in zip(size[:, 0], beyond * (draft.pool | draft.receivers), strict=True):
        hosts &= np.bincount(domain, each)[domain] >= wanted - fit.ROUNDING
    (rows,) = hosts.nonzero()
    distance = (lacking[:, rows] / np.maximum(size, NEGLIGIBLE)).sum(axis=0)
    nearest = rows[np.argsort(distance, kind="stable")[:HOSTS_PRICED]].tolist()
    spare = beyond * draft.receivers
    prices = sorted((_price(draft, row, lacking[:, row], spare), row) for row in nearest)
    rows_to_search = [row for price, row in prices if price < most_cost]

    def search_on(start: Draft, row: int, shed: Amounts) -> search.Search:
        patience = search.THOROUGH // 5 if draft.is_ordered else search.QUICK
        target = search.Target(
            Purpose.ROOM,
            {row: f"{reason} on {draft.name(row)}"},
            (domain == domain[row]) & (start is draft or ~draft.only(row)),
            kept_free=size * (places + draft.only(row)),
            shed=shed[:, None] * draft.only(row),
            most_cost=most_cost,
            patience=patience,
            narrow=narrow,
        )
        return search.Search(start, target)

    for first in range(0, len(rows_to_search) if draft.is_ordered else 1, HOSTS_SEARCHED):
        some = rows_to_search[first : first + HOSTS_SEARCHED]
        searches = {row: search_on(draft, row, lacking[:, row]) for row in some}
        for row in sorted(some, key=lambda row: searches[row].cost):
            trial = searches[row].run(budget)
            # Where it is the NUMA nodes that lack room, servers leave until they have it.
            while trial and (now := fit.free_slots(trial.fleet, flavor))[row] <= places[row]:
                left = budget - len(trial.moved_since(draft))
                trial = search_on(trial, row, size[:, 0] / 100).run(left)
            if trial and now.sum() > places.sum():
                yield trial


def _price(draft: Draft, row: int, lacking: Amounts, spare: Amounts) -> float:
    """Return about what it costs to free so much. A server that fits nowhere must eject others."""
    fleet, residents, domain = draft.fleet, draft.movable(row), draft.planning.domain
    costs = np.array([draft.cost([each]) for each in residents])
    if not residents or not (is_short := lacking > fit.ROUNDING).any():
        return costs.min(initial=math.inf)
    held = np.array([[each.claim.get(n, 0) for n in fleet.usage.classes] for each in residents])
    spare = spare[:, (domain == domain[row]) & ~draft.only(row) & spare.any(axis=0)]
    is_plain = [["@" not in name] for name in fleet.usage.classes]
    costs[~(held[..., None] * is_plain <= spare).all(axis=1).any(axis=1)] *= EJECTION_FACTOR
    held = held[:, is_short] / lacking[is_short]
    if (held.sum(axis=0) < 1 - fit.ROUNDING).any():
        return math.inf
    short, total = np.ones(held.shape[1]), 0.0
    while short.max() > fit.ROUNDING:
        best = (np.minimum(held, short).sum(axis=1) / costs).argmax()
        short, held[best], total = np.maximum(short - held[best], 0), 0, total + costs[best]
    return total


def _wants(draft: Draft) -> list[tuple[float, float, Server]]:
    """Return the vCPUs that one more place would save, the places and the flavor, by the first."""
    totals, wants = draft.planning.free_slots.now(draft.fleet).sum(axis=1), []
    for need, total in zip(draft.planning.needs, totals, strict=True):
        lost, lost_with_one_more = need.lost_vcpus(np.array([total, total + 1]))
        wants.append((lost - lost_with_one_more, total, need.flavor))
    return sorted(wants, key=lambda want: -want[0])


def _gain(draft: Draft, saved_vcpus: float, residents: Sequence[Resident]) -> float:
    hours = max(worth.hours_left(each, draft.planning.now) for each in residents)
    return worth.REJECTION_VALUE * saved_vcpus * min(hours / SPELL_HOURS, 1)


def make_room(progress: Progress) -> None:
    """A place at a time, for the scarcest flavor that can be helped."""
    while progress.wanted and any(_free(progress, *want) for want in _wants(progress.draft)):
        pass


def _free(progress: Progress, saved: float, total: float, flavor: Server) -> bool:
    draft, most_cost = progress.draft, worth.REJECTION_VALUE * saved / progress.bar
    if most_cost <= worth.OVERHEAD_GIB + draft.toll:
        return saved > NOTABLE_VCPUS and progress.stop(LEAST_GAIN)
    reason = f"frees a place for {demand.describe(flavor)} ({total:g} left)"
    narrow = sparing(TOLERANCE * saved)
    for trial in _with_one_more(
        draft, flavor, draft.pool, reason, progress.left, most_cost, narrow
    ):
        won = lost_vcpus(draft) - lost_vcpus(trial)
        if progress.take(trial, _gain(draft, won, trial.moved_since(draft))):
            return True
    return progress.stop(f"{NO_HOST} in the way at a cost that pays (--least-gain)")


def shortfalls(progress: Progress) -> Iterator[str]:
    for saved, total, flavor in _wants(progress.draft)[:1]:
        if saved > NOTABLE_VCPUS:
            yield (
                f"Places for {demand.describe(flavor)} stay at {total:g}, since {progress.why()}. "
                f"One more would save about {saved:.2g} rejected vCPUs in half an hour."
            )


def room_for(draft: Draft, flavor: Server, wanted: int, budget: int) -> Draft:
    """Return a draft with that many places for the flavor, or as near as the budget gets."""
    reason = f"frees a place for {demand.describe(flavor)}"
    while count(draft, flavor) < wanted and (left := budget - len(draft.moves)) > 0:
        if not (trial := next(_with_one_more(draft, flavor, draft.pool, reason, left), None)):
            break
        draft = trial
    return draft


def places_for(draft: Draft, resident: Resident, reason: str, budget: float) -> Iterator[Draft]:
    """Yield drafts in which one more host has room for a server, which itself stays."""
    server = resident.server
    hosts = draft.permitted(resident) & draft.pool & fit.allowed(draft.fleet, server)
    for trial in _with_one_more(draft, server.shape, hosts, reason, budget):
        if trial.fleet.servers[server.uuid].host == resident.host:
            yield trial


def clear_for(draft: Draft, resident: Resident, budget: float = math.inf) -> Draft | None:
    """Return a draft in which a server has a destination."""
    reason = f"frees a place for {resident.server.name or resident.server.uuid}"
    trials = places_for(draft, resident, reason, budget)
    return next((each for each in trials if each.destinations(resident).any()), None)
