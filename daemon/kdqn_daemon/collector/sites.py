"""A site's free capacity and load, read from its cloud."""

import dataclasses
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import openstack
from openstack.connection import Connection

from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.sites import Amounts, ReplicaLimit, Site
from kdqn_daemon.capacity import room
from kdqn_daemon.cloud.clouds import Clouds
from kdqn_daemon.cloud.connection import CloudError, get_json, translating
from kdqn_daemon.collector.reader import Collector
from kdqn_daemon.fleet import evacuation
from kdqn_daemon.fleet.server import Server

THREADS = 16
FLAVOR_PARAMETER = "flavor"
# Our name for a resource: Placement's class, and how many of its units make one of ours.
CLASSES = {"vcpus": ("VCPU", 1), "memory_gb": ("MEMORY_MB", 1024), "disk_gb": ("DISK_GB", 1)}
QUOTAS = {
    "vcpus": ("maxTotalCores", "totalCoresUsed", 1),
    "memory_gb": ("maxTotalRAMSize", "totalRAMUsed", 1024),
    "instances": ("maxTotalInstances", "totalInstancesUsed", 1),
}


def read_all(clouds: Clouds, sites: Sequence[Site], app: App) -> tuple[list[Site], dict[str, str]]:
    """Return the sites that can be used, and by name why each of the others cannot."""

    def attempt(site: Site) -> Site | str:
        try:
            return read(clouds.get(site.cloud, site.region), site, app) if site.cloud else site
        except CloudError as error:
            return str(error)

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(attempt, sites))
    skipped = {
        site.name: why for site, why in zip(sites, results, strict=True) if isinstance(why, str)
    }
    return [site for site in results if isinstance(site, Site)], skipped


def read(cloud: Connection, site: Site, app: App | None = None) -> Site:
    """An admin sees the zone's hosts. Anyone else sees a quota, within the file's capacity.

    Given an application, an admin also counts how many of its replicas those hosts can take.
    """
    with translating(f"read the site {site.name}"):
        limits = get_json(cloud.compute, "/limits", "2.57")["limits"]["absolute"]
        quotas = {
            name: (limits[most] / unit, limits[used] / unit)
            for name, (most, used, unit) in QUOTAS.items()
            if limits[most] >= 0
        }
        left = {name: most - used for name, (most, used) in quotas.items()}
        site = dataclasses.replace(site, project=cloud.current_project_id or "", quota=left)
        _require_zone(cloud, site)
        try:
            site = _with_hosts(site, _hosts(cloud, site.zone))
        except openstack.exceptions.ForbiddenException:
            pass
        else:
            return dataclasses.replace(site, free_on_hosts=_room(cloud, site, app) if app else None)
    if site.capacity:
        return site
    quotas.pop("instances", None)
    load = max((min(used / most, 1) for most, used in quotas.values() if most), default=0)
    return dataclasses.replace(
        site, load=load, capacity={name: most for name, (most, _) in quotas.items()}
    )


def active_servers(cloud: Connection) -> set[str]:
    with translating("list the servers"):
        return {server.id for server in cloud.compute.servers(details=False, status="ACTIVE")}


def _require_zone(cloud: Connection, site: Site) -> None:
    zones = get_json(cloud.compute, "/os-availability-zone", "2.1")["availabilityZoneInfo"]
    working = sorted(zone["zoneName"] for zone in zones if zone["zoneState"]["available"])
    if site.zone and site.zone not in working:
        raise CloudError(f"The zone {site.zone!r} is absent or disabled; the cloud has {working}")


def _hosts(cloud: Connection, zone: str) -> list[dict[str, Any]]:
    """Placement's resources of each working host in the zone, or in the region."""
    services = get_json(cloud.compute, "/os-services", "2.53", binary="nova-compute")["services"]
    working = {
        service["host"]
        for service in services
        if (service["state"], service["status"]) == ("up", "enabled")
        and zone in ("", service["zone"])
    }
    providers = {
        node.id
        for node in cloud.compute.hypervisors(details=True)
        if node.service_details["host"] in working
    }
    # One call gives the capacity and use of every host that has any memory left.
    candidates = get_json(
        cloud.placement, "/allocation_candidates", "1.29", resources="MEMORY_MB:1"
    )
    return [
        summary["resources"]
        for uuid, summary in candidates["provider_summaries"].items()
        if uuid in providers
    ]


def _with_hosts(site: Site, hosts: list[dict[str, Any]]) -> Site:
    def amounts(host: dict[str, Any], field: str) -> Amounts:
        return {
            name: host[kind][field] / unit for name, (kind, unit) in CLASSES.items() if kind in host
        }

    totals = [amounts(host, "capacity") for host in hosts]
    free = [
        {name: total[name] - used for name, used in amounts(host, "used").items()}
        for host, total in zip(hosts, totals, strict=True)
    ]
    capacity = {name: sum(each.get(name, 0) for each in totals) for name in CLASSES}
    loads = [
        1 - sum(each.get(name, 0) for each in free) / total
        for name, total in capacity.items()
        if total
    ]
    return dataclasses.replace(
        site,
        capacity=site.capacity | capacity,
        load=min(max(loads, default=1), 1),
    )


def _room(cloud: Connection, site: Site, app: App) -> ReplicaLimit:
    """Count as kdqn capacity does: by the template's flavor, or else by the replica's size."""
    found = Collector(cloud, is_quick=True).read(time.time())
    sizes = {kind: app.replica.get(name, 0) * unit for name, (kind, unit) in CLASSES.items()}
    server = Server("", sizes)
    if wanted := (app.parameters | site.parameters).get(FLAVOR_PARAMETER):
        name = getattr(cloud.compute.find_flavor(wanted), "name", None)
        server = next((each.server for each in found.flavors if each.name == name), server)
    evacuation.allow_for_down_hosts(fleet := found.fleet())
    among = fleet.having("zone", site.zone) if site.zone else np.ones(len(fleet.hosts), bool)
    fits, limit, _ = room.measure(fleet, server, among)
    if limit in server.resources:
        ours = {kind: name for name, (kind, _) in CLASSES.items()}
        return ReplicaLimit(fits, f"free {ours.get(limit, limit)}")
    return ReplicaLimit(
        fits, "no working host" if limit in ("disabled", "no host") else f"the flavor's {limit}"
    )
