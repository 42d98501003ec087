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
    space = _Space(app, sites)
    space.require_fit()
    scores = objectives.score(app, space.sites, weights)
    counts = _solve(app, scores, space)
    last = scores.base + counts * scores.growth
    stops = space.stops(counts)
    could_grow = (counts > 0) & (np.array(stops) == "")
    next_best = np.min((last + scores.growth)[could_grow], initial=np.inf)
    placements = []
    for rank, index in enumerate(np.argsort(scores.base + scores.growth, kind="stable"), 1):
        reason = f"ranks {rank} of {len(space.sites)}"
        if last[index] > next_best + 1e-9:
            reason += f"; needed to span {app.min_sites} sites"
        elif stops[index] and counts[index] < app.replicas:
            reason += f"; limited by {stops[index]}"
        if counts[index]:
            placements.append(Placement(space.sites[index], int(counts[index]), reason))
    return placements


class _Space:
    """The sites that can take a replica. The zones of a region form a pool, with one quota."""

    def __init__(self, app: App, sites: Sequence[Site]) -> None:
        self._app = app
        self._rooms = {
            site.name: min(limits.room(app, site), limits.quota(app, site)) for site in sites
        }
        self.sites = [site for site in sites if self._rooms[site.name].replicas]
        self.room = np.array(
            [min(self._rooms[site.name].replicas, app.replicas) for site in self.sites], dtype=int
        )
        pools: dict[tuple[str, str], list[Site]] = {}
        for site in self.sites:
            pools.setdefault((site.cloud, site.region), []).append(site)
        index_of = {key: index for index, key in enumerate(pools)}
        self.pool = np.array([index_of[site.cloud, site.region] for site in self.sites], dtype=int)
        self._pools = list(pools.values())
        self._quotas = [min(limits.quota(app, site) for site in pool) for pool in self._pools]
        self.quota = np.array([each.replicas for each in self._quotas], dtype=int)

    def stops(self, counts: Counts) -> list[str]:
        """For each site, the limit that one more replica would break, if any."""
        spent = np.bincount(self.pool, counts) == self.quota
        by_quota = [each.limit if spent[index] else "" for index, each in enumerate(self._quotas)]
        return [
            self._rooms[site.name].limit if count == room else by_quota[pool]
            for site, count, room, pool in zip(
                self.sites, counts, self.room, self.pool, strict=True
            )
        ]

    def require_fit(self) -> None:
        app, pooled = self._app, np.bincount(self.pool, self.room)
        replicas = int(np.minimum(pooled, self.quota).sum())
        spanned = int(np.minimum(np.bincount(self.pool), self.quota).sum())
        if replicas < app.replicas:
            problem = f"there is room for {replicas} of its {app.replicas} replicas"
        elif spanned < app.min_sites:
            problem = f"min_sites is {app.min_sites}, but only {spanned} can take a replica"
        else:
            return
        rooms = dict(self._rooms)
        for index in np.flatnonzero(self.quota < pooled):
            names = ", ".join(site.name for site in self._pools[index])
            rooms = {f"{names} together": self._quotas[index]} | rooms
        lines = [f"{name}: room for {each.replicas} ({each.limit})" for name, each in rooms.items()]
        if len(lines) > SITES_NAMED:
            lines[SITES_NAMED:] = [f"and {len(lines) - SITES_NAMED} more"]
        raise KdqnError("\n  ".join([f"{app.name} does not fit: {problem}", *lines]))


def _solve(app: App, scores: objectives.Scores, space: _Space) -> Counts:
    room, pool, quota = space.room, space.pool, space.quota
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
