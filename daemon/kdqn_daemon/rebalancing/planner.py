"""Chooses the moves that gain the most under the strategy, within a budget.

Broken groups and the room for failover come first, then relief, room and consolidation. No step
undoes an earlier kind's gain, and each betters its own figure, so a steady cloud comes to rest.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.rebalancing import consolidation, failover_room, groups, levelling, relief, room
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import Move
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.rebalancing.progress import Progress


class Aim(NamedTuple):
    pursue: Callable[[Progress], None]
    shortfalls: Callable[[Progress], Iterator[str]]  # says what is left undone, and why
    weight: float


class PlannedMoves(NamedTuple):
    draft: Draft
    shortfalls: list[str]

    @property
    def moves(self) -> list[Move]:
        return self.draft.moves


def _aims(goal: Goal) -> list[Aim]:
    """The largest weight is 1."""
    packing = goal.energy + goal.cost
    levels = goal.balance > packing  # these two pull opposite ways
    aims = [
        Aim(relief.relieve, relief.shortfalls, goal.performance + goal.balance),
        Aim(levelling.level, levelling.shortfalls, goal.balance * levels),
        Aim(room.make_room, room.shortfalls, goal.utilisation * (not levels)),
        Aim(consolidation.consolidate, consolidation.shortfalls, packing * (not levels)),
    ]
    most = max(aim.weight for aim in aims)
    return [aim._replace(weight=aim.weight / most) for aim in aims if aim.weight]


def plan(
    planning: PlanningInput, *, in_batches: bool = False, explains: bool = True
) -> PlannedMoves:
    """Plan what is left of the day's moves, or just the next batch of them."""
    draft, shortfalls = Draft(planning), list[str]()
    if recorded := planning.restraints.recorded:
        draft = draft.repeating(recorded).as_start()
    progress = Progress(draft, in_batches=in_batches)
    pools = [strategy for strategy, pool in planning.pools.items() if pool.any()]
    turns = [(each, Aim(groups.mend, groups.shortfalls, 1)) for each in pools]
    if planning.limits.headroom_percent:
        turns += [(each, Aim(failover_room.restore, failover_room.shortfalls, 1)) for each in pools]
    turns += [(each, aim) for each in pools for aim in _aims(planning.lifecycle.own_goal(each))]
    for strategy, aim in turns:
        progress.draft, progress.weight = progress.draft.within(strategy), aim.weight
        progress.obstacles.clear()
        if progress.wanted:
            aim.pursue(progress)
        if explains:
            shortfalls += aim.shortfalls(progress)
    return PlannedMoves(progress.draft, shortfalls)
