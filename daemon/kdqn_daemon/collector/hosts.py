"""The hosts: names from Nova, capacity from Placement, and the rest from their aggregates."""

import collections
import dataclasses
import fnmatch
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.cloud import connection, placement
from kdqn_daemon.cloud.compute_services import Service, Services
from kdqn_daemon.collector import restrictions
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host, Status
from nova_kdqn import names

MICROVERSION = "2.53"  # a hypervisor's id is its resource provider's
PAGE = 1000
RUNNING_COSTS = ("idle_watts", "peak_watts", "price_per_hour")
DOMAIN_KEY, DISK_KEY = "kdqn:migration_domain", "kdqn:shared_disk"
# By these, Nova's filters keep an aggregate for some projects, flavors or images.
ISOLATING_KEYS = ("filter_tenant_id", "instance_type", "trait:", "os_", "hw_", "img_")

Json = Mapping[str, Any]
Patterns = Mapping[str, Mapping[str, float]]  # for each running cost, host name pattern to value


class Measured(NamedTuple):
    """What no API shows, by host name: BMCs tell the first, and Nova's scheduler the second."""

    idle_watts: Mapping[str, float] = {}
    huge_pages_mb: Mapping[str, float] = {}


class Inventory(NamedTuple):
    hosts: list[Host]  # those that can hold a VM, by name
    aggregates: Sequence[Json]
    unreachable: set[str]  # the compute services of cells that are down
    complaints: list[str]  # about the aggregates' metadata


def patterns(conf: cfg.ConfigOpts) -> Patterns:
    return {cost: conf.hosts[cost] for cost in RUNNING_COSTS}


def read(
    cloud: Connection,
    providers: placement.Providers,
    costs: Patterns,
    measured: Measured = Measured(),  # noqa: B008 - it is immutable
    page: int = PAGE,
) -> Inventory:
    """Raises CloudError."""
    with connection.translating("read the hosts"):
        path = "/os-hypervisors/detail"
        listed = connection.listing(cloud.compute, path, MICROVERSION, "id", limit=page)
        hypervisors = {each["id"]: each for each in listed}
        services = Services(cloud).read()
        aggregates = connection.get_json(cloud.compute, "/os-aggregates", MICROVERSION)[
            "aggregates"
        ]
        trees = providers.trees(hypervisors)
    memberships = collections.defaultdict(list)
    # Where aggregates disagree about a host, the one with the fewest hosts is believed.
    for aggregate in sorted(aggregates, key=lambda each: (-len(each["hosts"]), each["name"])):
        for name in aggregate["hosts"]:
            memberships[name].append(aggregate)
    hosts, complaints, disks = [], list[str](), _shared_disks(hypervisors)
    for uuid, tree in trees.items():
        hypervisor = hypervisors[uuid]
        name, service = hypervisor["hypervisor_hostname"], hypervisor["service"]["host"]
        # Bare metal has nothing to share out.
        if all(resources.size(tree.capacity)[:2]) and (state := services.get(service)):
            host = Host(
                uuid,
                name,
                resources.size(tree.total).vcpus,
                tree.capacity,
                reserved=tree.reserved,
                zone=state.zone,
                max_unit=tree.max_unit,
                service=service,
                address=hypervisor["host_ip"] or "",
                status=_status(state),
                physical=tree.physical,
                huge_pages_mb=measured.huge_pages_mb.get(name, 0),
                shared_disk=disks.get(uuid, ""),
            )
            host = _with_costs(host, costs, memberships[service], measured, complaints)
            hosts.append(_with_labels(host, hypervisor, memberships[service]))
    common = set.intersection(*[set(h.cpu_features) for h in hosts if h.cpu_features] or [set()])
    hosts = [dataclasses.replace(h, cpu_features=sorted({*h.cpu_features} - common)) for h in hosts]
    unreachable = {name for name, state in services.items() if not state}
    hosts.sort(key=lambda host: host.name)
    return Inventory(hosts, aggregates, unreachable, list(dict.fromkeys(complaints)))


