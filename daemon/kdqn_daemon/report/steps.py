"""The saving in three steps: placement, then moves, then sleep. Each has the ones before it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kdqn_daemon.placement.model import Model
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.rebalancing.limits import DAY
from kdqn_daemon.rebalancing.limits import Limits as MoveLimits
from kdqn_daemon.simulation import figures, metrics, runs
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case
from kdqn_daemon.simulation.replay import Outcome
from kdqn_daemon.simulation.runs import Run


class Terms(NamedTuple):
    limits: Limits = Limits()
    price_per_kwh: float | None = None


class Sleep(NamedTuple):
    budget: int  # moves a day
    outcome: Outcome
    terms: Terms


class Replayed(NamedTuple):
    outcomes: dict[Run, Outcome]
    moved: dict[int, Outcome]  # by budget
    sleep: Sleep | None


def replayed(
    case: Case,
    model: Model,
    placing: Run,
    budgets: Sequence[int] | None,
    terms: Terms,
    others: Iterable[Run],
) -> Replayed:
    """By default, only a case that starts from where the VMs were is replayed with moves.

    Sleep has the budget that is nearest to the daemon's usual one.
    """
    usual, is_taken_over = MoveLimits.moves_per_day, case.takeover is not None
    budgets = sorted(set([usual] * is_taken_over if budgets is None else budgets) - {0})
    moving = {budget: placing._replace(moves_per_day=budget) for budget in budgets}
    nearest = min(budgets, key=lambda each: abs(each - usual), default=0)
    sleeping = placing._replace(moves_per_day=nearest, power=terms.limits)
    found = runs.play(
        case, model, [placing, *moving.values(), *[sleeping] * is_taken_over, *others]
    )
    sleep = Sleep(nearest, found[sleeping], terms) if is_taken_over else None
    return Replayed(found, {budget: found[run] for budget, run in moving.items()}, sleep)


def moves_a_day(outcome: Outcome) -> float:
    """A part of a day counts as a day, since it may spend a whole day's budget."""
    return round(outcome.moves / math.ceil((len(outcome.times) + 1) * TICK_SECONDS / DAY), 1)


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
