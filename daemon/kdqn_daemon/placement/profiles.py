"""What makes one host unlike another."""

import collections
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import PCPU, VCPU

# A host's point has the logs of its vCPUs, memory and disk, and then of its CPU allocation ratio,
# its peak watts for each core, and its number of devices.
SIZE, TUNING = slice(0, 3), slice(3, 6)
OVERCOMMITTED = 1.4  # vCPUs for each core; the ratios in common use are 1, and 1.5 or more
DEVICE_WORDS = {
    "VGPU": "gpu",
    "PGPU": "gpu",
    "FPGA": "fpga",
    "SRIOV_NET_VF": "sriov",
    "PCI_DEVICE": "pci",
}
EXTRAS = {*DEVICE_WORDS.values(), "custom", "dedicated"}


class Hardware(NamedTuple):
    """What decides which flavors a host can serve at all."""

    extras: tuple[str, ...]  # a word for each kind of device, and for dedicated CPUs
    numa_nodes: int  # 0 when unknown
    is_overcommitted: bool


def numa_node_count(host: Host) -> int:
    return host.numa_node_count or host.numa_nodes


def _devices(host: Host) -> dict[str, float]:
    """Custom classes share a word, since a cloud may make one for each reservation."""
    counts: dict[str, float] = collections.defaultdict(float)
    for name, amount in host.capacity.items():
        if amount and resources.is_device(name):
            word = DEVICE_WORDS.get(name, "pci" if name.startswith("CUSTOM_PCI_") else "custom")
            counts[word] = max(counts[word], amount)  # Nova and Placement may both count a card
    return counts


def _ratio(host: Host) -> float:
    shared_cores = host.cores - host.capacity.get(PCPU, 0)
    return max(host.capacity.get(VCPU, 0) / shared_cores, 1) if shared_cores > 0 else 1


def _filled_in(values: Sequence[float], hosts: Sequence[Host]) -> list[float]:
    """An unknown figure, given as 0, is taken to be that of hosts of the same size, or of most."""
    by_size = collections.defaultdict(list)
    for value, host in zip(values, hosts, strict=True):
        if value:
            by_size[host.size].append(value)
    usual = {size: statistics.median_low(known) for size, known in by_size.items()}
    overall = statistics.median_low([value for value in values if value] or [0])
    return [v or usual.get(host.size, overall) for v, host in zip(values, hosts, strict=True)]


def of(hosts: Sequence[Host]) -> tuple[list[Hardware], NDArray[np.float64]]:
    """Return each host's hardware, and its point."""
    numa_nodes = _filled_in(list(map(numa_node_count, hosts)), hosts)
    watts = _filled_in([(host.peak_watts or 0) / (host.cores or 1) for host in hosts], hosts)
    hardware, rows = [], []
    for host, count, per_core in zip(hosts, numa_nodes, watts, strict=True):
        devices, ratio = _devices(host), _ratio(host)
        extras = (*sorted(devices), *["dedicated"] * bool(host.capacity.get(PCPU)))
        hardware.append(Hardware(extras, int(count), ratio > OVERCOMMITTED))
        # Ports come by the dozen, and custom classes in any unit.
        cards = sum(devices.get(word, 0) for word in ("gpu", "fpga", "pci"))
        rows.append([*np.add(host.size, 1), ratio, per_core or 1, cards or 1])
    return hardware, np.log(rows)
