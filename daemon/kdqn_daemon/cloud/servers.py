"""Outcomes from Nova's server API. Only GET requests."""

import functools
import itertools
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection, fields
from kdqn_daemon.fleet.outcomes import Event, ServerRecord
from kdqn_daemon.fleet.server import Request, Server

Listed = Mapping[str, Any]

MICROVERSION = "2.62"  # flavors are embedded, and a server's actions name their hosts
DOWN_CELL_MICROVERSION = "2.69"  # what is in a cell that is down is UNKNOWN, and no error
PAGE = 500
NODE = "OS-EXT-SRV-ATTR:hypervisor_hostname"
ZONE = "OS-EXT-AZ:availability_zone"
# While a server is in one of these, its host is not settled.
UNDER_WAY = {"BUILD", "MIGRATING", "REBUILD", "RESIZE", "REVERT_RESIZE"}
BUILD_STEP = "compute__do_build_and_run_instance"
REFUSAL_STEP = "conductor_schedule_and_build_instances"  # recorded only when it fails


def pages(
    cloud: Connection,
    changed_since: float | None = None,
    size: int = PAGE,
    microversion: str = MICROVERSION,
    **filters: str,
) -> Iterator[list[Listed]]:
    """Yield every project's servers; with changed_since, the deleted ones too."""
    query: dict[str, Any] = {"all_tenants": True, "limit": size, **filters}
    if changed_since is not None:
        query["changes-since"] = fields.timestamp(changed_since)
    while True:
        with connection.translating("list Nova's servers"):
            answer = connection.get_json(cloud.compute, "/servers/detail", microversion, **query)
        yield (page := answer["servers"])
        # Nova links only a full page, by its own limit, and may drop a few duplicates from one.
        if not page or not (answer.get("servers_links") or 2 * len(page) >= size):
            return
        query["marker"] = page[-1]["id"]


def _get(cloud: Connection, path: str, microversion: str = MICROVERSION) -> Any:
    with connection.translating(f"read {path} from Nova"):
        try:
            return connection.get_json(cloud.compute, path, microversion)
        except openstack.exceptions.NotFoundException:
            return None


def find(cloud: Connection, uuid: str) -> Listed | None:
    return (_get(cloud, f"/servers/{uuid}", DOWN_CELL_MICROVERSION) or {}).get("server")


def named(cloud: Connection, name: str) -> list[Listed]:
    """Nova takes a pattern, in its database's dialect. A dot is safe in all of them."""
    pattern = re.sub(r"[^A-Za-z0-9_-]+", ".+", name)
    found = itertools.chain.from_iterable(pages(cloud, name=f"^{pattern}$"))
    return [server for server in found if server.get("name") == name]


def count_in_request(cloud: Connection, server: Listed) -> int:
    """Return how many servers were asked for together with this one, itself included."""
    reservation = server.get("OS-EXT-SRV-ATTR:reservation_id")
    return sum(map(len, pages(cloud, reservation_id=reservation))) if reservation else 1


def groups(cloud: Connection) -> list[dict[str, Any]]:
    """Nova gives no links to their pages."""
    found: list[dict[str, Any]] = []
    ask = functools.partial(connection.get_json, cloud.compute, "/os-server-groups", "2.64")
    while page := ask(all_projects=True, offset=len(found))["server_groups"]:
        found += page
    return found


def actions(cloud: Connection, uuid: str) -> list[dict[str, Any]]:
    """Return them newest first. Nova keeps them until it archives the server."""
    return (_get(cloud, f"/servers/{uuid}/os-instance-actions") or {}).get("instanceActions", [])


def steps(cloud: Connection, uuid: str, request_id: str) -> list[dict[str, Any]]:
    found = _get(cloud, f"/servers/{uuid}/os-instance-actions/{request_id}") or {}
    # Nova lists the newest first, and its times may be whole seconds, so that order settles ties.
    events = found.get("instanceAction", {}).get("events", [])
    return sorted(events, key=lambda step: step["start_time"], reverse=True)[::-1]


def _boot_steps(cloud: Connection, uuid: str) -> list[dict[str, Any]]:
    boots = (each["request_id"] for each in actions(cloud, uuid) if each["action"] == "create")
    return next((steps(cloud, uuid, request_id) for request_id in boots), [])


def failed_hosts(cloud: Connection, uuid: str) -> list[str]:
    """Return the hosts that tried to build a server before the last one did."""
    found = _boot_steps(cloud, uuid)
    return [s["host"] for s in found if s["event"] == BUILD_STEP and s.get("host")][:-1]


def has_run(server: Listed) -> bool:
    return bool(server.get("OS-SRV-USG:launched_at"))


def _has_no_host_fault(server: Listed) -> bool:
    return server.get("fault", {}).get("message", "").startswith("No valid host")


def found_no_host(cloud: Connection, server: Listed) -> bool:
    """Say whether a boot ended in NoValidHost. A deletion removes the fault, but no action."""
    if has_run(server) or server.get(NODE):
        return False
    if server["status"] != "DELETED":
        return _has_no_host_fault(server)
    return any(step["event"] == REFUSAL_STEP for step in _boot_steps(cloud, server["id"]))


def node(server: Listed) -> str | None:
    if NODE not in server:
        raise connection.CloudError("Nova hides the hosts of servers; use an admin's account")
    return server[NODE]


def ended(server: Listed) -> float | None:
    """Return when a server was deleted, or left its host to be shelved."""
    if server["status"] == "DELETED":
        return fields.seconds(server.get("OS-SRV-USG:terminated_at") or server["updated"])
    return None if node(server) else fields.seconds(server["updated"])


def outcomes(page: Sequence[Listed]) -> list[ServerRecord | Event]:
    now = time.time()
    return [outcome for server in page if (outcome := _outcome(server, now))]


def _outcome(server: Listed, now: float) -> ServerRecord | Event | None:
    status = server["status"]
    if status in UNDER_WAY or "vcpus" not in server.get("flavor", {}):
        return None
    host, claim = node(server), fields.flavor_claim(server["flavor"], not server["image"])
    if status == "ERROR" and not has_run(server):
        if not _has_no_host_fault(server):
            return None
        # A server with no host shows the zone that was asked for.
        request = Request(Server(server["id"], claim, server["tenant_id"], server.get(ZONE) or ""))
        return Event(server["id"], "rejected", fields.seconds(server["updated"]), request=request)
    return ServerRecord(
        server["id"],
        now,
        server["tenant_id"],
        claim,
        node=host,
        started=fields.seconds(server["created"]),
        ended=ended(server),
        deleted=status == "DELETED",
        launched=has_run(server),
    )
