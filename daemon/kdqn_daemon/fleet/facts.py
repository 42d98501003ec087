"""What placement is told about hosts and servers. None always means unknown."""

from dataclasses import dataclass
from typing import NamedTuple


class Size(NamedTuple):
    vcpus: float
    memory_mb: float
    disk_gb: float


@dataclass(frozen=True)
class HostFacts:
    uuid: str  # the Placement root provider
    name: str  # the hypervisor's node name
    cores: float  # physical CPUs, before the allocation ratio
    vcpus: float  # this and the next two are what can be allocated: (total - reserved) x ratio
    memory_mb: float
    disk_gb: float
    idle_watts: float | None = None
    peak_watts: float | None = None
    price_per_hour: float | None = None


@dataclass(frozen=True)
class ServerFacts:
    uuid: str
    host: str  # HostFacts.uuid
    vcpus: float
    memory_mb: float
    disk_gb: float
    project: str  # empty when unknown
    started: float  # seconds since the epoch

    @property
    def size(self) -> Size:
        return Size(self.vcpus, self.memory_mb, self.disk_gb)


class Cluster(NamedTuple):
    label: str
    hosts: list[str]  # UUIDs
    vcpus: float  # this and the next two are means
    memory_mb: float
    disk_gb: float