def _status(service: Service) -> Status:
    if service.is_asleep:
        return Status.ASLEEP
    if service.is_up:
        return Status.UP if service.is_enabled else Status.DISABLED
    return Status.DOWN if service.is_enabled else Status.DISABLED_AND_DOWN


def _with_labels(host: Host, hypervisor: Json, aggregates: Sequence[Json]) -> Host:
    metadata = {key: value for each in aggregates for key, value in each["metadata"].items()}
    cpu = hypervisor.get("cpu_info") or {}  # only libvirt fills it in
    isolation = {
        f"{key.rstrip('0123456789')}={value.strip()}"
        for each in aggregates
        for key, values in each["metadata"].items()
        for value in values.split(",")
        if key.startswith(ISOLATING_KEYS)
    }
    # A server passed the filters of its own host, and so passes those of any with the same keys.
    alike = hypervisor["hypervisor_type"], cpu.get("arch"), cpu.get("vendor"), sorted(isolation)
    limits = [each["metadata"].get("max_instances_per_host", "") for each in aggregates]
    strategy = metadata.get(names.STRATEGY_KEY)
    return dataclasses.replace(
        host,
        aggregates=sorted(each["name"] for each in aggregates),
        numa_nodes=cpu.get("topology", {}).get("cells", 0),
        shared_disk=_label(metadata.get(DISK_KEY, host.shared_disk)),
        strategy=strategy if strategy in names.STRATEGIES else "",
        opted_out=any(restrictions.says_no(each["metadata"]) for each in aggregates),
        domain=metadata.get(DOMAIN_KEY, "") + hashlib.sha256(repr(alike).encode()).hexdigest()[:8],
        hypervisor_version=hypervisor["hypervisor_version"],
        # With a domain, the operator has said which CPUs go together.
        cpu_features=[] if DOMAIN_KEY in metadata else cpu.get("features") or [],
        max_servers=min((int(each) for each in limits if each.strip().isdecimal()), default=0),
    )


def _label(text: str) -> str:
    return "" if text.strip().lower() in restrictions.NO else text.strip()


def _shared_disks(hypervisors: Mapping[str, Json]) -> dict[str, str]:
    """Nova does not say who shares a disk, but such hosts report one size and one free space."""
    by_size = collections.defaultdict(list)
    for each in hypervisors.values():
        if each.get("local_gb") and each.get("disk_available_least") is not None:
            by_size[each["local_gb"]].append(each)
    found: dict[str, str] = {}
    for size, alike in by_size.items():
        free, used = ([e[key] for e in alike] for key in ("disk_available_least", "local_gb_used"))
        is_in_step = 4 * (max(free) - min(free) + 1) < max(used) - min(used)
        # Or else each disk is as full as if it held the servers of all.
        holds_all = size - max(free) > max(sum(used), size / 4 + max(used))
        if len(alike) > 1 and (is_in_step or holds_all):
            found |= {each["id"]: f"shared-{size}" for each in alike}
    return found


def _with_costs(
    host: Host, costs: Patterns, aggregates: Sequence[Json], measured: Measured, faults: list[str]
) -> Host:
    known: dict[str, Any] = {
        cost: value
        for cost, values in costs.items()
        for pattern, value in reversed(list(values.items()))  # the first that matches wins
        if fnmatch.fnmatchcase(host.name, pattern)
    }
    for aggregate, cost in ((each, cost) for each in aggregates for cost in RUNNING_COSTS):
        if (text := aggregate["metadata"].get(f"kdqn:{cost}")) is None:
            continue
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if 0 <= value < math.inf:
            known[cost] = value
        else:
            where = f"kdqn:{cost} of aggregate {aggregate['name']!r}"
            faults.append(f"{where} is {text!r}, not a number from 0 up")
    if known.get("peak_watts", math.inf) < known.get("idle_watts", 0):
        faults.append(f"host {host.name} has peak_watts below idle_watts")
        del known["peak_watts"], known["idle_watts"]
    if idle := measured.idle_watts.get(host.name):
        peak = known.get("peak_watts")
        known |= {"idle_watts": idle, "peak_watts": peak and max(peak, idle)}
    return dataclasses.replace(host, **known)
