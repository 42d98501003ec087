"""What moving running servers would add to placement, by the size of the daily budget."""

import math
from collections.abc import Sequence

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing.limits import DAY, Limits
from kdqn_daemon.simulation import moving, replay
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case
from kdqn_daemon.simulation.replay import Outcome

USUAL = (Limits.moves_per_day,)


def replays(
    case: Case, model: Model, strategy: str | Goal, budgets: Sequence[int] | None
) -> dict[int, Outcome]:
    """By default, only a case that starts from where the VMs were is replayed with moves."""
    if budgets is None:
        budgets = () if case.takeover is None else USUAL
    found = {}
    for budget in sorted(set(budgets) - {0}):
        policy = replay.Learned(case, model, strategy)
        mover = moving.rebalancer(policy.lifecycle, strategy, budget)
        found[budget] = replay.replay(case, policy, f"{budget} moves a day", mover)
    return found


def moves_a_day(outcome: Outcome) -> float:
    """A part of a day counts as a day, since it may spend a whole day's budget."""
    return round(outcome.moves / math.ceil((len(outcome.times) + 1) * TICK_SECONDS / DAY), 1)
