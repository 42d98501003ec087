"""The hosts: names from Nova, capacity from Placement, watts and prices from aggregates."""

import collections
import dataclasses
import fnmatch
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from openstack.connection import Connection

from kdqn_daemon.cloud import connection, placement
from kdqn_daemon.cloud.compute_services import SLEEPING
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.nodes import Host
from kdqn_daemon.fleet.resources import Resources

MICROVERSION = "2.53"  # a hypervisor's id is its resource provider's
PAGE = 500
RUNNING_COSTS = ("idle_watts", "peak_watts", "price_per_hour")
METADATA_PREFIX = "kdqn:"

Patterns = Mapping[str, Mapping[str, float]]  # for each running cost, host name pattern to value


class Inventory(NamedTuple):
    hosts: list[Host]  # those that can hold a VM, by name
    usage: Mapping[str, Resources]  # by host UUID, of the classes outside resources.BASIC
    complaints: list[str]  # about the aggregates' metadata


class Reader:
    """Keep one for repeated reads, since it asks Placement only about what has changed."""

    def __init__(self, cloud: Connection, patterns: Patterns, page: int = PAGE) -> None:
        self._cloud, self._patterns, self._page = cloud, patterns, page
        self.providers = placement.Providers(cloud)

    def read(self) -> Inventory:
        """Raises CloudError."""
        with connection.translating("read the hosts"):
            hosts, complaints = self._hosts()
            usage = self.providers.usage({host.facts.uuid for host in hosts})
        return Inventory(sorted(hosts, key=lambda host: host.facts.name), usage, complaints)

    def _hosts(self) -> tuple[list[Host], list[str]]:
        hypervisors = {hypervisor["id"]: hypervisor for hypervisor in self._hypervisors()}
        # Only a service names the default zone, which has no aggregate.
        services = self._get("/os-services", binary="nova-compute")["services"]
        zones = {service["host"]: service["zone"] for service in services}
        sleeping = {
            each["host"]
            for each in services
            if each.get("disabled_reason") == SLEEPING and not each["forced_down"]
        }
        aggregates = self._get("/os-aggregates")["aggregates"]
        costs, complaints = costs_by_service(aggregates)
        memberships = _names_by_service(aggregates)
        hosts = []
        for uuid, tree in self.providers.trees(hypervisors).items():
            size = resources.size(tree.capacity)
            if not (size.vcpus and size.memory_mb):  # bare metal has none to share out
                continue
            hypervisor = hypervisors[uuid]
            name, service = hypervisor["hypervisor_hostname"], hypervisor["service"]["host"]
            known = _configured_costs(name, self._patterns) | costs.get(service, {})
            if known.get("peak_watts", math.inf) < known.get("idle_watts", 0):
                complaints.append(f"host {name} has peak_watts below idle_watts")
                del known["peak_watts"], known["idle_watts"]
            facts = HostFacts(
                uuid,
                name,
                cores=resources.size(tree.total).vcpus,
                capacity=tree.capacity,
                idle_watts=known.get("idle_watts"),
                peak_watts=known.get("peak_watts"),
                price_per_hour=known.get("price_per_hour"),
                reserved=tree.reserved,
                zone=zones.get(service) or "",
                aggregates=sorted(memberships.get(service, [])),
                max_unit=tree.max_unit,
            )
            usable = (hypervisor["status"], hypervisor["state"]) == ("enabled", "up")
            address = hypervisor["host_ip"] or ""
            asleep, cells = service in sleeping, _numa_cells(hypervisor)
            hosts.append(Host(facts, service, address, usable or asleep, cells, asleep))
        return hosts, complaints

    def _hypervisors(self) -> Iterator[dict[str, Any]]:
        """Nova drops unmapped nodes from a page, and then gives no link to the next one."""
        query: dict[str, Any] = {"limit": self._page}
        while page := self._get("/os-hypervisors/detail", **query)["hypervisors"]:
            yield from page
            query["marker"] = page[-1]["id"]

    def _get(self, path: str, **query: Any) -> Any:
        return connection.get_json(self._cloud.compute, path, MICROVERSION, **query)


def with_idle_watts(hosts: Sequence[Host], measured: Mapping[str, float]) -> list[Host]:
    """Put what BMCs have measured, by host name, in place of the stated idle watts."""

    def amended(host: Host) -> Host:
        idle, peak = measured[host.facts.name], host.facts.peak_watts
        facts = dataclasses.replace(
            host.facts, idle_watts=idle, peak_watts=peak and max(peak, idle)
        )
        return dataclasses.replace(host, facts=facts)

    return [amended(host) if host.facts.name in measured else host for host in hosts]


def _numa_cells(hypervisor: Mapping[str, Any]) -> int:
    """Only libvirt says how many a host has."""
    return (hypervisor.get("cpu_info") or {}).get("topology", {}).get("cells", 0)


def _names_by_service(aggregates: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    names = collections.defaultdict(list)
    for aggregate in aggregates:
        for service in aggregate["hosts"]:
            names[service].append(aggregate["name"])
    return names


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
