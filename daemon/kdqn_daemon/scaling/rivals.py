"""The autoscalers that an operator would otherwise use, for a replay to show beside ours."""

import functools
import math
from collections.abc import Callable

import numpy as np

from kdqn_daemon import progress
from kdqn_daemon.scaling import replay
from kdqn_daemon.scaling.policy import Policy
from kdqn_daemon.scaling.series import Series

Figures = dict[str, float]
ALARM_MINUTES = 5  # the alarm's period, and the cooldown
HPA_WINDOWS = 5, 30
TARGETS = 0.02, 1.3  # the load for each member, between which a rival is tuned
HALVINGS = 9


def _first_size(demand: Series, target: float, policy: Policy) -> int:
    return policy.clamp(math.ceil(demand[~np.isnan(demand)][0] / target))


def alarms(demand: Series, target: float, policy: Policy) -> Series:
    """On the 5-minute mean: +30% above the target, and -10% below 0.6 of it."""
    known, period = ~np.isnan(demand), np.ones(ALARM_MINUTES)
    total, count = (np.convolve(x, period) for x in (np.where(known, demand, 0), known))
    size, cooldown, sizes = _first_size(demand, target, policy), 0, []
    for mean in (total / np.where(count, count, np.nan))[: len(demand)].tolist():
        cooldown -= 1
        if cooldown <= 0 and mean > target * size:
            size, cooldown = policy.clamp(size + math.ceil(0.3 * size)), ALARM_MINUTES
        elif cooldown <= 0 and mean < 0.6 * target * size:
            size, cooldown = policy.clamp(size - max(size // 10, 1)), ALARM_MINUTES
        sizes.append(size)
    return np.array(sizes, dtype=float)


def hpa(demand: Series, target: float, policy: Policy, window: int) -> Series:
    """Kubernetes' rule, with its 10% tolerance and a stabilisation window for scaling in."""
    size, proposals, sizes = _first_size(demand, target, policy), [], []
    for needed in (demand / target).tolist():
        wrong = needed < 0.9 * size or needed > 1.1 * size
        proposals.append(policy.clamp(math.ceil(needed)) if wrong else size)
        if proposals[-1] != size:
            size = max(proposals[-1], min(max(proposals[-window:]), size))
        sizes.append(size)
    return np.array(sizes, dtype=float)


def _tuned(
    rival: Callable[[Series, float, Policy], Series], demand: Series, policy: Policy, limit: float
) -> Figures:
    """The run with the highest target that leaves at most limit unserved, or else the lowest."""

    @functools.cache
    def run(target: float) -> Figures:
        sizes = rival(demand, target, policy)
        return {"target": target} | replay.measure(demand, sizes, policy.boot_minutes)

    low, high = TARGETS
    for _ in progress.track(range(HALVINGS), "Tuning a rival"):
        middle = (low + high) / 2
        low, high = (middle, high) if run(middle)["unserved_percent"] <= limit else (low, middle)
    return run(low)


def compare(demand: Series, policy: Policy, unserved_percent: float) -> dict[str, Figures]:
    """Tune each rival, with hindsight, to leave no more demand unserved than that."""
    tuned = functools.partial(_tuned, demand=demand, policy=policy, limit=unserved_percent)
    by_window = [tuned(functools.partial(hpa, window=window)) for window in HPA_WINDOWS]
    cheapest = min(by_window, key=lambda figures: figures["paid_per_demand"])
    return {"alarms": tuned(alarms), "hpa": cheapest}
