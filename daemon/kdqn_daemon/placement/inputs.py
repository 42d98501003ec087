"""Turns a host table into the predictor's inputs, with numpy."""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.usage import is_in_use
from kdqn_daemon.placement import features, room
from kdqn_daemon.placement.features import ROW, Hosts, Summary, Vm
from kdqn_daemon.placement.room import CPU, EXTRAS
from kdqn_daemon.placement.table import Sections, Table

SURVEY_EVERY = 8  # requests; one VM barely moves the pool


class Survey(NamedTuple):
    summary: Summary
    sections: Sections
    needs: Table  # Layout.needs of each usual flavor
    weights: Table  # what one of its places is worth: by features.Weights, scope and flavor


def survey(table: Table, at: Sections, busy: float, needs: Table, demand: Table) -> Survey:
    """Sum up the whole pool. demand is in vCPUs, by flavor and scope."""
    capacity, used, leaving = (
        table[row : row + 2] for row in (ROW.cpu_capacity, ROW.cpu_used, ROW.leaving_cpu)
    )
    shares = np.concatenate([used / capacity, (used - leaving) / capacity]).mean(axis=1)
    totals, allocated = capacity.sum(axis=1), used.sum(axis=1)
    free, scopes = room.Free.of(table, at), table[at.scopes :]
    per_device = table[at.per_device : at.cells]
    devices = ((per_device > 0) / np.maximum(per_device, 1e-9)).sum(axis=1)
    per_pool = (devices > 0) / np.maximum(devices, 1)
    taken = (devices > 0) - free.amounts[2:].sum(axis=1) * per_pool
    worth = features.worth(
        needs[:, CPU], (needs[:, EXTRAS:] * per_pool).max(axis=1, initial=0), totals[0]
    )
    share = demand.T * (worth / needs[:, CPU])
    share /= share.sum()
    by_flavor = share.sum(axis=0)
    places = scopes @ room.places(free, needs).T
    *weights, risk = features.weights(
        share, by_flavor, worth, places, (scopes @ capacity[0])[:, None]
    )
    is_wanted = (needs[:, EXTRAS:] > 0).any(axis=0)
    summary = Summary(
        *shares.tolist(),
        float(np.count_nonzero(~is_in_use(used[0])) / table.shape[1]),  # type: ignore[call-arg]
        float(max((allocated / totals).max(), (taken * is_wanted).max(initial=0))),
        busy,
        float(1 / (by_flavor / needs[:, CPU]).sum()),
        float((allocated[0] + 0.01 * totals[0]) / (allocated[1] + 0.01 * totals[1])),
        float((used[0] / capacity[0]).std()),
        float(risk.sum()),
        float(by_flavor @ (worth > needs[:, CPU])),
    )
    return Survey(summary, at, needs, np.array(weights, np.float32))


def describe(table: Table, vm: Vm, needs: Table, pool: Survey) -> Table:
    """Return a row for each of features.FEATURES. needs is the VM's Layout.needs."""
    taken = room.taken(table, pool.sections, needs, pool.needs, pool.weights)
    rows = features.describe(Hosts._make(table[: len(ROW)]), vm, pool.summary, taken)
    return np.concatenate(rows).reshape(len(rows), -1)
