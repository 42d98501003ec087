"""What the predictor knows of a host, a VM and the pool. formulas.py makes its inputs of these.

The functions use only arithmetic, abs, np.minimum, np.maximum, np.floor and np.sqrt: the daemon
runs them on numpy rows, and the training simulator compiles the very same functions.
"""

from typing import Any, NamedTuple

import numpy as np

Values = Any  # a value for each host: a numpy row, or the compiled simulator's lanes
SLACK = 1e-3  # for rounding
SURGE = 0.03  # of a pool's vCPUs: what the requests of a busy hour add


class Hosts(NamedTuple):
    """The rows of a host table."""

    cpu_capacity: Values
    ram_capacity: Values
    disk_capacity: Values
    cpu_used: Values
    ram_used: Values
    disk_used: Values
    cores: Values
    # Per vCPU of capacity, as a log ratio to the fleet's mean; 0 where unknown.
    idle_watts: Values
    dynamic_watts: Values
    price: Values
    bulk: Values  # the host's size, likewise
    # Busy cores above what the pool's mean load predicts; 0 where unknown.
    excess_load: Values
    peak_excess_load: Values
    measured_cpu: Values  # cpu_used when the load was measured
    # Sums over the VMs that we know of; see fleet/residence.py.
    known_cpu: Values
    leaving_cpu: Values
    leaving_ram: Values
    young_cpu: Values
    lasting_vms: Values
    old_vms: Values
    project_cpu: Values  # vCPUs of the requesting project


ROW = Hosts(*range(len(Hosts._fields)))
CAPACITY = slice(ROW.cpu_capacity, ROW.disk_capacity + 1)
USED = slice(ROW.cpu_used, ROW.disk_used + 1)
LOAD = slice(ROW.excess_load, ROW.measured_cpu + 1)
LEAVING = slice(ROW.leaving_cpu, ROW.leaving_ram + 1)


class Vm(NamedTuple):
    cpu: float
    ram: float
    disk: float
    lasting: float
    burst: float


class Summary(NamedTuple):
    """The pool as a whole."""

    cpu_share: float  # means over the hosts
    ram_share: float
    staying_cpu_share: float
    staying_ram_share: float
    empty_share: float
    fullness: float  # the allocated share of the scarcest resource
    busy: float  # busy cores per allocated vCPU
    typical_cpu: float  # vCPUs of a typical request
    cpu_per_ram: float  # of all that is allocated
    spread: float  # standard deviation of the hosts' CPU shares
    risk: float = 0.0  # the sum of Weights.risk
    device_demand: float = 0.0  # the share of the demand that is limited by devices


class RoomTaken(NamedTuple):
    """What the VM takes from a host."""

    # Free slots for the usual flavors, by the Weights of that name. "Lasting" counts them once the
    # short-lived VMs have gone, and "near" counts the places that are nearly free by then.
    usual: Values
    scarce: Values
    lasting: Values
    near: Values
    last: Values
    lasting_last: Values
    near_last: Values
    contested: Values  # how scarce the flavors are that may use this host
    devices_before: Values = 0  # the share of its devices that is free
    devices_after: Values = 0
    roomiest_node: Values = 0  # free CPUs, afterwards


class Weights(NamedTuple):
    """What one place for a flavor in a scope is worth, in vCPUs."""

    usual: Values  # by demand alone
    scarce: Values  # more, the fewer such places the pool has left
    last: Values  # only if a surge of requests could use them all
    risk: Values  # the share of the demand that such a surge would see rejected


def whole(times: Values) -> Values:
    return np.floor(times + SLACK)


def nearly(times: Values) -> Values:
    """Rises steeply to 1 as the first place comes free."""
    part = np.minimum(times, 1)
    return part * part * part * part


def spanning(parts: Values, most: Values, nodes: Values) -> Values:
    """Return how many VMs of so many nodes fit. parts fit in all nodes, and most in the best."""
    in_others = (parts - most) * (1 / np.maximum(nodes - 1, 1)) + np.maximum(2 - nodes, 0) * parts
    return np.floor(np.minimum(parts * (1 / nodes), in_others) + SLACK)


def worth(cpu: Values, device_share: Values, pool_cpu: float) -> Values:
    """A VM that takes a share of the pool's devices counts as that share of its vCPUs."""
    return np.maximum(cpu, device_share * pool_cpu)


def weights(
    share: Values, flavor_share: Values, worth: Values, places: Values, scope_cpu: Values
) -> Weights:
    """share is of the whole demand, for this flavor in this scope."""
    root = np.sqrt(flavor_share) + 1e-12
    wanted = 0.25 * root * scope_cpu
    surge = 1 + SURGE * flavor_share * scope_cpu / worth
    risk = share * np.exp(-np.minimum(places / surge, 30))
    return Weights(
        share * worth,
        share / root * worth * wanted / (wanted + places * worth + 1e-6),
        risk / surge * (4 * SURGE * scope_cpu),
        risk,
    )


CONTEXT = ("lasting", "size", "burst", "fullness", "busy", "empty_share", "risk")


def context(vm: Vm, pool: Summary) -> tuple[float, ...]:
    """Return the inputs that are the same for every host."""
    return (
        3.0 * vm.lasting - 1,
        3.0 * vm.cpu / (vm.cpu + pool.typical_cpu) - 1,
        2.0 * vm.burst / (vm.burst + 8) - 0.5,
        4.0 * pool.fullness - 2.5,
        pool.busy - 0.5,
        2.0 * pool.empty_share - 0.5,
        2.0 * pool.risk / (pool.risk + 0.02) - 0.5,
    )
