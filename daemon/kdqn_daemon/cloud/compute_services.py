"""Nova's compute services, and whether anything is on their hosts. Every fault is a CloudError."""

from typing import Any, NamedTuple

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection, fields, placement, servers

MICROVERSION = servers.DOWN_CELL_MICROVERSION
# As a service's disabled_reason, these say that it is ours to enable.
SLEEPING, NOT_WAKING = "kdqn: asleep to save power", "kdqn: failed to wake"
DRAINED = "drained by kdqn for maintenance"  # only an operator returns it to service
IN_ROUND = "in a maintenance round of kdqn"  # the round does
# "finished" is a resize that awaits its confirmation.
UNSETTLED = (
    *("queued", "accepted", "preparing", "pre-migrating", "running", "migrating"),
    *("post-migrating", "finished", "confirming", "reverting"),
)
BUILD_SECONDS = 3600  # a server that has been building for longer is stuck
SKEW_SECONDS = 5


class Service(NamedTuple):
    id: str
    is_enabled: bool
    is_up: bool
    is_forced_down: bool
    reason: str
    heartbeat: str  # changes with each report
    zone: str = ""  # only a service names the default zone, which has no aggregate

    @property
    def is_ours(self) -> bool:
        return not (self.is_enabled or self.is_forced_down) and self.reason in (
            SLEEPING,
            NOT_WAKING,
        )

    @property
    def is_asleep(self) -> bool:
        return self.is_ours and self.reason == SLEEPING

    @property
    def is_drained(self) -> bool:
        return not (self.is_enabled or self.is_forced_down) and self.reason in (DRAINED, IN_ROUND)


class Services:
    def __init__(self, cloud: Connection) -> None:
        self._cloud = cloud

    def _get(self, path: str, **query: Any) -> Any:
        with connection.translating(f"read {path}"):
            return connection.get_json(self._cloud.compute, path, MICROVERSION, **query)

    def read(self, **only: str) -> dict[str, Service | None]:
        """Return them by host. That of a cell that is down is None."""
        return {
            each["host"]: None
            if each["status"] == "UNKNOWN"
            else Service(
                each["id"],
                each["status"] == "enabled",
                each["state"] == "up",
                each["forced_down"],
                each["disabled_reason"] or "",
                each["updated_at"] or "",
                each["zone"] or "",
            )
            for each in self._get("/os-services", binary="nova-compute", **only)["services"]
        }

    def disable(self, service: str, reason: str) -> None:
        try:
            self._put(service, status="disabled", disabled_reason=reason)
        except connection.CloudError:
            # Nova stores it, and then waits for a host that has just gone off to answer.
            found = [each for each in self.read().values() if each and each.id == service]
            if not found or found[0].is_enabled or found[0].reason != reason:
                raise

    def enable(self, service: str) -> None:
        self._put(service, status="enabled")

    def _put(self, service: str, **body: str) -> None:
        with connection.translating("change a compute service"):
            path = f"/os-services/{service}"
            response = self._cloud.compute.put(path, json=body, microversion=MICROVERSION)
            openstack.exceptions.raise_from_response(response)

    def is_building(self, before: float) -> bool:
        """A build that fails goes to another host that was chosen for it, disabled or not."""
        return any(
            -SKEW_SECONDS < before - fields.seconds(server["created"]) < BUILD_SECONDS
            for page in servers.pages(self._cloud, status="BUILD")
            for server in page
        )

    def occupant(self, host: str, provider: str) -> str | None:
        """Name something that is on a host, or on its way to it or from it."""
        if down := [name for name, service in self.read().items() if not service]:
            raise connection.CloudError(f"Cannot see the whole cloud: {min(down)}'s cell is down")
        for server in self._get("/servers", all_tenants=True, host=host, limit=1)["servers"]:
            return f"the server {server['id']}"
        for migration in self._get("/os-migrations", host=host)["migrations"]:
            if migration["status"] in UNSETTLED:
                return f"a migration of {migration['instance_uuid']}"
        # Last, since a boot claims its room before Nova lists it on the host.
        with connection.translating("read the allocations"):
            consumers = placement.consumers_in_tree(self._cloud, provider)
        return f"an allocation of {min(consumers)}" if consumers else None
