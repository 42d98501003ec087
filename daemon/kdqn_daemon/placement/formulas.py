"""The predictor's inputs for a VM on a host, in groups.

Every input is a ratio, so one model serves any fleet. The daemon compiles these for one host at a
time, and training for many at once, so they may not branch. A change to the inputs needs a new
model format version.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kdqn_daemon.placement.features import Hosts, RoomTaken, Summary, Values, Vm

Inputs = tuple[Values, ...]


class Shares(NamedTuple):
    """What several groups use. A share is of the host's capacity."""

    per_cpu: Values
    per_ram: Values
    cpu: Values
    ram: Values
    vm_cpu: Values
    vm_ram: Values
    cpu_after: Values
    ram_after: Values
    tightness: Values  # the larger of those two
    vm_share: Values
    per_vm: Values
    cpu_weight: Values  # how much of vm_share is CPU
    ram_weight: Values
    empty: Values
    staying_cpu: Values  # in vCPUs
    staying_share: Values
    exposure: Values  # 1 / cores - 1 / vCPUs, so 0 without overcommit


def shares(host: Hosts, vm: Vm) -> Shares:
    per_cpu, per_ram = np.reciprocal(host.cpu_capacity), np.reciprocal(host.ram_capacity)
    cpu, ram = host.cpu_used * per_cpu, host.ram_used * per_ram
    vm_cpu, vm_ram = vm.cpu * per_cpu, vm.ram * per_ram
    cpu_after, ram_after, vm_share = cpu + vm_cpu, ram + vm_ram, vm_cpu + vm_ram
    per_vm = np.reciprocal(vm_share)
    staying_cpu = np.maximum(host.cpu_used - host.leaving_cpu, 0)
    return Shares(
        per_cpu,
        per_ram,
        cpu,
        ram,
        vm_cpu,
        vm_ram,
        cpu_after,
        ram_after,
        np.maximum(cpu_after, ram_after),
        vm_share,
        per_vm,
        vm_cpu * per_vm,
        vm_ram * per_vm,
        1 - np.minimum(host.cpu_used * 100, 1),
        staying_cpu,
        staying_cpu * per_cpu,
        np.maximum(np.reciprocal(host.cores) - per_cpu, 0),
    )


