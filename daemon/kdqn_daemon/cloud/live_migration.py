"""Starting, following and aborting one migration. Every fault is a CloudError."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection, ports
from kdqn_daemon.cloud.compute_services import SLEEPING
from kdqn_daemon.fleet.resources import MEMORY_MB, PCPU, VCPU

MICROVERSION = "2.69"  # from 2.68 on, a named host always goes through the scheduler
DETAILS_MICROVERSION = "2.84"  # a failed step of an action says why
PLACEMENT_MICROVERSION = "1.31"  # in_tree

Json = Mapping[str, Any]


class Node(NamedTuple):
    service: str  # the name that a request gives
    is_enabled: bool
    is_up: bool
    is_asleep: bool


class Failure(NamedTuple):
    """What Nova's record of a live migration says. A failure inside libvirt leaves no step."""

    request_id: str = ""
    service: str = ""  # of the host on which a step failed
    cause: str = ""


class Refused(connection.CloudError):
    """Nova has answered no, so nothing was started."""


def _get(service: Any, path: str, microversion: str = MICROVERSION, **query: Any) -> Any:
    with connection.translating(f"read {path}"):
        try:
            return connection.get_json(service, path, microversion, **query)
        except openstack.exceptions.NotFoundException:
            return {}


class LiveMigrations:
    def __init__(self, cloud: Connection) -> None:
        self._cloud = cloud

    def server(self, uuid: str) -> Json | None:
        """Return None if it is deleted."""
        found = _get(self._cloud.compute, f"/servers/{uuid}").get("server")
        if found and found["status"] == "UNKNOWN":
            raise connection.CloudError(f"Cannot read the server {uuid}: its cell or host is down")
        return found

    def direct_port(self, uuid: str) -> str | None:
        return ports.direct(self._cloud, [uuid]).get(uuid)

    def node(self, uuid: str) -> Node | None:
        if not (found := _get(self._cloud.compute, f"/os-hypervisors/{uuid}").get("hypervisor")):
            return None
        service, is_enabled = found["service"], found["status"] == "enabled"
        is_asleep = not is_enabled and service["disabled_reason"] == SLEEPING
        return Node(service["host"], is_enabled, found["state"] == "up", is_asleep)

    def has_room(self, uuid: str, host: str) -> bool:
        """Say whether Placement has the CPUs and memory there. Other classes may be shared."""
        placement = self._cloud.placement
        held = _get(placement, f"/allocations/{uuid}", PLACEMENT_MICROVERSION)
        asked = ",".join(
            f"{name}:{amount}"
            for each in held.get("allocations", {}).values()
            for name, amount in each["resources"].items()
            if name in (VCPU, PCPU, MEMORY_MB)
        )
        query = {"resources": asked, "in_tree": host, "limit": 1}
        found = asked and _get(placement, "/allocation_candidates", PLACEMENT_MICROVERSION, **query)
        return bool(found and found["allocation_requests"])

    def migrations(self, uuid: str) -> list[Json]:
        """Return the server's latest migrations, oldest first."""
        found = _get(self._cloud.compute, "/os-migrations", instance_uuid=uuid)["migrations"]
        ours = (each for each in found if each["migration_type"] in ("live-migration", "migration"))
        return sorted(ours, key=lambda each: each["id"])

    def start(self, uuid: str, service: str, is_stopped: bool = False) -> None:
        """Ask just once. After any error but Refused, Nova may have heard."""
        live = {"os-migrateLive": {"host": service, "block_migration": "auto"}}
        self._act(uuid, {"migrate": {"host": service}} if is_stopped else live)

    def confirm(self, uuid: str) -> None:
        """Nova refuses this if a user has already done so."""
        with contextlib.suppress(Refused):
            self._act(uuid, {"confirmResize": None})

    def reset_to_active(self, uuid: str) -> None:
        self._act(uuid, {"os-resetState": {"state": "active"}})

    def _act(self, uuid: str, body: Json) -> None:
        with connection.translating(f"ask Nova for {min(body)} of {uuid}"):
            response = self._cloud.compute.post(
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

    def progress(self, uuid: str, migration: int) -> Json:
        """Return how much a migration has copied. That is empty unless it is running."""
        found = _get(self._cloud.compute, f"/servers/{uuid}/migrations/{migration}")
        return found.get("migration", {})

    def abort(self, uuid: str, migration: int) -> None:
        """Nova ignores this if it is too early or too late."""
        with connection.translating(f"abort the move of {uuid}"):
            path = f"/servers/{uuid}/migrations/{migration}"
            self._cloud.compute.delete(path, microversion=MICROVERSION)

    def is_running(self, uuid: str) -> bool:
        """Ask the hypervisor, since Nova's own power state may be ten minutes old."""
        with connection.translating(f"read the diagnostics of {uuid}"):
            path = f"/servers/{uuid}/diagnostics"
            response = self._cloud.compute.get(path, microversion=MICROVERSION)
        return bool(response.ok and response.json()["state"] == "running")

    def failure(self, uuid: str) -> Failure:
        """Describe the server's last migration."""
        compute, path = self._cloud.compute, f"/servers/{uuid}/os-instance-actions"
        with connection.translating("find Nova's version"):
            version = connection.newest_microversion(compute, (MICROVERSION, DETAILS_MICROVERSION))
        for action in _get(compute, path).get("instanceActions", []):
            if action["action"] in ("live-migration", "migrate"):
                found = _get(compute, f"{path}/{action['request_id']}", version)
                steps = found.get("instanceAction", {}).get("events", [])
                # Steps call each other, so the error began in the last, which Nova lists first.
                step: Json = next((each for each in steps if each["result"] == "Error"), {})
                is_on_compute = step.get("event", "").startswith("compute_")
                service = step["host"] if is_on_compute else ""
                return Failure(action["request_id"], service, step.get("details") or "")
        return Failure()
