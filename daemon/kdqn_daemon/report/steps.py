"""The saving in three steps: placement, then moves, then sleep. Each has the ones before it."""

from collections.abc import Mapping
from typing import NamedTuple

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.rebalancing.limits import Limits as MoveLimits
from kdqn_daemon.simulation import figures, metrics, moving, replay
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.simulation.replay import Outcome


class Terms(NamedTuple):
    limits: Limits = Limits()
    price_per_kwh: float | None = None


class Sleep(NamedTuple):
    budget: int  # moves a day
    outcome: Outcome
    terms: Terms


def replayed(
    case: Case, model: Model, strategy: str | Goal, moved: Mapping[int, Outcome], terms: Terms
) -> Sleep | None:
    """It has the budget that is nearest to the daemon's usual one, of those that were replayed."""
    if case.takeover is None:
        return None
    budget = min(moved, key=lambda each: abs(each - MoveLimits.moves_per_day), default=0)
    policy = replay.Learned(case, model, strategy)
    mover = moving.rebalancer(policy.lifecycle, strategy, budget)
    return Sleep(budget, replay.replay(case, policy, "with sleep", mover, terms.limits), terms)


def saving(case: Case, stock: Outcome, ours: Outcome, terms: Terms) -> figures.Figures:
    before, after = (figures.to_compare(case, run)["powered_kwh"] for run in (stock, ours))
    if before is None or after is None or figures.too_short(case):
        return {"saved_kwh": None, "saved_money": None}
    price = terms.price_per_kwh
    money = None if price is None else round((before - after) * price, 2)
    return {"saved_kwh": round(before - after, 2), "saved_money": money}


def notes(sleep: Sleep) -> list[str]:
    limits = sleep.terms.limits
    found = [
        f"Every host may sleep, draws {metrics.ASLEEP_WATTS} W then, and wakes in "
        f"{limits.wake_seconds:g} s. Sleep aims to cost at most {limits.rejected_percent:g}% of "
        f"the vCPUs asked for, and needs {limits.least_history_seconds / 3600:g} hours of requests."
    ]
    return found + ["Money is unknown without --price-per-kwh."] * (
        sleep.terms.price_per_kwh is None
    )
