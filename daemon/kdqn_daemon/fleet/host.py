"""A compute node. None always means unknown."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import NamedTuple, Self

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.resources import Resources, Size


class Status(enum.StrEnum):
    """Of its compute service."""

    UP = "up"
    DISABLED = "disabled"
    DOWN = "down"
    DISABLED_AND_DOWN = "disabled and down"
    ASLEEP = "asleep"  # we have disabled it, and will bring it back when it is needed


@dataclasses.dataclass(frozen=True)
class Host:
    uuid: str  # the Placement root provider
    name: str  # the hypervisor's node name
    cores: float  # physical CPUs, before the allocation ratio
    capacity: Resources  # (total - reserved) x ratio, with child providers and NUMA nodes
    idle_watts: float | None = None
    peak_watts: float | None = None
    price_per_hour: float | None = None
    reserved: Resources = dataclasses.field(default_factory=dict)  # Nova reports this as used
    zone: str = ""  # empty when unknown
    aggregates: Sequence[str] = dataclasses.field(default_factory=list)  # their names, sorted
    traits: Sequence[str] = dataclasses.field(default_factory=list)  # sorted
    # The most that one server may have of a class, where that is less than the capacity.
    max_unit: Resources = dataclasses.field(default_factory=dict)
    numa_nodes: int = 0  # as libvirt counts them; 0 when unknown
    service: str = ""  # the name by which aggregates and notifications know it
    address: str = ""
    status: Status = Status.UP
    # The memory and disk that it really has, where a ratio makes the capacity larger.
    physical: Resources = dataclasses.field(default_factory=dict)
    huge_pages_mb: float = 0
    shared_disk: str = ""  # hosts with one label here each report the whole of one disk
    strategy: str = ""  # if an aggregate names one
    # What limits moves.
    opted_out: bool = False
    domain: str = ""  # no server moves between hosts that differ in this
    hypervisor_version: int = 0  # nor to a lower one
    cpu_features: Sequence[str] = dataclasses.field(default_factory=list)  # that others lack
    max_servers: int = 0  # 0 for no limit

    @property
    def size(self) -> Size:
        return resources.size(self.capacity)

    @property
    def is_usable(self) -> bool:
        return self.status in (Status.UP, Status.ASLEEP)

    @property
    def is_down(self) -> bool:
        return self.status in (Status.DOWN, Status.DISABLED_AND_DOWN)

    @property
    def numa_node_count(self) -> int:
        """Of the NUMA nodes whose shares are in its capacity."""
        return sum(name.startswith(f"{resources.MEMORY_MB}@") for name in self.capacity)

    def with_numa_nodes(self, count: int) -> Self:
        """Share its CPUs and memory equally among NUMA nodes, unless it states their shares."""
        shares = {
            resources.in_numa_node(name, node): self.capacity[name] / count
            for node in range(count)
            for name in resources.IN_NUMA_NODES
            if name in self.capacity
        }
        return dataclasses.replace(self, capacity={**shares, **self.capacity})

    def watts(self, load: float | None) -> float | None:
        """load is the busy share of its cores."""
        if load is None or self.idle_watts is None or self.peak_watts is None:
            return None
        return self.idle_watts + (self.peak_watts - self.idle_watts) * min(load, 1)


class Cluster(NamedTuple):
    label: str
    hosts: list[str]  # UUIDs
    vcpus: float  # this and the next two are means
    memory_mb: float
    disk_gb: float
