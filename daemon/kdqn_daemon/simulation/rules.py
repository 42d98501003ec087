"""Fixed placement rules, to compare with. Each scores the fitting hosts; the highest wins."""

from collections.abc import Callable

import numpy as np

from kdqn_daemon.placement.pool import ASSUMED_BUSY
from kdqn_daemon.simulation.cases import REJECTED, Case, Floats, Indexes
from kdqn_daemon.simulation.replay import Arrival

STOCK = "nova-default"
TARGET_LOAD = 0.6


class Fixed:
    def __init__(self, case: Case, rule: str) -> None:
        self._score = RULES[rule]
        self.capacity = np.maximum(case.capacity, 1e-9)
        self.cores, _, self.peak_watts, self.price = case.running_costs
        self.busy = np.zeros(len(case.fleet))

    def choose(self, vm: Arrival, fitting: Indexes, free: Floats) -> int:
        if not len(fitting):
            return REJECTED
        host = int(fitting[self._score(self, vm, fitting, free[fitting]).argmax()])
        self.busy[host] += ASSUMED_BUSY * vm.size.vcpus
        return host

    def left(self, name: str, when: float) -> None:
        pass

    def measured(self, busy_cores: Floats, now: float) -> None:
        self.busy = busy_cores.copy()


def _stock_weighers(fleet: Fixed, vm: Arrival, hosts: Indexes, free: Floats) -> Floats:
    """Nova's RAM, CPU and disk weighers: each is what is free, over the most that any host has."""
    most = free.max(axis=0)
    return (free / np.where(most > 0, most, 1)).sum(axis=1)


def _room_left(fleet: Fixed, vm: Arrival, hosts: Indexes, free: Floats) -> Floats:
    return ((free - vm.size) / fleet.capacity[hosts]).sum(axis=1)


def _alignment(fleet: Fixed, vm: Arrival, hosts: Indexes, free: Floats) -> Floats:
    return (free / fleet.capacity[hosts] * (vm.size / fleet.capacity[hosts])).sum(axis=1)


def _near_target_load(fleet: Fixed, vm: Arrival, hosts: Indexes, free: Floats) -> Floats:
    load = (fleet.busy[hosts] + ASSUMED_BUSY * vm.size.vcpus) / fleet.cores[hosts]
    return np.copysign(load, TARGET_LOAD - load)


RULES: dict[str, Callable[[Fixed, Arrival, Indexes, Floats], Floats]] = {
    STOCK: _stock_weighers,
    "nova-pack": lambda *state: -_stock_weighers(*state),
    "first-fit": lambda fleet, vm, hosts, free: np.zeros(len(hosts)),
    "best-fit": lambda *state: -_room_left(*state),
    "least-allocated": _room_left,
    "dot-product": _alignment,
    "efficient-first": lambda fleet, vm, hosts, free: -(fleet.peak_watts / fleet.cores)[hosts],
    "cheapest-first": lambda fleet, vm, hosts, free: -(fleet.price / fleet.cores)[hosts],
    "least-loaded": lambda fleet, vm, hosts, free: -(fleet.busy / fleet.cores)[hosts],
    "target-load": _near_target_load,
}
