"""Run the planner over a recorded load."""

from typing import NamedTuple

import numpy as np

from kdqn_daemon import progress
from kdqn_daemon.scaling import planner
from kdqn_daemon.scaling.forecast import Forecaster
from kdqn_daemon.scaling.policy import Policy
from kdqn_daemon.scaling.series import DAY, Delay, Series


class Run(NamedTuple):
    forecast: Series  # element t was made a lead time before t
    sizes: Series  # element t is chosen after seeing minute t


def replay(demand: Series, policy: Policy) -> Run:
    """Size a group whose every resize succeeds."""
    mean, spread = Forecaster(policy.lead, policy.forecaster)(demand)
    memory, size, sizes = planner.Memory(), policy.min_size, []
    for minute in progress.track(np.c_[demand, mean, spread].tolist(), "Replaying", unit="min"):
        size = planner.advise(policy, memory, size, *minute).size
        sizes.append(size)
    return Run(Delay(policy.lead)(mean), np.array(sizes, dtype=float))


def measure(demand: Series, sizes: Series, boot_minutes: int, skip: int = 0) -> dict[str, float]:
    """Score the minutes after the first `skip`. A member is paid for while it boots."""
    paid = Delay(1, sizes[0])(sizes)
    serving = np.min([Delay(age, paid[0])(paid) for age in range(boot_minutes + 1)], axis=0)
    scored = ~np.isnan(demand) & (np.arange(len(demand)) >= skip)
    total = demand[scored].sum() or np.nan
    return {
        "unserved_percent": float(100 * np.maximum(demand - serving, 0)[scored].sum() / total),
        "paid_per_demand": float(paid[scored].sum() / total),
        "resizes_per_day": float(np.count_nonzero(np.diff(sizes[skip:])) * DAY / len(sizes[skip:])),
    }
