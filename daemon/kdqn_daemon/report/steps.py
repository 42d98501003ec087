"""The saving in three steps: placement, then moves, then sleep. Each has the ones before it."""

from collections.abc import Mapping
from typing import NamedTuple

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.rebalancing.limits import Limits as MoveLimits
from kdqn_daemon.report import gains
from kdqn_daemon.simulation import figures, metrics, moving, replay
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.simulation.replay import Outcome

HEADINGS = ("", "Energy", "Saved", "Money saved", "Rejected VMs", "Rejected vCPUs")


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


def table(
    case: Case, comparison: gains.Comparison, moved: Mapping[int, Outcome], sleep: Sleep | None
) -> list[dict[str, str]]:
    if not sleep or figures.too_short(case):
        return []
    runs = {"Stock Nova": comparison.stock, "Placement": comparison.ours}
    if sleep.budget:
        runs[f"With up to {sleep.budget} moves a day"] = moved[sleep.budget]
    runs["With sleeping hosts"] = sleep.outcome
    rows = []
    for title, run in runs.items():
        found = figures.to_compare(case, run) | saving(case, comparison.stock, run, sleep.terms)
        forms = {
            "powered_kwh": "{:,.1f} kWh",
            "saved_kwh": "{:z,.1f} kWh",
            "saved_money": "{:z,.2f}",
        }
        forms |= {"rejected_vms": "{:,}", "rejected_pct": "{:.2f}%"}
        cells = [
            "unknown" if found[n] is None else form.format(found[n]) for n, form in forms.items()
        ]
        rows.append(dict(zip(HEADINGS, [title, *cells], strict=True)))
    return rows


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


def headline(
    case: Case, comparison: gains.Comparison, moved: Mapping[int, Outcome], sleep: Sleep | None
) -> list[str]:
    if not (sleep and (rows := table(case, comparison, moved, sleep))):
        return []
    lines = [f"  {title}: {energy}" for title, energy, *_ in (row.values() for row in rows)]
    for number, (*_, saved, money, vms, share) in enumerate(row.values() for row in rows):
        if number and saved != "unknown":
            lines[number] += f", which saves {saved}" + f" or {money} in money" * (
                money != "unknown"
            )
        lines[number] += f"; {vms} VMs rejected ({share} of vCPUs)"
    return ["Energy, step by step:", *lines, *notes(sleep)]
