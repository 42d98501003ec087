"""Turns a host table into the predictor's inputs, with numpy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet.usage import is_in_use
from kdqn_daemon.placement import features
from kdqn_daemon.placement.features import ROW, Hosts, RoomLost, Summary, Vm
from kdqn_daemon.placement.table import Table

SURVEY_EVERY = 8  # requests; one VM barely moves the pool


class Survey(NamedTuple):
    summary: Summary
    reciprocals: NDArray[np.float32]  # of each usual flavor's vCPUs and memory
    weights: NDArray[np.float32]  # turns slots lost, by flavor, into the rows of RoomLost


def _cpu_and_ram(table: Table) -> tuple[Table, Table, Table]:
    """Return those two rows of the capacity, of what is used, and of what will soon leave."""
    capacity, used, leaving = ROW.cpu_capacity, ROW.cpu_used, ROW.leaving_cpu
    return table[capacity : capacity + 2], table[used : used + 2], table[leaving : leaving + 2]


def survey(table: Table, busy: float, mix: NDArray[np.float32]) -> Survey:
    """Sum up the whole pool, given RequestHistory.mix."""
    capacity, used, leaving = _cpu_and_ram(table)
    shares = np.concatenate([used / capacity, (used - leaving) / capacity]).mean(axis=1)
    totals, allocated = capacity.sum(axis=1), used.sum(axis=1)
    cpu, _, demand = mix
    summary = Summary(
        *shares.tolist(),
        float(np.count_nonzero(~is_in_use(used[0])) / table.shape[1]),  # type: ignore[call-arg]
        float((allocated / totals).max()),
        busy,
        float(1 / (demand / cpu).sum()),
        float((allocated[0] + 0.01 * totals[0]) / (allocated[1] + 0.01 * totals[1])),
        float((used[0] / capacity[0]).std()),
    )
    reciprocals = np.reciprocal(mix[:2, :, None])
    free = capacity - used
    room = features.slots(free[0], free[1], *reciprocals).sum(axis=1) * cpu
    scarce = np.sqrt(demand) * cpu * features.scarcity(demand, room, float(totals[0]))
    return Survey(summary, reciprocals, np.array([demand * cpu, scarce]))


def describe(table: Table, vm: Vm, pool: Survey) -> NDArray[np.float32]:
    """Return a row for each of features.FEATURES and a column for each host."""
    capacity, used, leaving = _cpu_and_ram(table)
    count = table.shape[1]
    free = np.empty((2, 2, 2, count), np.float32)  # cpu/ram, without/with, now/later
    np.subtract(capacity, used, out=free[:, 0, 0])
    np.add(free[:, 0, 0], leaving, out=free[:, 0, 1])
    np.subtract(free[0, 0], vm.cpu, out=free[0, 1])
    np.subtract(free[1, 0], vm.ram, out=free[1, 1])
    # One long row for each flavor is much quicker than four short ones.
    slots = features.slots(free[0].ravel(), free[1].ravel(), *pool.reciprocals)
    by_weight = pool.weights @ (slots[:, : 2 * count] - slots[:, 2 * count :])
    lost = RoomLost(by_weight[0, :count], by_weight[1, :count], by_weight[1, count:])
    rows = features.describe(Hosts._make(table), vm, pool.summary, lost)
    return np.concatenate(rows).reshape(len(rows), -1)
