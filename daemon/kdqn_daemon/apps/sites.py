"""The places where an application can run."""

from dataclasses import dataclass, field
from pathlib import Path

from kdqn_daemon.files import documents
from kdqn_daemon.files.documents import Section

RESOURCES = ("vcpus", "memory_gb", "disk_gb", "gpu_memory_gb")
PRICES = ("vcpu_hour", "memory_gb_hour", "disk_gb_hour", "traffic_gb")
NETWORK = ("latency_ms", "bandwidth_mbps", "loss_percent", "availability_percent")
KEYS = ("cloud", "region", "zone", "capacity", "load", "prices", "power", "network", "parameters")

Amounts = dict[str, float]  # by name in RESOURCES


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
    free_on_hosts: list[Amounts] | None = None
    quota: Amounts = field(default_factory=dict)  # what is left; zones of a region share it


def read_sites(path: Path | str) -> list[Site]:
    listed = documents.read(path, ["sites"]).section("sites")
    if not listed.names():
        raise listed.error("names no site")
    sites = [_site(listed.name(name, name), listed.section(name, KEYS)) for name in listed.names()]
    first_at: dict[tuple[str, ...], str] = {}
    for site in sites:
        first = first_at.setdefault((site.cloud, site.region, site.zone), site.name)
        if site.cloud and first != site.name:
            raise listed.error(f"has the same cloud, region and zone as {first}", site.name)
    return sites


def read_parameters(section: Section) -> dict[str, str]:
    parameters = section.section("parameters")
    return {name: parameters.text(name) for name in parameters.names()}


def _site(name: str, site: Section) -> Site:
    capacity = site.section("capacity", RESOURCES)
    if not site.has("cloud") and not capacity.has("vcpus"):
        raise capacity.error("is required for a site with no `cloud` to ask", "vcpus")
    prices = site.section("prices", PRICES)
    power = site.section("power", ["watts_per_vcpu", "pue"])
    network = site.section("network", NETWORK)
    availability = network.number("availability_percent", maximum=100)
    if availability <= 1:
        raise network.error("is a percentage: write 99.9, not 0.999", "availability_percent")
    return Site(
        name=name,
        prices={key: prices.number(key) for key in PRICES},
        watts_per_vcpu=power.number("watts_per_vcpu"),
        pue=power.number("pue", minimum=1, maximum=10),
        latency_ms=network.number("latency_ms"),
        bandwidth_mbps=network.number("bandwidth_mbps", minimum=0.001),
        loss_percent=network.number("loss_percent", maximum=100),
        availability_percent=availability,
        capacity={key: capacity.number(key) for key in capacity.names()},
        load=site.number("load", 0, maximum=1),
        cloud=site.text("cloud", ""),
        region=site.text("region", ""),
        zone=site.text("zone", ""),
        parameters=read_parameters(site),
    )
