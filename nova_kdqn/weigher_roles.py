"""Which weighers the ranking replaces, and which keep the last word.

kdqn doctor reads this too, so it does not import Nova.
"""

import enum
from collections.abc import Collection
from typing import NamedTuple

NOVA_PACKAGE = "nova.scheduler.weights."


class Role(enum.Enum):
    OURS = "ours"
    REPLACED = "replaced"  # the ranking outvotes it, and does its job
    HONOURED = "honoured"  # the daemon puts its concern before any prediction
    OUTVOTED = "outvoted"  # until the operator raises its multiplier
    OPERATOR = "last word"  # the ranking only breaks its ties


class Stock(NamedTuple):
    role: Role
    option: str  # its multiplier, as aggregate metadata names it
    default: float


STOCK = {
    "RAMWeigher": Stock(Role.REPLACED, "ram_weight_multiplier", 1),
    "CPUWeigher": Stock(Role.REPLACED, "cpu_weight_multiplier", 1),
    "DiskWeigher": Stock(Role.REPLACED, "disk_weight_multiplier", 1),
    "NumInstancesWeigher": Stock(Role.REPLACED, "num_instances_weight_multiplier", 0),
    "IoOpsWeigher": Stock(Role.REPLACED, "io_ops_weight_multiplier", -1),
    "MetricsWeigher": Stock(Role.REPLACED, "metrics_weight_multiplier", 1),
    "PCIWeigher": Stock(Role.REPLACED, "pci_weight_multiplier", 1),
    "BuildFailureWeigher": Stock(Role.HONOURED, "build_failure_weight_multiplier", 1e6),
    "CrossCellWeigher": Stock(Role.HONOURED, "cross_cell_move_weight_multiplier", 1e6),
    "ServerGroupSoftAffinityWeigher": Stock(Role.HONOURED, "soft_affinity_weight_multiplier", 1),
    "ServerGroupSoftAntiAffinityWeigher": Stock(
        Role.HONOURED, "soft_anti_affinity_weight_multiplier", 1
    ),
    "HypervisorVersionWeigher": Stock(Role.OUTVOTED, "hypervisor_version_weight_multiplier", 1),
    "ImagePropertiesWeigher": Stock(Role.OUTVOTED, "image_props_weight_multiplier", 0),
}


def stock(path: str) -> Stock | None:
    """path is a weigher's module and class. A subclass from another package is not Nova's."""
    return STOCK.get(path.rpartition(".")[2]) if path.startswith(NOVA_PACKAGE) else None


def is_raised(weigher: Stock, multiplier: float) -> bool:
    """Turning a weigher round counts as raising it."""
    return multiplier < 0 or multiplier > weigher.default


def role(path: str, replaced: Collection[str] = (), multipliers: Collection[float] = ()) -> Role:
    """replaced is [kdqn] replaced_weighers; multipliers are from nova.conf and aggregates."""
    if path.startswith("nova_kdqn."):
        return Role.OURS
    if path.rpartition(".")[2] in replaced:
        return Role.REPLACED
    if (weigher := stock(path)) is None:
        return Role.OPERATOR
    if weigher.role is Role.OUTVOTED and any(is_raised(weigher, each) for each in multipliers):
        return Role.OPERATOR
    return weigher.role
