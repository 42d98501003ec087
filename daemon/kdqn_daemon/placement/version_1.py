"""The inputs of a model from the first release, which knows only vCPUs and memory.

Rounding decides between equal hosts, so these sums must keep the order that they had then.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from kdqn_daemon.placement import features, formulas, inputs
from kdqn_daemon.placement.features import Room, Summary, Vm
from kdqn_daemon.placement.mix import Mix
from kdqn_daemon.placement.table import Sections, Table

FLAVORS = 8
GROUPS = tuple(formulas.GROUPS)[:5]


class Survey(NamedTuple):
    summary: Summary
    per: Table  # 1 / vCPUs and 1 / memory, by flavor
    weights: Table  # of a place for each flavor: by demand, and by scarcity too
    zeros: Collection[formulas.Group]

    def describe(self, table: Table, vm: Vm, needs: Table) -> Table:
        capacity, used, leaving = table[inputs.CPU_AND_RAM]
        free = np.empty((2, 2, 2, table.shape[1]), np.float32)  # without and with it, now and later
        free[:, 0, 0] = now = capacity - used
        free[:, 0, 1] = now + leaving
        free[:, 1] = free[:, 0] - needs[1:3, None, None]
        places = _places(free.reshape(2, -1), self.per).reshape(FLAVORS, 2, 2, -1)
        now, later = self.weights @ (places[:, 0] - places[:, 1]).swapaxes(0, 1)
        taken = Room(now[0], now[1], later[1])
        return inputs.rows(table, vm, self.summary, taken, GROUPS, self.zeros)


def _places(free: Table, per: Table) -> Table:
    free = np.maximum(free, 0)
    return features.whole(np.minimum(free[0] * per[0], free[1] * per[1]))


def survey(table: Table, at: Sections, busy: float, mix: Mix) -> Survey:
    flavors = np.array([[1], [1], [0]], np.float32).repeat(FLAVORS, axis=1)
    known = min(len(mix.flavors), FLAVORS)
    flavors[:2, :known] = np.transpose([flavor[:2] for flavor in mix.flavors[:known]])
    flavors[2, :known] = mix.demand[:known].sum(axis=1)
    cpu, demand = flavors[0], flavors[2] / flavors[2].sum()
    per, (capacity, used, _) = np.reciprocal(flavors[:2, :, None]), table[inputs.CPU_AND_RAM]
    room = _places(capacity - used, per).sum(axis=1) * cpu
    wanted = 0.25 * np.sqrt(demand) * float(capacity[0].sum())
    scarce = np.sqrt(demand) * cpu * (wanted / (wanted + room + 1e-6))
    summary = inputs.summarise(table, busy, float(1 / (demand / cpu).sum()))
    return Survey(summary, per, np.array([demand * cpu, scarce]), inputs.zero_groups(table, at))
