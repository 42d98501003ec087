"""What the predictor sees of a VM on a host.

Every feature is a ratio, so one model serves any fleet. The formulas use only arithmetic, abs,
np.minimum, np.maximum, np.floor and np.sqrt: the daemon runs them on numpy rows, and the training
simulator compiles the very same functions. New features go at the end, where older models do not
look. Changing one needs a new model format version.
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
RESIDENCE = slice(ROW.known_cpu, ROW.old_vms + 1)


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
    risk: float  # the sum of Weights.risk
    device_demand: float  # the share of the demand that is limited by devices


class Room(NamedTuple):
    """What the VM takes from a host."""

    # Places for the usual flavors, by the Weights of that name. "Lasting" counts them once the
    # short-lived VMs have gone, and "near" counts the places that are nearly free by then.
    usual: Values
    scarce: Values
    lasting: Values
    near: Values
    last: Values
    lasting_last: Values
    near_last: Values
    contested: Values  # how scarce the flavors are that may use this host
    devices_before: Values  # the share of its devices that is free
    devices_after: Values
    roomiest_cell: Values  # free CPUs, afterwards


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
    """Return how many VMs of so many nodes fit. parts fit in all cells, and most in the best."""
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


OVERCOMMIT_FEATURES = ("load", "peak_load", "overcommit", "unmeasured", "own_load")
FEATURES = (
    *("empty", "cpu_after", "ram_after", "tightness", "leftover_room", "disk_pressure"),
    *("skew", "skew_change", "shape", "shape_mismatch", "vm_share", "bulk"),
    *("room_lost", "scarce_room_lost", "lasting_room_lost"),
    *("staying_share", "staying_fraction", "has_lasting_vm", "has_old_vm", "maturity"),
    *("life_extension", "life_match", "own_fraction"),
    *("dynamic_watts", "idle_watts", "price", "waking_watts", "waking_price"),
    *OVERCOMMIT_FEATURES,
    *("imbalance", "lasting_imbalance"),
    *("footprint", "lasting_footprint", "lasting_skew_change", "misfit", "waking_misfit"),
    *("near_room_lost", "last_room_lost", "lasting_last_room_lost", "near_last_room_lost"),
    *("contested", "free_devices", "devices_taken", "stranding", "stranded", "roomiest_cell"),
    *("opening", "lasting_opening", "opening_watts", "opening_price", "large_room_lost", "heat"),
)


def describe(host: Hosts, vm: Vm, pool: Summary, lost: Room) -> tuple[Values, ...]:
    """Return the FEATURES of placing vm on each host."""
    per_cpu, per_ram = 1 / host.cpu_capacity, 1 / host.ram_capacity
    cpu, ram = host.cpu_used * per_cpu, host.ram_used * per_ram
    vm_cpu, vm_ram = vm.cpu * per_cpu, vm.ram * per_ram
    cpu_after, ram_after = cpu + vm_cpu, ram + vm_ram
    tightness = np.maximum(cpu_after, ram_after)
    disk_after = (host.disk_used + vm.disk) / host.disk_capacity
    vm_share = vm_cpu + vm_ram
    per_vm = 1 / vm_share
    cpu_weight, ram_weight = vm_cpu * per_vm, vm_ram * per_vm
    shape = (cpu_weight - ram_weight) * 2
    skew = abs(cpu_after - ram_after)

    occupied = np.minimum(host.cpu_used * 100, 1)
    empty = 1 - occupied
    per_used = 1 / (host.cpu_used + 0.01)
    staying_cpu = np.maximum(host.cpu_used - host.leaving_cpu, 0)
    staying_share = staying_cpu * per_cpu
    staying_fraction = staying_cpu * per_used
    untracked_usage = np.maximum(host.cpu_used - host.known_cpu, 0)  # older than our records
    has_lasting_vm = np.minimum(host.lasting_vms + untracked_usage, 1)
    old_vms = host.old_vms + untracked_usage

    cpu_total = host.cpu_used + vm.cpu
    # Without overcommit no VM can be starved, so the load features vanish.
    exposure = np.maximum(1 / host.cores - per_cpu, 0)
    double_exposure = exposure * 2
    usual_load = cpu_total * pool.busy

    staying_ram_share = (host.ram_used - host.leaving_ram) * per_ram
    per_spread = 1 / (pool.spread + vm_cpu + 0.002)  # so that a near-empty pool is balanced too
    staying_skew = staying_share - staying_ram_share
    # The share of vCPUs that memory would strand: with VMs like this one, and like the pool's.
    footprint = np.maximum(1 - vm_cpu / vm_ram, 0)
    misfit = np.maximum(1 - host.ram_capacity * per_cpu * pool.cpu_per_ram, 0) * 4
    idle_watts, price = host.idle_watts * 4, host.price * 4

    # Free devices are stranded as far as the host's CPUs or memory run out before they do.
    stranded = np.maximum(lost.devices_after + tightness - 1, 0) * np.minimum(
        lost.devices_after * 100, 1
    )
    was_stranded = np.maximum(lost.devices_before + np.maximum(cpu, ram) - 1, 0) * np.minimum(
        lost.devices_before * 100, 1
    )
    # Near 1 where the VM is a large part of what keeps the host on, and near 0 on a full host.
    opening = np.sqrt(vm_cpu) / (np.sqrt(cpu_after) + np.sqrt(cpu))
    lasting_opening = 0.25 / np.sqrt(staying_share + vm_cpu * 0.5 + 0.01)
    heat = np.minimum((usual_load + host.peak_excess_load) * exposure, 1.5)
    return (
        empty,
        cpu_after * 2,
        ram_after * 2,
        tightness * tightness * 2,
        pool.typical_cpu / (pool.typical_cpu + abs(1 - tightness) * host.cpu_capacity),
        np.minimum(np.maximum(disk_after - tightness, 0), 1) * min(vm.disk * 4, 4.0),
        skew * 4,
        (skew - abs(cpu - ram)) * per_vm * 2,
        shape,
        abs(shape),
        vm_share,
        host.bulk,
        lost.usual / (lost.usual + vm.cpu) * 2,
        lost.scarce / (lost.scarce + vm.cpu) * 2,
        lost.lasting / (lost.lasting + vm.cpu) * (4 * vm.lasting),
        staying_share * 2,
        staying_fraction,
        has_lasting_vm,
        old_vms / (old_vms + 0.3),
        np.maximum(host.cpu_used - host.young_cpu, 0) * per_used,
        (1 - has_lasting_vm) * (3 * vm.lasting),
        staying_share * (6 * vm.lasting - 1.5),
        np.minimum(host.project_cpu * per_used, 1),
        host.dynamic_watts * (6 * pool.busy),
        idle_watts,
        price,
        idle_watts * empty,
        price * empty,
        np.maximum(usual_load + host.excess_load, 0) * exposure * 4,
        np.maximum(usual_load + host.peak_excess_load, 0) * exposure * 3,
        cpu_total * exposure * 0.7,
        np.maximum(cpu_total - host.measured_cpu, 0) * double_exposure,
        (host.project_cpu + vm.cpu) * double_exposure,
        (
            vm_cpu * (cpu + cpu_after - 2 * pool.cpu_share)
            + vm_ram * (ram + ram_after - 2 * pool.ram_share)
        )
        * per_vm
        * per_spread
        * 0.8,
        (
            cpu_weight * (staying_share - pool.staying_cpu_share)
            + ram_weight * (staying_ram_share - pool.staying_ram_share)
        )
        * per_spread
        * (2 * vm.lasting),
        footprint * 5,
        footprint * (8 * vm.lasting),
        (abs(staying_skew + vm_cpu - vm_ram) - abs(staying_skew)) * per_vm * (4 * vm.lasting),
        misfit,
        misfit * empty,
        lost.near / (lost.near + vm.cpu * 0.25) * 2,
        lost.last / (lost.last + vm.cpu) * 3,
        lost.lasting_last / (lost.lasting_last + vm.cpu) * (6 * vm.lasting),
        lost.near_last / (lost.near_last + vm.cpu) * 3,
        np.sqrt(lost.contested) * 3,
        lost.devices_after * 2,
        (lost.devices_before - lost.devices_after) * per_vm,
        (stranded - was_stranded) * per_vm * (1 + 3 * pool.device_demand),
        stranded * 4,
        lost.roomiest_cell * per_cpu * 4,
        opening * 2,
        lasting_opening * (3 * vm.lasting),
        lasting_opening * idle_watts,
        lasting_opening * price,
        np.sqrt(np.maximum(lost.scarce, 0) * (1 / vm.cpu)),
        heat * heat * heat * 8,
    )
