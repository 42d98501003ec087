"""From members' measurements to a group's demand, counted in fully busy members."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.scaling.series import Series

MAX_DEMAND = 1e9


class Reading(NamedTuple):
    demand: float  # NaN if unknown
    doubt: str = ""  # why it is unknown, or may be too low; a doubt forbids scaling in
    faulty: bool = False  # the doubt needs an operator


def weighted(weights: Mapping[str, float], usage: Mapping[str, Series]) -> Series:
    """Mix resources, each from 0 to 1. One that is missing makes the result NaN.

    A plain mean would hide a saturated resource. So the load is also at least the busiest
    resource less its headroom: 80% use counts as 60%, 90% as 80%, and 100% as 100%.
    """
    shares = np.minimum([usage[name] for name in weights], 1)
    return np.maximum(np.tensordot(list(weights.values()), shares, 1), 2 * shares.max(axis=0) - 1)


def of_members(loads: Sequence[float], warming: int, full: float) -> Reading:
    """loads are those of the members that have warmed up, with NaN for a silent one."""
    known = [load for load in loads if not math.isnan(load)]
    if not loads:
        return Reading(math.nan, "no member has warmed up yet")
    silent = f"{len(loads) - len(known)} of {len(loads)} members have no fresh measurement"
    if 2 * len(known) < len(loads):
        return Reading(math.nan, silent, faulty=True)
    demand = sum(known) / len(known) * len(loads) / full
    if len(known) < len(loads):
        return Reading(demand, silent)
    return Reading(demand, f"{warming} warming up" if warming else "")
