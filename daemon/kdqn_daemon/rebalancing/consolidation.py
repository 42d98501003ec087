"""Emptying hosts, so that they can be powered off or given back."""

import math
from collections.abc import Iterator

import numpy as np

from kdqn_daemon.fleet import usage
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.placement.goals import STRATEGY_GOALS
from kdqn_daemon.rebalancing import room, worth
from kdqn_daemon.rebalancing.draft import Draft, Step
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.planning_input import PlanningInput

MARGIN = 1.15  # a destination must bear this many times its load
FULLEST = 0.9  # beyond this, the next boots would only open the host again
HOSTS_TRIED = 24
IDLE_DISCOUNT = 0.25
SLIGHT_LOSS = worth.OVERHEAD_GIB / worth.REJECTION_VALUE  # of vCPUs: not worth a move to win back


def _in_cores(figures: list[float | None], cores: Amounts) -> Amounts:
    """Return watts or prices as cores of an average host. An unknown one is the average."""
    values = np.array(figures, float)
    known = np.isfinite(values)
    if not values[known].sum():
        return cores
    return np.where(known, values * cores[known].sum() / values[known].sum(), cores)


def savings(fleet: Fleet, energy: float, cost: float, can_sleep: Mask | bool = True) -> Amounts:
    """Return what an hour of each host standing empty is worth, under those two weights."""
    watts = _in_cores([host.idle_watts for host in fleet.hosts], fleet.cores) * can_sleep
    price = _in_cores([host.price_per_hour for host in fleet.hosts], fleet.cores)
    return (energy * watts + cost * price) / (energy + cost)


def candidates(draft: Draft, budget: int) -> list[tuple[float, int]]:
    """Return the worth and row of each host that could be emptied, the best first.

    One whose emptying was cut short comes before any other, whatever is left on it.
    """
    planning, fleet = draft.planning, draft.fleet
    goal = planning.lifecycle.own_goal(draft.strategy)
    can_sleep = planning.can_sleep is None or planning.among(planning.can_sleep)
    saving, found = savings(fleet, goal.energy, goal.cost, can_sleep), []
    if planning.surplus:
        saving = saving / (1 + IDLE_DISCOUNT * _idle_nearby(planning))
    # Usage that no known server explains, such as an unconfirmed resize, would keep the host on.
    is_known = ~usage.is_in_use(draft.vcpus - usage.sizes(fleet.usage.allocated)[0])
    for row in (draft.pool & fleet.in_use & is_known & (saving > 0)).nonzero()[0].tolist():
        residents = fleet.servers_on(row)
        if len(residents) <= budget and all(
            _may_be_packed(draft, r.server.uuid) for r in residents
        ):
            hours = max(worth.hours_left(each, planning.now) for each in residents)
            is_begun = fleet.hosts[row].uuid in planning.restraints.half_emptied
            found.append(
                (math.inf if is_begun else saving[row] * hours / worth.cost(fleet, residents), row)
            )
    return sorted(found, key=lambda pair: -pair[0])


def _idle_nearby(planning: PlanningInput) -> Amounts:
    """Where empty hosts are kept awake as a reserve, one more would probably not sleep either."""
    idle = planning.is_open & ~planning.fleet.in_use
    return np.bincount(planning.domain, idle).astype(float)[planning.domain]


def _may_be_packed(draft: Draft, server: str) -> bool:
    """A flavor that names another strategy asks for its servers to be left spread."""
    if own := draft.fleet.servers[server].server.strategy:
        goal = STRATEGY_GOALS.get(own) or draft.planning.lifecycle.own_goal(own)
        if goal.performance + goal.balance > goal.energy + goal.cost + goal.utilisation:
            return False
    return not draft.hindrance(server)


def empty(draft: Draft, row: int) -> Draft | None:
    """Return a draft without a host's servers, unless that would only undo itself."""
    fleet = draft.fleet
    domain = draft.planning.domain
    others = draft.pool & fleet.in_use & (domain == domain[row])
    others[row] = False
    capacity, used = usage.sizes(fleet.usage.capacity)[:2], usage.sizes(fleet.usage.used)[:2]
    if (used @ others + used[:, row] > FULLEST * (capacity @ others)).any():
        return None
    residents = sorted(draft.movable(row), key=lambda each: each.size[:2], reverse=True)
    if len(residents) < len(fleet.servers_on(row)):
        return None
    trial, preference, lasting = draft.copy(), 0.0, ~draft.planning.among(draft.planning.surplus)
    for resident in residents:
        mask = trial.cool(resident, trial.destinations(resident) & others, MARGIN)
        if not mask.any():
            return None
        mask = mask & lasting if (mask & lasting).any() else mask
        preference = trial.move(resident, mask, Purpose.CONSOLIDATE, f"empties {draft.name(row)}")
    # If placement would put the last server back on the empty host, it would fill that host again.
    return trial if preference >= 0 or not lasting[row] else None


class Consolidation:
    """Hosts are ranked once for a plan, since that reads every server."""

    def __init__(self) -> None:
        self._candidates: Iterator[tuple[float, int]] | None = None
        self._misses = 0

    def __call__(self, draft: Draft, bar: float, budget: int) -> Iterator[Step]:
        self._candidates = self._candidates or iter(candidates(draft, budget))
        for merit, row in self._candidates:
            if self._misses >= HOSTS_TRIED:
                return
            if merit <= bar or len(draft.fleet.servers_on(row)) > budget:
                continue
            trial = empty(draft, row)
            # It must not take the places that the next step would free again.
            if trial and room.lost_vcpus(trial) <= room.lost_vcpus(draft) + SLIGHT_LOSS:
                self._misses = 0
                yield Step(trial, merit)
            else:
                self._misses += 1