def packing(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    disk_after = (host.disk_used + vm.disk) / host.disk_capacity
    shape, skew = (on.cpu_weight - on.ram_weight) * 2, abs(on.cpu_after - on.ram_after)
    return (
        on.empty,
        on.cpu_after * 2,
        on.ram_after * 2,
        on.tightness * on.tightness * 2,
        pool.typical_cpu / (pool.typical_cpu + abs(1 - on.tightness) * host.cpu_capacity),
        np.minimum(np.maximum(disk_after - on.tightness, 0), 1) * np.minimum(vm.disk * 4, 4.0),
        skew * 4,
        (skew - abs(on.cpu - on.ram)) * on.per_vm * 2,
        shape,
        abs(shape),
        on.vm_share,
        host.bulk,
        lost.usual / (lost.usual + vm.cpu) * 2,
        lost.scarce / (lost.scarce + vm.cpu) * 2,
        lost.lasting / (lost.lasting + vm.cpu) * (4 * vm.lasting),
    )


def lifetimes(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    per_used = np.reciprocal(host.cpu_used + 0.01)
    untracked_usage = np.maximum(host.cpu_used - host.known_cpu, 0)  # older than our records
    has_lasting_vm = np.minimum(host.lasting_vms + untracked_usage, 1)
    old_vms = host.old_vms + untracked_usage
    return (
        on.staying_share * 2,
        on.staying_cpu * per_used,
        has_lasting_vm,
        old_vms / (old_vms + 0.3),
        np.maximum(host.cpu_used - host.young_cpu, 0) * per_used,
        (1 - has_lasting_vm) * (3 * vm.lasting),
        on.staying_share * (6 * vm.lasting - 1.5),
        np.minimum(host.project_cpu * per_used, 1),
    )


def running_costs(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    idle_watts, price = host.idle_watts * 4, host.price * 4
    dynamic_watts = host.dynamic_watts * (6 * pool.busy)
    return dynamic_watts, idle_watts, price, idle_watts * on.empty, price * on.empty


def overcommit(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    cpu_total, exposure, double_exposure = host.cpu_used + vm.cpu, on.exposure, on.exposure * 2
    usual_load = cpu_total * pool.busy
    return (
        np.maximum(usual_load + host.excess_load, 0) * exposure * 4,
        np.maximum(usual_load + host.peak_excess_load, 0) * exposure * 3,
        cpu_total * exposure * 0.7,
        np.maximum(cpu_total - host.measured_cpu, 0) * double_exposure,
        (host.project_cpu + vm.cpu) * double_exposure,
    )


def balance(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    staying_ram_share = (host.ram_used - host.leaving_ram) * on.per_ram
    # The VM's own share counts, so that a near-empty pool is balanced too.
    per_spread = np.reciprocal(pool.spread + on.vm_cpu + 0.002)
    now = on.vm_cpu * (on.cpu + on.cpu_after - 2 * pool.cpu_share) + on.vm_ram * (
        on.ram + on.ram_after - 2 * pool.ram_share
    )
    later = on.cpu_weight * (on.staying_share - pool.staying_cpu_share) + on.ram_weight * (
        staying_ram_share - pool.staying_ram_share
    )
    skew = on.staying_share - staying_ram_share
    # The share of vCPUs that memory would strand: with VMs like this one, and like the pool's.
    footprint = np.maximum(1 - on.vm_cpu / on.vm_ram, 0)
    misfit = np.maximum(1 - host.ram_capacity * on.per_cpu * pool.cpu_per_ram, 0) * 4
    return (
        now * on.per_vm * per_spread * 0.8,
        later * per_spread * (2 * vm.lasting),
        footprint * 5,
        footprint * (8 * vm.lasting),
        (abs(skew + on.vm_cpu - on.vm_ram) - abs(skew)) * on.per_vm * (4 * vm.lasting),
        misfit,
        misfit * on.empty,
    )


def last_places(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    return (
        lost.near / (lost.near + vm.cpu * 0.25) * 2,
        lost.last / (lost.last + vm.cpu) * 3,
        lost.lasting_last / (lost.lasting_last + vm.cpu) * (6 * vm.lasting),
        lost.near_last / (lost.near_last + vm.cpu) * 3,
        np.sqrt(lost.contested) * 3,
    )


def hardware(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    before, after = lost.devices_before, lost.devices_after
    # Free devices are stranded as far as the host's CPUs or memory run out before they do.
    stranded = np.maximum(after + on.tightness - 1, 0) * np.minimum(after * 100, 1)
    tightness_before = np.maximum(on.cpu, on.ram)
    was_stranded = np.maximum(before + tightness_before - 1, 0) * np.minimum(before * 100, 1)
    return (
        after * 2,
        (before - after) * on.per_vm,
        (stranded - was_stranded) * on.per_vm * (1 + 3 * pool.device_demand),
        stranded * 4,
        lost.roomiest_node * on.per_cpu * 4,
    )


def opening(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    # Near 1 where the VM is a large part of what keeps the host on, and near 0 on a full host.
    now = np.sqrt(on.vm_cpu) / (np.sqrt(on.cpu_after) + np.sqrt(on.cpu))
    later = np.reciprocal(np.sqrt(on.staying_share + on.vm_cpu * 0.5 + 0.01))
    return (
        now * 2,
        later * (0.75 * vm.lasting),
        later * host.idle_watts,
        later * host.price,
        np.sqrt(np.maximum(lost.scarce, 0) * (1 / vm.cpu)),
    )


def heat(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    peak = (host.cpu_used + vm.cpu) * pool.busy + host.peak_excess_load
    share = np.minimum(peak * on.exposure, 1.5)
    return (share * share * share * 8,)


def rush(host: Hosts, vm: Vm, pool: Summary, lost: RoomTaken, on: Shares) -> Inputs:
    # What the host would lack if all the project's VMs ran flat out, as those of one job do.
    cpu_total = host.cpu_used + vm.cpu
    load = np.maximum(cpu_total * pool.busy + host.excess_load, 0)
    demand = np.minimum(load + host.project_cpu + vm.cpu, cpu_total)
    return (np.minimum(np.maximum(demand - host.cores, 0) / host.cores, 1) * 10,)


Group = Callable[[Hosts, Vm, Summary, RoomTaken, Shares], Inputs]
GROUPS: dict[Group, tuple[str, ...]] = {
    packing: (
        *("empty", "cpu_after", "ram_after", "tightness", "leftover_room", "disk_pressure"),
        *("skew", "skew_change", "shape", "shape_mismatch", "vm_share", "bulk"),
        *("room_lost", "scarce_room_lost", "lasting_room_lost"),
    ),
    lifetimes: (
        *("staying_share", "staying_fraction", "has_lasting_vm", "has_old_vm", "maturity"),
        *("life_extension", "life_match", "own_fraction"),
    ),
    running_costs: ("dynamic_watts", "idle_watts", "price", "waking_watts", "waking_price"),
    overcommit: ("load", "peak_load", "overcommit", "unmeasured", "own_load"),
    balance: (
        *("imbalance", "lasting_imbalance"),
        *("footprint", "lasting_footprint", "lasting_skew_change", "misfit", "waking_misfit"),
    ),
    last_places: (
        *("near_room_lost", "last_room_lost", "lasting_last_room_lost", "near_last_room_lost"),
        "contested",
    ),
    hardware: ("free_devices", "devices_taken", "stranding", "stranded", "roomiest_node"),
    opening: ("opening", "lasting_opening", "opening_watts", "opening_price", "large_room_lost"),
    heat: ("heat",),
    rush: ("shortfall",),
}
FEATURES = tuple(name for names in GROUPS.values() for name in names)
