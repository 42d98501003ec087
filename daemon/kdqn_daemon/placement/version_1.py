"""The inputs of a model from the first release, which knows only vCPUs and memory.

Rounding decides between equal hosts, so these sums must keep the order that they had then.
"""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.placement import features, inputs, room
from kdqn_daemon.placement.features import LEAVING, ROW, Summary, Vm
from kdqn_daemon.placement.mix import Mix
from kdqn_daemon.placement.room import CPU, EXTRAS
from kdqn_daemon.placement.table import Table

FLAVORS = 8
GROUPS = 5  # the first of formulas.GROUPS
_ROOM = np.array([0, 2, 3])  # the fields of Room, among the losses by weight and then by time


class Survey(NamedTuple):
    summary: Summary
    per: Table  # 1 / vCPUs and 1 / memory, by flavor
    weights: Table  # of a place for each flavor: by demand, and by scarcity too

    def describe(self, table: Table, vm: Vm, needs: Table) -> Table:
        count, free = table.shape[1], room.basic(table)
        free = np.concatenate([free, free + table[LEAVING]], axis=1)  # now and later
        both = _places(np.concatenate([free, free - needs[CPU:EXTRAS, None]], axis=1), self.per)
        lost = self.weights.dot(both[:, : 2 * count] - both[:, 2 * count :])
        taken = lost.reshape(4, count).take(_ROOM, 0)
        return inputs.rows(table, vm, self.summary, taken, GROUPS)


def _places(free: Table, per: Table) -> Table:
    free = np.maximum(free, 0)
    return features.whole(np.minimum(free[0] * per[0], free[1] * per[1]))


def survey(table: Table, busy: float, mix: Mix) -> Survey:
    asked = zip(mix.flavors, mix.demand.sum(axis=1).tolist(), strict=True)
    known = [(*flavor[:2], vcpus) for flavor, vcpus in asked] + [(1, 1, 0)] * FLAVORS
    flavors = np.array(known[:FLAVORS], np.float32).T.copy()
    cpu, demand = flavors[0], flavors[2] / flavors[2].sum()
    per, root = np.reciprocal(flavors[:2, :, None]), np.sqrt(demand)
    left = _places(room.basic(table), per).sum(axis=1) * cpu
    wanted = 0.25 * root * float(table[ROW.cpu_capacity].sum())
    scarce = root * cpu * (wanted / (wanted + left + 1e-6))
    summary = inputs.summarise(table, busy, float(1 / (demand / cpu).sum()))
    return Survey(summary, per, np.array([demand * cpu, scarce]))
