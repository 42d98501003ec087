"""The places where an application can run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import pydantic

from kdqn_daemon.files import documents
from kdqn_daemon.files.documents import Fault, Mapping, Number, Section, Text, between

Amounts = dict[str, float]  # by the names in Resources


class ReplicaLimit(NamedTuple):
    replicas: int
    limit: str


@dataclass(frozen=True)
class Site:
    name: str
    prices: dict[str, float]
    watts_per_vcpu: float
    pue: float
    latency_ms: float
    bandwidth_mbps: float
    loss_percent: float
    availability_percent: float
    capacity: Amounts = field(default_factory=dict)  # a resource left out sets no limit
    load: float = 0  # the share of capacity in use
    cloud: str = ""  # an entry of clouds.yaml; without it, the site can only be planned
    region: str = ""
    zone: str = ""
    parameters: dict[str, str] = field(default_factory=dict)  # for the application's template
    # Read from the cloud:
    project: str = ""
    free_on_hosts: ReplicaLimit | None = None  # for the application that is being planned
    quota: Amounts = field(default_factory=dict)  # what is left; zones of a region share it


def _is_percentage(availability: float) -> float:
    if availability <= 1:
        raise Fault("is a percentage: write 99.9, not 0.999")
    return availability


Availability = Annotated[Number, between(0, 100), pydantic.AfterValidator(_is_percentage)]


class Resources(Section):
    """Those that are not stated set no limit, and make no demand."""

    vcpus: Number = 0
    memory_gb: Number = 0
    disk_gb: Number = 0
    gpu_memory_gb: Number = 0


class _Capacity(Resources):
    blank_is_absent = False  # a forgotten figure must not lift the limit


class _Prices(Section):
    vcpu_hour: Number
    memory_gb_hour: Number
    disk_gb_hour: Number
    traffic_gb: Number


class _Power(Section):
    watts_per_vcpu: Number
    pue: Annotated[Number, between(1, 10)]


class _Network(Section):
    latency_ms: Number
    bandwidth_mbps: Annotated[Number, pydantic.Field(ge=0.001)]
    loss_percent: Annotated[Number, between(0, 100)]
    availability_percent: Availability


class _Site(Section):
    cloud: Text = ""
    region: Text = ""
    zone: Text = ""
    capacity: _Capacity = pydantic.Field(default_factory=_Capacity)
    load: Annotated[Number, between(0, 1)] = 0
    prices: _Prices
    power: _Power
    network: _Network
    parameters: Mapping[Text] = pydantic.Field(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _has_a_size(self) -> Self:
        if not self.has("cloud") and not self.capacity.has("vcpus"):
            raise Fault("is required for a site with no `cloud` to ask", "capacity", "vcpus")
        return self


class _File(documents.Top):
    sites: Mapping[_Site]

    @pydantic.field_validator("sites")
    @classmethod
    def _are_distinct(cls, sites: dict[str, _Site]) -> dict[str, _Site]:
        if not sites:
            raise Fault("names no site")
        first_at: dict[tuple[str, ...], str] = {}
        for name, site in sites.items():
            if not documents.NAME.fullmatch(name):
                raise Fault(documents.not_a_name(name), name)
            first = first_at.setdefault((site.cloud, site.region, site.zone), name)
            if site.cloud and first != name:
                raise Fault(f"has the same cloud, region and zone as {first}", name)
        return sites


def read_sites(path: Path | str) -> list[Site]:
    return [
        Site(
            name,
            capacity=site.capacity.stated(),
            **site.model_dump(exclude={"capacity", "power", "network"}, exclude_unset=True),
            **site.power.stated(),
            **site.network.stated(),
        )
        for name, site in documents.read(path, _File).sites.items()
    ]
