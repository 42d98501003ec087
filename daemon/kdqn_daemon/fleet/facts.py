"""What the fleet is told about hosts and servers. None always means unknown."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.resources import Resources, Size


@dataclasses.dataclass(frozen=True)
class HostFacts:
    uuid: str  # the Placement root provider
    name: str  # the hypervisor's node name
    cores: float  # physical CPUs, before the allocation ratio
    capacity: Resources  # (total - reserved) x ratio, with child providers and NUMA cells
    idle_watts: float | None = None
    peak_watts: float | None = None
    price_per_hour: float | None = None
    reserved: Resources = dataclasses.field(default_factory=dict)  # Nova reports this as used
    zone: str = ""  # empty when unknown
    aggregates: Sequence[str] = dataclasses.field(default_factory=list)  # their names, sorted
    traits: Sequence[str] = dataclasses.field(default_factory=list)  # sorted
    # The most that one server may have of a class, where that is less than the capacity.
    max_unit: Resources = dataclasses.field(default_factory=dict)
    cells: int = 0  # as libvirt counts them, before Nova has told their sizes; 0 when unknown

    @property
    def size(self) -> Size:
        return resources.size(self.capacity)

    def watts(self, load: float | None) -> float | None:
        """load is the busy share of its cores."""
        if load is None or self.idle_watts is None or self.peak_watts is None:
            return None
        return self.idle_watts + (self.peak_watts - self.idle_watts) * min(load, 1)


class Server(NamedTuple):
    """What a server asks of its host. An empty field asks nothing."""

    uuid: str
    resources: Resources
    project: str = ""
    zone: str = ""
    aggregate: str = ""
    numa_nodes: int = 0  # its CPUs and memory are split evenly over this many cells
    group: str = ""
    policy: str = ""  # the group's, if it is binding: "affinity" or "anti-affinity"
    traits: tuple[str, ...] = ()  # a host must have these, and none that starts with "!"


class Resident(NamedTuple):
    """A server on a host."""

    server: Server
    host: str  # HostFacts.uuid
    claim: Resources  # what it takes there, in its NUMA cells too
    size: Size  # of that claim
    started: float
    lasting: float | None  # the chance that it is long-lived


@dataclasses.dataclass(frozen=True)
class ServerFacts:
    """A running server, as the worker reports it."""

    uuid: str
    host: str  # HostFacts.uuid
    resources: Resources
    project: str  # empty when unknown
    started: float  # seconds since the epoch


class Cluster(NamedTuple):
    label: str
    hosts: list[str]  # UUIDs
    vcpus: float  # this and the next two are means
    memory_mb: float
    disk_gb: float
