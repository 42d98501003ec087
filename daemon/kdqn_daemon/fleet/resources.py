"""Amounts of resources, by Placement's class names."""

from collections.abc import Mapping
from typing import NamedTuple

from nova_kdqn.protocol import PCI_DEVICE, SRIOV_NET_VF

Resources = Mapping[str, float]  # a class that is left out has an amount of 0

VCPU, PCPU, MEMORY_MB, DISK_GB = BASIC = ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB")
PLAIN = (VCPU, MEMORY_MB, DISK_GB)
_DEVICES = (PCI_DEVICE, SRIOV_NET_VF, "VGPU", "PGPU", "FPGA")
GPU = PCI_DEVICE  # what the gpus column of a CSV file counts: whole cards, passed through
IN_NUMA_NODES = (VCPU, PCPU, MEMORY_MB)  # what a NUMA node has its own share of
_NOUNS = {VCPU: "vCPUs", PCPU: "dedicated CPUs", MEMORY_MB: "memory", DISK_GB: "disk"}


class Size(NamedTuple):
    """The three totals that the predictor and the CSV files know."""

    vcpus: float  # shared and dedicated together
    memory_mb: float
    disk_gb: float


class Extras(dict[str, float]):
    """The classes beside a Size. Never change one, since it may be a key."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    @classmethod
    def of(cls, resources: Resources) -> "Extras":
        return cls(sorted(item for item in resources.items() if item[1] and item[0] not in PLAIN))

    def beside(self, size: Size) -> dict[str, float]:
        """The size's vCPUs include any dedicated ones."""
        amounts = plain(*size) | self
        if PCPU in self:
            amounts[VCPU] = max(size.vcpus - self[PCPU], 0)
        return amounts


def size(resources: Resources) -> Size:
    amount = resources.get
    return Size(amount(VCPU, 0) + amount(PCPU, 0), amount(MEMORY_MB, 0), amount(DISK_GB, 0))


def plain(vcpus: float, memory_mb: float, disk_gb: float) -> dict[str, float]:
    """Return the resources of a host or a server that has shared CPUs and no devices."""
    return {VCPU: vcpus, MEMORY_MB: memory_mb, DISK_GB: disk_gb}


def in_numa_node(name: str, node: int) -> str:
    """A NUMA node's share of a resource is counted as a class of its own, such as PCPU@1."""
    return f"{name}@{node}"


def is_device(name: str) -> bool:
    return name in _DEVICES or name.startswith("CUSTOM_")


def is_novas(name: str) -> bool:
    """Say whether Nova keeps count of a class itself, so that Placement does not list it."""
    return name in (PCI_DEVICE, SRIOV_NET_VF) or "@" in name


def with_cpus_as(name: str, resources: Resources) -> dict[str, float]:
    """Return the resources with all their CPUs counted as VCPU, or all as PCPU."""
    others = {other: amount for other, amount in resources.items() if other not in (VCPU, PCPU)}
    return {name: size(resources).vcpus, **others}


def in_words(resources: Resources) -> str:
    """Return text such as "4 vCPUs, 8 GB of memory"."""
    order = {name: place for place, name in enumerate(BASIC)}
    names = sorted(resources, key=lambda name: (order.get(name, len(order)), name))
    return ", ".join(_amount_in_words(n, resources[n]) for n in names if resources[n])


def noun(name: str) -> str:
    return _NOUNS.get(name, name)


def _amount_in_words(name: str, amount: float) -> str:
    if name in (MEMORY_MB, DISK_GB):
        return (
            f"{round(amount / 1024 if name == MEMORY_MB else amount, 2):,.15g} GB of {noun(name)}"
        )
    return f"{round(amount, 2):,.15g} {noun(name).removesuffix('s') if amount == 1 else noun(name)}"
