"""Turns a host table into the predictor's inputs, with numpy."""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.usage import is_in_use
from kdqn_daemon.placement import features, room
from kdqn_daemon.placement.expected import Expected, by_pressure
from kdqn_daemon.placement.features import CAPACITY, LEAVING, ROW, USED, Summary, Vm
from kdqn_daemon.placement.room import CPU, EXTRAS
from kdqn_daemon.placement.table import Sections, Table

SURVEY_EVERY = 8  # requests; one VM barely moves the pool


def survey_interval(hosts: int) -> int:
    """On a few hosts it does move the pool, so those are surveyed more often."""
    return max(min(SURVEY_EVERY, hosts // 2), 1)


class Survey(NamedTuple):
    summary: Summary
    sections: Sections
    usual: room.Usual

    def describe(self, table: Table, vm: Vm, needs: Table) -> Table:
        """Return a row for each of formulas.FEATURES. needs is the VM's Layout.needs."""
        from kdqn_daemon.placement import compiled  # numba takes half a second to load

        numbers, table = tuple(map(float, vm + self.summary)), np.ascontiguousarray(table)
        return compiled.describe(table, (*self.sections,), numbers, needs, *self.usual)


def summarise(table: Table, busy: float, typical_cpu: float) -> Summary:
    """Sum up the pool's CPUs and memory."""
    capacity, used, count = table[CAPACITY][:2], table[USED][:2], table.shape[1]
    shares = used / capacity
    sums = np.concatenate([shares, (used - table[LEAVING]) / capacity, capacity, used]).sum(axis=1)
    cpu, ram, staying_cpu, staying_ram = (sums[:4] / count).tolist()
    totals, allocated, deviation = sums[4:6], sums[6:], shares[0] - cpu
    return Summary(
        cpu,
        ram,
        staying_cpu,
        staying_ram,
        (count - np.count_nonzero(is_in_use(used[0]))) / count,
        max((allocated / totals).tolist()),
        busy,
        typical_cpu,
        float((allocated[0] + 0.01 * totals[0]) / (allocated[1] + 0.01 * totals[1])),
        float(np.sqrt((deviation * deviation).sum() / count)),
    )


def survey(table: Table, at: Sections, busy: float, flavors: Expected) -> Survey:
    """Sum up the whole pool."""
    needs, demand = flavors.needs, by_pressure(flavors.demand, table, at)
    free, scopes, cpus = room.Free.of(table, at), table[at.scopes :], table[ROW.cpu_capacity]
    worth, devices_taken = needs[:, CPU], 0.0
    if at.per_device > at.free:
        per_device = table[at.per_device : at.numa_nodes]
        devices = ((per_device > 0) / np.maximum(per_device, 1e-9)).sum(axis=1)
        per_pool = (devices > 0) / np.maximum(devices, 1)
        taken = (devices > 0) - free.amounts[2:].sum(axis=1) * per_pool
        worth = features.worth(worth, (needs[:, EXTRAS:] * per_pool).max(axis=1), cpus.sum())
        devices_taken = float((taken * (needs[:, EXTRAS:] > 0).any(axis=0)).max())
    share = demand.T * (worth / needs[:, CPU])
    share /= share.sum()
    by_flavor = share.sum(axis=0)
    places = scopes @ room.free_slots(free, needs).T
    *weights, risk = features.weights(share, by_flavor, worth, places, (scopes @ cpus)[:, None])
    summary = summarise(table, busy, float(1 / (by_flavor / needs[:, CPU]).sum()))
    summary = summary._replace(
        fullness=max(summary.fullness, devices_taken),
        risk=float(risk[:, : flavors.seen].sum()),
        device_demand=float(by_flavor @ (worth > needs[:, CPU])),
    )
    usual = room.Usual(np.ascontiguousarray(needs), np.array(weights, np.float32))
    return Survey(summary, at, usual)
