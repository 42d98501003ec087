"""Whether to go active, judged by the days on which kdqn did better than stock Nova, or worse."""

from typing import NamedTuple

import numpy as np
from scipy import special

from kdqn_daemon.report import gains
from kdqn_daemon.report.gains import Comparison
from kdqn_daemon.simulation import figures
from kdqn_daemon.simulation.cases import REJECTED, Case, Floats
from kdqn_daemon.simulation.replay import Outcome
from kdqn_daemon.words import counted

DAY = 86400
FEWEST_DAYS, FEWEST_REQUESTS = 3, 100
CONFIDENCE = 0.95
UNITS = {
    "rejected_pct": "rejected vCPUs",
    "powered_kwh": "kWh",
    "starved_pct": "core-hours of starved CPU",
}
IN_USE = "host-hours in use"


class Difference(NamedTuple):
    """kdqn's daily figure less stock Nova's, with its confidence interval."""

    unit: str
    mean: float
    low: float
    high: float
    direction: str  # "better", "worse", "same" or "unclear"


class Verdict(NamedTuple):
    title: str
    reason: str
    differences: tuple[Difference, ...] = ()
    days: int = 0


def judge(case: Case, comparison: Comparison) -> Verdict:
    start = max(case.trace.start[0], case.takeover or 0)
    days, requests = int(max(case.trace.start[-1] - start, 0) // DAY), figures.requests(case)
    if days < FEWEST_DAYS or requests < FEWEST_REQUESTS:
        return Verdict(
            "Too early to say",
            f"A verdict needs {FEWEST_DAYS} whole days and {FEWEST_REQUESTS} requests. "
            f"The history has {counted(days, 'whole day')} and {counted(requests, 'request')}.",
        )
    edges = np.arange(days + 1, dtype=np.float64) * DAY + float(start)
    stock, ours = (_daily(case, run, edges) for run in (comparison.stock, comparison.ours))
    unknown = gains.unknown(case, comparison.stock) | gains.unknown(case, comparison.ours)
    found = tuple(difference(UNITS[n], stock[n], ours[n]) for n in UNITS if n not in unknown)
    # An emptied host is a gain. But some strategies spread on purpose, so the reverse is no loss.
    emptied = difference(IN_USE, stock[IN_USE], ours[IN_USE])
    found += (emptied,) * (emptied.direction == "better")
    title, reason = _conclusion(found)
    if left_out := [UNITS[name] for name in UNITS if name in unknown]:
        reason += f" It leaves out {' and '.join(left_out)}, for lack of data."
    return Verdict(title, reason, found, days)


def difference(unit: str, stock: Floats, ours: Floats) -> Difference:
    """Student's interval for the mean of paired days."""
    changes, count = ours - stock, len(stock)
    quantile = special.stdtrit(count - 1, (1 + CONFIDENCE) / 2)
    mean, margin = float(changes.mean()), float(quantile * changes.std(ddof=1) / count**0.5)
    negligible = max(gains.SAME * stock.mean(), 1e-6)
    if abs(mean) > max(margin, negligible):
        direction = "better" if mean < 0 else "worse"
    else:
        direction = "same" if abs(mean) + margin <= negligible else "unclear"
    return Difference(unit, mean, mean - margin, mean + margin, direction)


def _daily(case: Case, outcome: Outcome, edges: Floats) -> dict[str, Floats]:
    def by_day(times: object, values: object) -> Floats:
        return np.histogram(np.asarray(times), edges, weights=np.asarray(values, np.float64))[0]

    kilowatts = [figures.powered_watts(case, sample) / 1000 for sample in outcome.samples]
    starved = [sample.starved for sample in outcome.samples]
    in_use = [len(case.fleet) - sample.empty_hosts for sample in outcome.samples]
    lost = case.trace.size[:, 0] * (outcome.placed == REJECTED)
    return {
        "rejected_pct": by_day(case.trace.start, lost),
        "powered_kwh": by_day(outcome.times, kilowatts) * figures.HOURS_A_TICK,
        "starved_pct": by_day(outcome.times, starved) * figures.HOURS_A_TICK,
        IN_USE: by_day(outcome.times, in_use) * figures.HOURS_A_TICK,
    }


def _conclusion(found: tuple[Difference, ...]) -> tuple[str, str]:
    better, worse = (
        " and ".join(each.unit for each in found if each.direction == direction)
        for direction in ("better", "worse")
    )
    if better and worse:
        reason = f"kdqn would have had fewer {better}, but more {worse}."
        if UNITS["rejected_pct"] in better:
            reason += " That includes the load of the VMs that stock Nova rejects."
        return "A trade-off", reason
    if worse:
        return "Do not go active", f"kdqn would have had more {worse}, and no clear gain."
    if better:
        return "Go active", f"kdqn would have had fewer {better}, and nothing is clearly worse."
    return "No clear gain", "No difference stands out from the variation between days."
