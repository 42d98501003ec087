"""Turns a host table into the predictor's inputs."""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.placement import room
from kdqn_daemon.placement.expected import Expected, by_pressure
from kdqn_daemon.placement.features import Summary, Vm
from kdqn_daemon.placement.table import Sections, Table

SURVEY_EVERY = 8  # requests; one VM barely moves the pool


def survey_interval(hosts: int) -> int:
    """On a few hosts it does move the pool, so those are surveyed more often."""
    return max(min(SURVEY_EVERY, hosts // 2), 1)


class Survey(NamedTuple):
    summary: Summary
    sections: Sections
    usual: room.Usual

    def request(self, vm: Vm, needs: Table) -> tuple:
        """Return a VM and the pool as the compiled code takes them. needs is its Layout.needs."""
        return (*map(float, vm),), (*self.summary,), (*self.sections,), needs, *self.usual

    def describe(self, table: Table, vm: Vm, needs: Table) -> Table:
        """Return a row for each of formulas.FEATURES."""
        from kdqn_daemon.placement import compiled  # numba takes half a second to load

        return compiled.describe(np.ascontiguousarray(table), self.request(vm, needs))


def survey(table: Table, at: Sections, busy: float, flavors: Expected) -> Survey:
    """Sum up the whole pool."""
    from kdqn_daemon.placement import compiled

    given = table, flavors.needs, by_pressure(flavors.demand, table, at)
    table, needs, demand = (np.ascontiguousarray(each, np.float32) for each in given)
    summary, weights = compiled.survey(table, (*at,), busy, needs, demand, flavors.seen)
    return Survey(Summary._make(summary), at, room.Usual(needs, weights))
