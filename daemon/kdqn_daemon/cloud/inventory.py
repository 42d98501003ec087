"""The hosts: names from Nova, capacity from Placement, watts and prices from aggregates."""

import fnmatch
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.nodes import Host

NOVA_MICROVERSION = "2.53"  # a hypervisor's id is its resource provider's
PLACEMENT_MICROVERSION = "1.14"
PAGE = 500
RUNNING_COSTS = ("idle_watts", "peak_watts", "price_per_hour")
METADATA_PREFIX = "kdqn:"

Patterns = Mapping[str, Mapping[str, float]]  # for each running cost, host name pattern to value


def read(cloud: Connection, patterns: Patterns, page: int = PAGE) -> tuple[list[Host], list[str]]:
    """Return the hosts that can hold a VM, and what is wrong with any aggregate's metadata."""
    with connection.translating("read the hosts"):
        aggregates = connection.get_json(cloud.compute, "/os-aggregates", NOVA_MICROVERSION)
        costs, complaints = costs_by_service(aggregates["aggregates"])
        hosts = []
        for hypervisor in _hypervisors(cloud, page):
            name, service = hypervisor["hypervisor_hostname"], hypervisor["service"]["host"]
            sizes = capacity(_inventories(cloud, hypervisor["id"]))
            if sizes is None:
                continue
            known = _configured_costs(name, patterns) | costs.get(service, {})
            if known.get("peak_watts", math.inf) < known.get("idle_watts", 0):
                complaints.append(f"host {name} has peak_watts below idle_watts")
                del known["peak_watts"], known["idle_watts"]
            usable = (hypervisor["status"], hypervisor["state"]) == ("enabled", "up")
            idle, peak, price = map(known.get, RUNNING_COSTS)
            amounts = resources.plain(*sizes[1:])
            facts = HostFacts(hypervisor["id"], name, sizes[0], amounts, idle, peak, price)
            hosts.append(Host(facts, service, hypervisor["host_ip"] or "", usable))
    return sorted(hosts, key=lambda host: host.facts.name), complaints


def _hypervisors(cloud: Connection, page: int) -> Iterator[dict[str, Any]]:
    query: dict[str, Any] = {"limit": page}
    while True:
        answer = connection.get_json(
            cloud.compute, "/os-hypervisors/detail", NOVA_MICROVERSION, **query
        )
        yield from answer["hypervisors"]
        if not answer["hypervisors"] or not answer.get("hypervisors_links"):
            return
        query["marker"] = answer["hypervisors"][-1]["id"]


def _inventories(cloud: Connection, provider: str) -> dict[str, Any]:
    path = f"/resource_providers/{provider}/inventories"
    try:
        return connection.get_json(cloud.placement, path, PLACEMENT_MICROVERSION)["inventories"]
    except openstack.exceptions.NotFoundException:  # just added, or just removed
        return {}


def capacity(inventories: Mapping[str, Any]) -> tuple[float, float, float, float] | None:
    """Return cores, vCPUs, memory and disk; None for bare metal, which has none to share out."""

    def allocatable(*resources: str) -> float:
        found = [inventories[name] for name in resources if name in inventories]
        return float(sum(int((i["total"] - i["reserved"]) * i["allocation_ratio"]) for i in found))

    cores = sum(inventories[name]["total"] for name in ("VCPU", "PCPU") if name in inventories)
    vcpus, memory_mb = allocatable("VCPU", "PCPU"), allocatable("MEMORY_MB")
    return (float(cores), vcpus, memory_mb, allocatable("DISK_GB")) if vcpus and memory_mb else None


def costs_by_service(
    aggregates: Sequence[Mapping[str, Any]],
) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Where aggregates disagree about a host, the one with the fewest hosts is believed."""
    costs: dict[str, dict[str, float]] = {}
    complaints = []
    for aggregate in sorted(aggregates, key=lambda each: (-len(each["hosts"]), each["name"])):
        for cost in RUNNING_COSTS:
            if (text := aggregate["metadata"].get(METADATA_PREFIX + cost)) is None:
                continue
            try:
                value = float(text)
            except ValueError:
                value = math.nan
            if not 0 <= value < math.inf:
                where = f"{METADATA_PREFIX}{cost} of aggregate {aggregate['name']!r}"
                complaints.append(f"{where} is {text!r}, not a number from 0 up")
                continue
            for service in aggregate["hosts"]:
                costs.setdefault(service, {})[cost] = value
    return costs, complaints


def _configured_costs(name: str, patterns: Patterns) -> dict[str, float]:
    """The first pattern that matches wins."""
    return {
        cost: value
        for cost, values in patterns.items()
        for pattern, value in reversed(list(values.items()))
        if fnmatch.fnmatchcase(name, pattern)
    }
