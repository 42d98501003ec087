"""What the admin socket's commands take and return. Hosts go by UUID, and times by the epoch."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from kdqn_daemon.fleet.resources import Resources


@dataclass
class GoalInForce:
    goal: dict[str, float]
    goal_reason: str


@dataclass(kw_only=True)
class DaemonStatus:
    run: str  # new at each start
    version: str
    protocol: int
    uptime_seconds: int
    mode: str
    strategy: str
    goal: dict[str, float]
    goal_reason: str
    model: str
    hosts: int
    clusters: int
    servers: int
    pending: int
    latency_ms: dict[str, float]
    counters: dict[str, int]
    lacking_inputs: dict[str, str]  # by objective
    penalised_hosts: list[str]  # by name
    buried_hosts: list[str]
    worker: str = "running"  # or why it does not
    configuration_problems: list[str] = field(default_factory=list)
    notes: dict[str, str]  # by job


@dataclass
class NamedCluster:
    label: str
    hosts: list[str]
    vcpus: float
    memory_mb: float
    disk_gb: float
    names: list[str]  # of its hosts


class HostState(enum.StrEnum):
    IN_USE = "in use"
    EMPTY = "empty"
    PENALISED = "penalised"
    BURIED = "buried"
    GOING_TO_SLEEP = "going to sleep"
    ASLEEP = "asleep"
    WAKING = "waking"
    FAILED_TO_WAKE = "failed to wake"
    DISABLED_OR_DOWN = "disabled or down"


@dataclass
class HostUsage:
    name: str
    zone: str
    capacity: Resources
    used: Resources  # with its bookings
    servers: int
    state: HostState
    aggregates: Sequence[str] = ()
    cluster: str | None = None
    load: float | None = None
    watts: float | None = None
    peak_watts: float | None = None


@dataclass
class Records:
    run: str
    records: list[str]  # each is JSON, since encoding them all at once would hold up a request


@dataclass
class Arrival:
    uuid: str
    resources: Resources
    project: str
    started: float
    host: str


@dataclass
class Departure:
    uuid: str
    ended: float


@dataclass
class Lifetime:
    uuid: str
    resources: Resources
    project: str
    started: float
    ended: float | None
