"""Fixed placement rules, to compare with. Each scores the fitting hosts; the highest wins."""

import functools
from collections.abc import Callable

import numpy as np

from kdqn_daemon.fleet import resources, usage
from kdqn_daemon.fleet.load import ASSUMED_BUSY
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.simulation.cases import Case, Floats, Indexes
from kdqn_daemon.simulation.replay import Policy

STOCK = "nova-default"
TARGET_LOAD = 0.6


class Fixed(Policy):
    def __init__(self, case: Case, rule: str) -> None:
        super().__init__(case)
        self._score = RULES[rule]
        self.capacity = np.maximum(case.capacity.T, 1e-9, order="C")  # this and free go by resource
        self.cores, _, self.peak_watts, self.price = case.running_costs
        self.busy = np.zeros(len(case.fleet))

    def choose(self, server: Server, fitting: Indexes, now: float) -> int:
        size, tables = resources.size(server.resources), self.fleet.usage
        free = usage.sizes(tables.capacity - tables.used).take(fitting, axis=1)
        host = int(fitting[self._score(self, size, fitting, free).argmax()])
        self.busy[host] += ASSUMED_BUSY * size.vcpus
        return host

    def measured(self, busy_cores: Floats, now: float) -> None:
        self.busy = busy_cores.copy()


def _stock_weighers(fleet: Fixed, vm: Size, hosts: Indexes, free: Floats, sign: int = 1) -> Floats:
    """Nova's RAM, CPU and disk weighers: each is what is free, over the most that any host has.

    Its PCI weigher prefers the hosts with the fewest free devices, whatever the others' sign.
    """
    most = free.max(axis=1, keepdims=True)
    weights = sign * (free / np.where(most > 0, most, 1)).sum(axis=0)
    if pools := [name for name in fleet.fleet.usage.devices if resources.is_novas(name)]:
        devices = np.sum([fleet.fleet.usage.free(name)[hosts] for name in pools], axis=0)
        weights -= (devices - devices.min()) / max(np.ptp(devices), 1)
    return weights


def _room_left(fleet: Fixed, vm: Size, hosts: Indexes, free: Floats) -> Floats:
    return ((free - np.array(vm)[:, None]) / fleet.capacity.take(hosts, axis=1)).sum(axis=0)


def _alignment(fleet: Fixed, vm: Size, hosts: Indexes, free: Floats) -> Floats:
    capacity = fleet.capacity.take(hosts, axis=1)
    return (free / capacity * (np.array(vm)[:, None] / capacity)).sum(axis=0)


def _near_target_load(fleet: Fixed, vm: Size, hosts: Indexes, free: Floats) -> Floats:
    load = (fleet.busy[hosts] + ASSUMED_BUSY * vm.vcpus) / fleet.cores[hosts]
    return np.copysign(load, TARGET_LOAD - load)


RULES: dict[str, Callable[[Fixed, Size, Indexes, Floats], Floats]] = {
    STOCK: _stock_weighers,
    "nova-pack": functools.partial(_stock_weighers, sign=-1),
    "first-fit": lambda fleet, vm, hosts, free: np.zeros(len(hosts)),
    "best-fit": lambda *state: -_room_left(*state),
    "least-allocated": _room_left,
    "dot-product": _alignment,
    "efficient-first": lambda fleet, vm, hosts, free: -(fleet.peak_watts / fleet.cores)[hosts],
    "cheapest-first": lambda fleet, vm, hosts, free: -(fleet.price / fleet.cores)[hosts],
    "least-loaded": lambda fleet, vm, hosts, free: -(fleet.busy / fleet.cores)[hosts],
    "target-load": _near_target_load,
}
