"""What a move costs and gains. Costs are in GiB copied, and gains in core-hours.

A core-hour is what an idle core of an average host draws or costs in an hour.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kdqn_daemon.fleet.residence import SHORT_LIFE_SECONDS
from kdqn_daemon.fleet.roster import Columns
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.placement.history import LONG_LIFE_SECONDS, PRIOR_LONG_SHARE

OVERHEAD_GIB = 8  # any move costs this much beside its memory: the set-up, the pause, the risk
DISK_SHARE = 0.25  # of a local disk: only its written part is copied, and that just once
HORIZON_HOURS = 24  # no gain is counted beyond this
OVERLOAD_VALUE = 60  # of a core's demand above the limit, for an hour
REJECTION_VALUE = 600  # of a vCPU that is turned away
LEVEL_VALUE = 5  # of a vCPU that a host holds beyond its share, for an hour


def cost(fleet: Fleet, residents: Iterable[Resident]) -> float:
    return sum(
        copied(
            e.size.memory_mb, e.size.disk_gb * (not fleet.hosts[fleet.row_of[e.host]].shared_disk)
        )
        for e in residents
    )


def copied(memory_mb: Any, local_disk_gb: Any) -> Any:
    """Return the cost of a move, or of each of many."""
    return OVERHEAD_GIB + memory_mb / 1024 + DISK_SHARE * local_disk_gb


def hours_left(resident: Resident, now: float) -> float:
    """Return how long a server is likely to stay."""
    lasting = PRIOR_LONG_SHARE if resident.lasting is None else resident.lasting
    return min(_hours(lasting, max(now - resident.started, 0)), HORIZON_HOURS)


def hours_left_of_each(servers: Columns, now: float) -> Amounts:
    lasting = np.where(np.isnan(servers.lasting), PRIOR_LONG_SHARE, servers.lasting)
    return np.minimum(_hours(lasting, np.maximum(now - servers.started, 0)), HORIZON_HOURS)


def _hours(lasting: Any, age: Any) -> Any:
    """One that lasts stays about as long again."""
    brief = (1 - lasting) * (SHORT_LIFE_SECONDS / (SHORT_LIFE_SECONDS + age)) ** 2
    seconds = (lasting * (LONG_LIFE_SECONDS + age) + brief * SHORT_LIFE_SECONDS) / (lasting + brief)
    return seconds / 3600


def _in_cores(figures: list[float | None], cores: Amounts) -> Amounts:
    """Return watts or prices as cores of an average host. An unknown one is the average."""
    values = np.array(figures, float)
    known = np.isfinite(values)
    if not values[known].sum():
        return cores
    return np.where(known, values * cores[known].sum() / values[known].sum(), cores)


def savings(fleet: Fleet, energy: float, cost: float, can_sleep: Mask | bool = True) -> Amounts:
    """Return what an hour of each host standing empty is worth, under those two weights."""
    watts, price = fleet.memo.get(
        "running costs",
        lambda: (
            _in_cores([host.idle_watts for host in fleet.hosts], fleet.cores),
            _in_cores([host.price_per_hour for host in fleet.hosts], fleet.cores),
        ),
    )
    return (energy * watts * can_sleep + cost * price) / (energy + cost)
