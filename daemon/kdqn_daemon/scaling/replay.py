"""Run the planner over a recorded load."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kdqn_daemon import progress
from kdqn_daemon.files import tables
from kdqn_daemon.scaling import planner
from kdqn_daemon.scaling.forecast import Forecaster
from kdqn_daemon.scaling.load import MAX_DEMAND
from kdqn_daemon.scaling.policy import Policy
from kdqn_daemon.scaling.series import DAY, Delay, Series

LOG = logging.getLogger(__name__)
MAX_MINUTES = 2 * 366 * DAY


class Load(NamedTuple):
    demand: Series  # every minute from the first row to the last; NaN where unknown
    rows: np.ndarray  # where each row of the file lies in demand
    labels: list[str]  # each row's minute, as the file spells it


class Run(NamedTuple):
    forecast: Series  # element t was made a lead time before t
    sizes: Series  # element t is chosen after seeing minute t


def read_load(path: Path | str) -> Load:
    """Read `minute,demand`. An empty or NaN demand, or a skipped minute, is a gap, not a zero."""
    table = tables.read_table(path, ["minute", "demand"])
    minutes = table.times("minute", unit_seconds=60)
    offsets = minutes - minutes.min()
    rows = np.round(np.minimum(offsets, MAX_MINUTES)).astype(int)
    table.require(offsets < MAX_MINUTES, "minute", "is more than two years after the first")
    problem = "is not a whole minute after the first; give one row a minute, by number or ISO time"
    table.require(abs(offsets - rows) < 0.25, "minute", problem)
    first_of_its_minute = np.zeros(len(rows), dtype=bool)
    first_of_its_minute[np.unique(rows, return_index=True)[1]] = True
    table.require(first_of_its_minute, "minute", "appears twice, once rounded to a minute")
    values = table.measurements("demand")
    table.require(~(values > MAX_DEMAND), "demand", "is too large; 1.0 is one busy member")
    if np.isnan(values).all():
        raise table.error(0, "demand", "every cell is empty")
    demand = np.full(rows.max() + 1, np.nan)
    demand[rows] = values
    if np.isnan(demand).mean() > 0.5:
        LOG.warning("%s: most minutes have no demand; is `minute` in another unit?", path)
    return Load(demand, rows, table.text("minute"))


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
