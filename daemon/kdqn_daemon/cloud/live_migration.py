"""Starting, following and aborting one live migration. Every fault is a CloudError."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection
from kdqn_daemon.cloud.compute_services import Services
from kdqn_daemon.fleet.resources import MEMORY_MB, PCPU, VCPU

MICROVERSION = "2.69"  # from 2.68 on, a named host always goes through the scheduler
DETAILS_MICROVERSION = "2.84"  # a failed step of an action says why
PLACEMENT_MICROVERSION = "1.31"  # in_tree
FINISHED = ("completed", "error", "failed", "cancelled")

Json = Mapping[str, Any]


class Node(NamedTuple):
    service: str  # the name that a request gives
    is_enabled: bool
    is_up: bool


class Refused(connection.CloudError):
    """Nova has answered no, so nothing was started."""


def _get(service: Any, path: str, microversion: str = MICROVERSION, **query: Any) -> Any:
    with connection.translating(f"read {path}"):
        try:
            return connection.get_json(service, path, microversion, **query)
        except openstack.exceptions.NotFoundException:
            return None


def server(cloud: Connection, uuid: str) -> Json | None:
    """Return None if it is deleted."""
    found = (_get(cloud.compute, f"/servers/{uuid}") or {}).get("server")
    if found and found["status"] == "UNKNOWN":
        raise connection.CloudError(f"Cannot read the server {uuid}: its cell or host is down")
    return found


def node(cloud: Connection, uuid: str) -> Node | None:
    if not (found := (_get(cloud.compute, f"/os-hypervisors/{uuid}") or {}).get("hypervisor")):
        return None
    return Node(found["service"]["host"], found["status"] == "enabled", found["state"] == "up")


def has_room(cloud: Connection, uuid: str, host: str) -> bool:
    """Say whether Placement has the CPUs and memory there. Other classes may be shared."""
    held = _get(cloud.placement, f"/allocations/{uuid}", PLACEMENT_MICROVERSION) or {}
    asked = ",".join(
        f"{name}:{amount}"
        for each in held.get("allocations", {}).values()
        for name, amount in each["resources"].items()
        if name in (VCPU, PCPU, MEMORY_MB)
    )
    query = {"resources": asked, "in_tree": host, "limit": 1}
    found = asked and _get(
        cloud.placement, "/allocation_candidates", PLACEMENT_MICROVERSION, **query
    )
    return bool(found and found["allocation_requests"])


def migrations(cloud: Connection, uuid: str) -> list[Json]:
    """Return the server's latest live migrations, oldest first."""
    query = {"instance_uuid": uuid, "migration_type": "live-migration"}
    found = _get(cloud.compute, "/os-migrations", **query)["migrations"]
    return sorted(found, key=lambda each: each["id"])


def start(cloud: Connection, uuid: str, service: str) -> None:
    """Ask just once. After any error but Refused, Nova may have heard."""
    body = {"os-migrateLive": {"host": service, "block_migration": "auto"}}
    with connection.translating(f"ask Nova to move {uuid}"):
        response = cloud.compute.post(
            f"/servers/{uuid}/action",
            json=body,
            microversion=MICROVERSION,
            connect_retries=0,
            status_code_retries=0,
        )
        try:
            openstack.exceptions.raise_from_response(response)
        except openstack.exceptions.HttpException as error:
            if response.status_code < 500:
                raise Refused(str(error.details)) from error
            raise


def disk_gib(cloud: Connection, uuid: str, migration: int) -> float:
    """Return how much disk a running migration copies."""
    found = _get(cloud.compute, f"/servers/{uuid}/migrations/{migration}") or {}
    return (found.get("migration", {}).get("disk_total_bytes") or 0) / 2**30


def abort(cloud: Connection, uuid: str, migration: int) -> bool:
    """Return false if it is too early or too late for that."""
    with connection.translating(f"abort the move of {uuid}"):
        path = f"/servers/{uuid}/migrations/{migration}"
        return bool(cloud.compute.delete(path, microversion=MICROVERSION).ok)


def cause(cloud: Connection, uuid: str) -> str:
    """Return Nova's words on why the server's last live migration failed, if it has any."""
    path = f"/servers/{uuid}/os-instance-actions"
    with connection.translating("find Nova's version"):
        version = connection.newest_microversion(
            cloud.compute, (MICROVERSION, DETAILS_MICROVERSION)
        )
    for action in (_get(cloud.compute, path) or {}).get("instanceActions", []):
        if action["action"] == "live-migration":
            found = _get(cloud.compute, f"{path}/{action['request_id']}", version) or {}
            steps = found.get("instanceAction", {}).get("events", [])
            return next((str(step["details"]) for step in steps if step.get("details")), "")
    return ""


def disable(cloud: Connection, host: str, reason: str) -> None:
    """Disable a hypervisor's compute service."""
    service = _get(cloud.compute, f"/os-hypervisors/{host}")["hypervisor"]["service"]
    Services(cloud).disable(service["id"], reason)
