"""Turns a host table into the predictor's inputs, with numpy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet.usage import is_in_use
from kdqn_daemon.placement import features
from kdqn_daemon.placement.features import ROW, Hosts, RoomLost, Summary, Vm
from kdqn_daemon.placement.table import Table

SURVEY_EVERY = 8  # requests; one VM barely moves the pool
CPU_AND_RAM = np.array(
    [
        [ROW.cpu_capacity, ROW.ram_capacity],
        [ROW.cpu_used, ROW.ram_used],
        [ROW.leaving_cpu, ROW.leaving_ram],
    ]
)


class Survey(NamedTuple):
    summary: Summary
    reciprocals: NDArray[np.float32]  # of each usual flavor's vCPUs and memory
    weights: NDArray[np.float32]  # turns slots lost, by flavor, into the rows of RoomLost


def survey(table: Table, busy: float, mix: NDArray[np.float32]) -> Survey:
    """Sum up the whole pool, given RequestHistory.mix."""
    capacity, used, leaving = table[CPU_AND_RAM]
    shares = (np.concatenate([used, used - leaving]) / np.tile(capacity, (2, 1))).mean(axis=1)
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
    return Survey(summary, reciprocals, np.stack([demand * cpu, scarce]))


def describe(table: Table, vm: Vm, pool: Survey) -> NDArray[np.float32]:
    """Return a row for each of features.FEATURES and a column for each host."""
    capacity, used, leaving = table[CPU_AND_RAM]
    free = np.empty((2, 2, 2, 1, table.shape[1]), np.float32)  # without/with, now/later, cpu/ram
    free[0, 0, :, 0] = capacity - used
    free[0, 1, :, 0] = free[0, 0, :, 0] + leaving
    free[1] = free[0] - np.array([[[vm.cpu]], [[vm.ram]]], np.float32)
    slots = features.slots(free[:, :, 0], free[:, :, 1], *pool.reciprocals)
    now, later = pool.weights @ (slots[0] - slots[1])
    lost = RoomLost(now[0], now[1], later[1])
    return np.array(features.describe(Hosts(*table), vm, pool.summary, lost))
