"""How many replicas go to each site: an integer program, solved by HiGHS.

A variable says whether a site gets its k-th replica. A site's replicas never score better than
the one before, so a cheapest choice takes them in order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from kdqn_daemon.apps import limits, objectives
from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.sites import Site
from kdqn_daemon.apps.strategies import Weights
from kdqn_daemon.errors import KdqnError

Counts = NDArray[np.int64]
SITES_NAMED = 12


class Placement(NamedTuple):
    site: Site
    replicas: int
    reason: str


def plan(app: App, sites: Sequence[Site], weights: Weights) -> list[Placement]:
    """Return the chosen sites, best first. Raises KdqnError naming the limits if none fits."""
    rooms = {
        site.name: min(limits.room(app, site), limits.quota(app, site), key=_size) for site in sites
    }
    usable = [site for site in sites if rooms[site.name].replicas]
    room = np.array([min(rooms[site.name].replicas, app.replicas) for site in usable], dtype=int)
    pool, quota = _quotas(app, usable)
    _check(app, rooms, room, pool, quota, usable)
    scores = objectives.score(app, usable, weights)
    counts = _solve(app, scores, room, pool, quota)
    last = scores.base + counts * scores.growth
    pool_full = np.bincount(pool, counts)[pool] == quota[pool]
    next_best = np.min(
        (last + scores.growth)[(counts > 0) & (counts < room) & ~pool_full], initial=np.inf
    )
    placements = []
    for rank, index in enumerate(np.argsort(scores.base + scores.growth, kind="stable"), 1):
        site, count = usable[index], int(counts[index])
        reason = f"ranks {rank} of {len(usable)}"
        if last[index] > next_best + 1e-9:
            reason += f"; needed to span {app.min_sites} sites"
        elif count < app.replicas and count == room[index]:
            reason += f"; limited by {rooms[site.name].limit}"
        elif (
            count < app.replicas
            and site.quota
            and quota[pool[index]] < app.replicas
            and pool_full[index]
        ):
            reason += f"; limited by {limits.quota(app, site).limit}"
        if count:
            placements.append(Placement(site, count, reason))
    return placements


def _size(room: limits.Room) -> int:
    return room.replicas


def _quotas(app: App, sites: Sequence[Site]) -> tuple[Counts, Counts]:
    """Each site's pool, and each pool's quota in replicas. The zones of a region share one."""
    pools: dict[tuple[str, str], int] = {}
    pool = [pools.setdefault((site.cloud, site.region), len(pools)) for site in sites]
    quota = np.full(len(pools), app.replicas)
    for index, site in zip(pool, sites, strict=True):
        quota[index] = min(quota[index], limits.quota(app, site).replicas)
    return np.array(pool, dtype=int), quota


def _check(
    app: App,
    rooms: dict[str, limits.Room],
    room: Counts,
    pool: Counts,
    quota: Counts,
    usable: Sequence[Site],
) -> None:
    pooled = np.bincount(pool, room, len(quota))
    replicas = int(np.minimum(pooled, quota).sum())
    spanned = int(np.minimum(np.bincount(pool, minlength=len(quota)), quota).sum())
    if replicas < app.replicas:
        problem = f"there is room for {replicas} of its {app.replicas} replicas"
    elif spanned < app.min_sites:
        problem = f"min_sites is {app.min_sites}, but only {spanned} can take a replica"
    else:
        return
    lines = [f"{name}: room for {each.replicas} ({each.limit})" for name, each in rooms.items()]
    if len(lines) > SITES_NAMED:
        lines[SITES_NAMED:] = [f"and {len(lines) - SITES_NAMED} more sites"]
    for index in np.flatnonzero((quota < pooled) & (quota < app.replicas)):
        sharing = [site for site, at in zip(usable, pool, strict=True) if at == index]
        names, limit = ", ".join(site.name for site in sharing), limits.quota(app, sharing[0]).limit
        lines.append(f"{names} together: room for {quota[index]} ({limit})")
    raise KdqnError("\n  ".join([f"{app.name} does not fit: {problem}", *lines]))


def _solve(
    app: App, scores: objectives.Scores, room: Counts, pool: Counts, quota: Counts
) -> Counts:
    site = np.repeat(np.arange(len(room)), room)
    ordinal = np.arange(len(site)) - np.repeat(np.cumsum(room) - room, room) + 1
    score = scores.base[site] + ordinal * scores.growth[site]
    kept = _worth_considering(app, score, ordinal == 1, pool[site], quota)
    site, first, score = site[kept], ordinal[kept] == 1, score[kept]
    in_pool = sparse.csr_array((np.ones(len(site)), (pool[site], np.arange(len(site)))))
    result = optimize.milp(
        1e3 * score,  # lifts small differences above the solver's tolerances
        integrality=np.ones(len(site)),
        bounds=optimize.Bounds(0, 1),
        constraints=[
            optimize.LinearConstraint(np.ones(len(site)), app.replicas, app.replicas),
            optimize.LinearConstraint(first.astype(float), lb=app.min_sites),
            optimize.LinearConstraint(in_pool, ub=quota),
        ],
        options={"mip_rel_gap": 0, "presolve": False},
    )
    if not result.success:
        raise KdqnError(f"The solver found no plan for {app.name}: {result.message}")
    return np.bincount(site[result.x > 0.5], minlength=len(room))


def _worth_considering(
    app: App, score: objectives.Values, first: NDArray[np.bool_], pool: Counts, quota: Counts
) -> Counts:
    """Drop replicas that a better one could always replace, which is most of them.

    That leaves each site's first, which spans it, and the best of the others that fit a quota.
    A first replica can crowd one of those out of its quota, so one spare is kept for each.
    """
    later = np.flatnonzero(~first)
    later = later[np.lexsort((score[later], pool[later]))]
    place_in_pool = np.arange(len(later)) - np.searchsorted(pool[later], pool[later])
    later = later[place_in_pool < quota[pool[later]]]
    best = later[np.argsort(score[later], kind="stable")[: app.replicas + first.sum()]]
    return np.concatenate([np.flatnonzero(first), best])
