"""Amounts of resources, by Placement's class names."""

from collections.abc import Mapping
from typing import NamedTuple

Resources = Mapping[str, float]  # a class that is left out has an amount of 0

VCPU, PCPU, MEMORY_MB, DISK_GB = BASIC = ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB")


class Size(NamedTuple):
    """The three totals that the predictor and the CSV files know."""

    vcpus: float  # shared and dedicated together
    memory_mb: float
    disk_gb: float


def size(resources: Resources) -> Size:
    amount = resources.get
    return Size(amount(VCPU, 0) + amount(PCPU, 0), amount(MEMORY_MB, 0), amount(DISK_GB, 0))


def plain(vcpus: float, memory_mb: float, disk_gb: float) -> dict[str, float]:
    """Return the resources of a host or a server that has shared CPUs and no devices."""
    return {VCPU: vcpus, MEMORY_MB: memory_mb, DISK_GB: disk_gb}
