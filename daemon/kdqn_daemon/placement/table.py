"""The fleet as the predictor reads it: a row for each field of features.Hosts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import usage
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement.features import CAPACITY, LOAD, RESIDENCE, ROW, USED

Table = NDArray[np.float32]  # a column for each host


def _relative(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return log ratios to the mean. An unknown value counts as the mean."""
    known = values[np.isfinite(values)]
    if not known.sum():
        return np.zeros(len(values))
    return np.nan_to_num(np.log(np.clip(values / known.mean(), 0.4, 2.5)))


def empty(hosts: Sequence[HostFacts]) -> Table:
    table = np.zeros((len(ROW), len(hosts)), np.float32)
    if not hosts:
        return table
    sizes = np.array([(*h.size, h.cores) for h in hosts]).T
    sizes = np.maximum(sizes, 1e-3)  # features divide by them
    idle, peak, price = np.array(
        [(h.idle_watts, h.peak_watts, h.price_per_hour) for h in hosts], dtype=np.float64
    ).T
    table[CAPACITY], table[ROW.cores] = sizes[:3], sizes[3]
    table[ROW.idle_watts] = _relative(idle / sizes[0])
    table[ROW.dynamic_watts] = _relative((peak - idle) / sizes[3])
    table[ROW.price] = _relative(price / sizes[0])
    table[ROW.bulk] = 2 * _relative(sizes[0])
    return table


def filled(blank: Table, fleet: Fleet, project: str) -> Table:
    """Return the table as one project sees it. blank is empty(fleet.hosts), which is slow."""
    table = blank.copy()
    table[USED] = usage.sizes(fleet.usage.used)
    table[LOAD] = fleet.load.table
    table[RESIDENCE] = fleet.residence.sums.T
    if held := fleet.project_vcpus.of(project):
        own, row_of = table[ROW.project_cpu], fleet.row_of
        for host, vcpus in held.items():
            own[row_of[host]] = vcpus
    return table
