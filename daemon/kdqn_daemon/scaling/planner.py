"""From a forecast to a size, once a minute.

Target tracking wants the forecast plus a margin, counted in expected errors. The margin grows
while more demand goes unserved than the operator allows, and shrinks while less does. The dead
band is one of regret: a size stays until keeping it has cost more than a resize is worth, so a
large gap is closed at once and a small one only if it lasts.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from kdqn_daemon.scaling.policy import Policy
from kdqn_daemon.scaling.series import DAY

AIM = 0.9  # of the allowed unserved share, which is a ceiling and not a target
MAX_MARGIN = 8.0
MARGIN_MINUTES = 6 * DAY  # with nothing unserved, the margin loses one error in this time
TAIL = 0.7  # each further TAIL errors of headroom leave 1/e of the shortfall
RESIZE_COST = 6.0  # in minutes of one expected error's worth of members
REGRET_KEPT = 0.99  # from one minute to the next
BUSY_RESIZES_PER_DAY = 70  # beyond this, the dead band widens steeply
MAX_SCALE_IN = 1 / 3  # of the group, at once


class Advice(NamedTuple):
    size: int
    reason: str


@dataclass
class Memory:
    """What the planner carries from minute to minute. Plain values, so that it can be stored."""

    minutes: int = 0
    margin: float = 2.0
    regret: float = 0.0  # positive for being too small, negative for being too large
    resizes_per_day: float = 0.0
    mean_demand: float = 0.0
    mean_spread: float = 0.0
    last_demand: float = 0.0
    last_size: int = 0
    forecasts: list[float] = field(default_factory=list)
    advised: list[int] = field(default_factory=list)


def advise(
    policy: Policy, memory: Memory, size: int, demand: float, mean: float, spread: float
) -> Advice:
    """Return the size that a group of this size should have, and update memory.

    Demand is in members. NaN means that it is unknown: the size holds, and nothing is learned.
    """
    if math.isnan(demand + mean + spread):
        return Advice(size, "no measurement")
    _learn(policy, memory, size, demand, spread)
    memory.forecasts = [*memory.forecasts, mean][-policy.scale_in_minutes - 1 :]
    if policy.planner == "step":
        advice = _step(policy, memory, size, mean)
    else:
        advice = _track(policy, memory, size, min(demand, memory.last_demand), mean, spread)
    if (bounded := policy.clamp(advice.size)) != advice.size:
        bound = "min_size" if bounded > advice.size else "max_size"
        advice = Advice(bounded, f"{advice.reason}; {bound} is {bounded}")
    memory.advised = [*memory.advised, advice.size][-policy.lead :]
    memory.last_demand, memory.last_size = demand, size
    return advice


def _learn(policy: Policy, memory: Memory, size: int, demand: float, spread: float) -> None:
    if not memory.minutes:
        memory.last_demand, memory.last_size = demand, size
    if demand > policy.max_size:  # no size would serve the rest, and it may be a false reading
        demand, spread = policy.max_size, min(spread, memory.mean_spread)
    memory.minutes += 1
    span = min(memory.minutes, DAY)
    memory.mean_demand += (demand - memory.mean_demand) / span
    memory.mean_spread += (spread - memory.mean_spread) / span
    memory.resizes_per_day *= 1 - 1 / DAY
    if size != memory.last_size:
        memory.resizes_per_day += 1
        memory.regret = 0.0
    if len(memory.advised) < policy.lead or not memory.mean_demand:
        return
    # Judge the advice, not the cloud: no margin would mend a full quota or a low max_size.
    unserved = max(demand - min(memory.advised), 0)
    allowed = AIM * policy.unserved_percent / 100 * memory.mean_demand
    haste = 1 + 2 * DAY / (memory.minutes + 300)  # the first guess deserves little trust
    step = min(unserved / allowed - 1, 100) * haste / MARGIN_MINUTES
    memory.margin = min(max(memory.margin + step, 0), MAX_MARGIN)


def _track(
    policy: Policy, memory: Memory, size: int, sustained: float, mean: float, spread: float
) -> Advice:
    headroom = memory.margin * spread
    wanted, reason = max(
        (mean + headroom, f"forecast {mean:.2f} plus margin {headroom:.2f}"),
        # Earlier forecasts were about the minutes between now and the lead time.
        (max(memory.forecasts), f"a recent forecast of {max(memory.forecasts):.2f}"),
        (sustained, f"demand has been at least {sustained:.2f} for two minutes"),
        key=lambda need: need[0],
    )
    tail = TAIL * spread

    def cost(members: int) -> float:
        return members + tail * math.exp(min((wanted - members) / tail, 30))

    best = min(math.floor(wanted), math.floor(wanted) + 1, key=cost)
    loss = math.copysign(max(cost(size) - cost(policy.clamp(best)), 0), best - size)
    memory.regret = loss + (REGRET_KEPT * memory.regret if loss * memory.regret > 0 else 0)
    restless = max(memory.resizes_per_day / BUSY_RESIZES_PER_DAY, 1) ** 4
    if loss and abs(memory.regret) <= RESIZE_COST * memory.mean_spread * restless:
        return Advice(size, f"{reason}; within the dead band")
    if best < (floor := size - math.ceil(size * MAX_SCALE_IN)):
        return Advice(floor, f"{reason}; scaling in by a third at a time")
    return Advice(best, reason)


def _step(policy: Policy, memory: Memory, size: int, mean: float) -> Advice:
    """The rule of Peng, Wang and Tang, applied to total demand."""
    load = mean / max(size, 1)
    reason = f"forecast load {load:.2f} a member"
    if load > policy.step_above:
        larger = max(math.ceil(size * policy.step_out), size + 1)
        return Advice(larger, f"{reason} is above {policy.step_above:g}")
    if size and max(memory.forecasts) / size < policy.step_below:
        smaller = min(math.ceil(size * policy.step_in), size - 1)
        if mean <= smaller * policy.step_above:  # or the next minute would undo it
            return Advice(smaller, f"{reason} is below {policy.step_below:g}")
    return Advice(size, reason)
