"""Chooses the moves that gain the most under the strategy, within a budget.

Relief comes before room, and room before consolidation. No step undoes an earlier kind's gain, and
each makes its own figure better, so a steady cloud comes to rest.
"""

from collections.abc import Callable, Iterator

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.rebalancing import consolidation, relief, room
from kdqn_daemon.rebalancing.draft import Draft, Step
from kdqn_daemon.rebalancing.planning_input import PlanningInput

# Takes a draft, the least worth and the most moves of a step. Yields steps, the most urgent first.
Search = Callable[[Draft, float, int], Iterator[Step]]


def _searches(goal: Goal) -> Iterator[tuple[Search, float]]:
    """Yield each with the goal's weight on it, where the goal's largest weight is 1."""
    packing = goal.energy + goal.cost
    levels = goal.balance > packing  # these two pull opposite ways
    weights: list[tuple[Search, float]] = [
        (relief.relieve, goal.performance + goal.balance),
        (relief.level, goal.balance * levels),
        (room.make_room, goal.utilisation * (not levels)),
        (consolidation.Consolidation(), packing * (not levels)),
    ]
    most = max(weight for _, weight in weights)
    return ((search, weight / most) for search, weight in weights if weight)


def plan(planning: PlanningInput, *, in_batches: bool = False) -> Draft:
    """Plan what is left of the day's moves, or just the next batch of them."""
    draft, limits = Draft(planning), planning.limits
    budget = limits.moves_per_day - planning.restraints.spent
    enough = min(budget, limits.batch) if in_batches else budget
    for strategy, pool in planning.pools.items():
        goal = planning.lifecycle.own_goal(strategy)
        for search, weight in _searches(goal) if pool.any() else ():
            draft = draft.within(strategy, pool)
            while len(draft.moves) < enough:
                left = budget - len(draft.moves)
                # The fewer moves are left, the more each must gain, so some remain for a crisis.
                budget_factor = limits.moves_per_day / left if in_batches else 1
                bar = limits.least_gain * budget_factor / weight
                if not (step := next(search(draft, bar, left), None)):
                    break
                draft = step.draft
    return draft
