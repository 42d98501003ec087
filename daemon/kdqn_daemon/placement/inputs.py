"""Turns a host table into the predictor's inputs, with numpy."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.usage import is_in_use
from kdqn_daemon.placement import features, formulas, room
from kdqn_daemon.placement.features import ROW, Hosts, Room, Summary, Vm
from kdqn_daemon.placement.formulas import GROUPS, Group
from kdqn_daemon.placement.room import CPU, EXTRAS
from kdqn_daemon.placement.table import Sections, Table

SURVEY_EVERY = 8  # requests; one VM barely moves the pool
# The rows of capacity, usage and what is likely to leave, each for CPUs and memory.
CPU_AND_RAM = np.array([ROW.cpu_capacity, ROW.cpu_used, ROW.leaving_cpu])[:, None] + np.arange(2)


class Survey(NamedTuple):
    summary: Summary
    sections: Sections
    usual: room.Usual
    zeros: Collection[Group]  # the groups that are 0 on every host of this pool

    def describe(self, table: Table, vm: Vm, needs: Table) -> Table:
        """Return a row for each of formulas.FEATURES. needs is the VM's Layout.needs."""
        taken = room.taken(table, self.sections, needs, self.usual)
        return rows(table, vm, self.summary, taken, GROUPS, self.zeros)


def rows(
    table: Table,
    vm: Vm,
    pool: Summary,
    taken: Room,
    groups: Iterable[Group],
    zeros: Collection[Group],
) -> Table:
    host, zero = Hosts._make(table[: len(ROW)]), np.zeros(table.shape[1], np.float32)
    known, found = (host, vm, pool, taken, formulas.shares(host, vm)), list[Table]()
    for group in groups:
        found += [zero] * len(GROUPS[group]) if group in zeros else group(*known)
    return np.concatenate(found).reshape(len(found), -1)


def zero_groups(table: Table, at: Sections) -> set[Group]:
    zeros: set[Group] = set() if at.scopes > at.free else {formulas.hardware}
    is_overcommitted = (table[ROW.cpu_capacity] > table[ROW.cores]).any()
    return zeros if is_overcommitted else zeros | {formulas.overcommit, formulas.heat}


def summarise(table: Table, busy: float, typical_cpu: float) -> Summary:
    """Sum up the pool's CPUs and memory."""
    capacity, used, leaving = table[CPU_AND_RAM]
    shares = np.array([used, used - leaving]) / capacity
    (cpu, ram), (staying_cpu, staying_ram) = shares.mean(axis=2).tolist()
    totals, allocated = capacity.sum(axis=1), used.sum(axis=1)
    return Summary(
        cpu,
        ram,
        staying_cpu,
        staying_ram,
        np.count_nonzero(~is_in_use(used[0])) / table.shape[1],
        float((allocated / totals).max()),
        busy,
        typical_cpu,
        float((allocated[0] + 0.01 * totals[0]) / (allocated[1] + 0.01 * totals[1])),
        float(shares[0, 0].std()),
    )


def survey(table: Table, at: Sections, busy: float, needs: Table, demand: Table) -> Survey:
    """Sum up the whole pool. demand is in vCPUs, by flavor and scope."""
    free, scopes, cpus = room.Free.of(table, at), table[at.scopes :], table[ROW.cpu_capacity]
    worth, devices_taken = needs[:, CPU], 0.0
    if at.per_device > at.free:
        per_device = table[at.per_device : at.cells]
        devices = ((per_device > 0) / np.maximum(per_device, 1e-9)).sum(axis=1)
        per_pool = (devices > 0) / np.maximum(devices, 1)
        taken = (devices > 0) - free.amounts[2:].sum(axis=1) * per_pool
        worth = features.worth(worth, (needs[:, EXTRAS:] * per_pool).max(axis=1), cpus.sum())
        devices_taken = float((taken * (needs[:, EXTRAS:] > 0).any(axis=0)).max())
    share = demand.T * (worth / needs[:, CPU])
    share /= share.sum()
    by_flavor = share.sum(axis=0)
    places = scopes @ room.places(free, needs).T
    *weights, risk = features.weights(share, by_flavor, worth, places, (scopes @ cpus)[:, None])
    summary = summarise(table, busy, float(1 / (by_flavor / needs[:, CPU]).sum()))
    summary = summary._replace(
        fullness=max(summary.fullness, devices_taken),
        risk=float(risk.sum()),
        device_demand=float(by_flavor @ (worth > needs[:, CPU])),
    )
    usual = room.Usual.of(needs, np.array(weights, np.float32))
    return Survey(summary, at, usual, zero_groups(table, at))
