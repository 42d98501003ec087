"""Reading and resizing an OS::Heat::AutoScalingGroup or OS::Heat::ResourceGroup."""

import datetime
import math
from typing import Any

from openstack.connection import Connection

from kdqn_daemon.cloud import heat
from kdqn_daemon.scaling.groups import Target
from kdqn_daemon.scaling.resizing import View

GROUP_TYPES = ("OS::Heat::AutoScalingGroup", "OS::Heat::ResourceGroup")
NESTING = 3  # how deep in a member's own template its server may lie
OWNER_ADVICE = (
    "Set `cloud` to an entry of clouds.yaml with the owner's credentials, "
    "or scale by `signals` in place of `parameter`"
)

Resource = dict[str, Any]


class HeatGroup:
    """Every method raises CloudError. minute is the length of one in seconds."""

    def __init__(self, cloud: Connection, target: Target, minute: float = 60) -> None:
        self._cloud, self._target, self._minute = cloud, target, minute
        self._stack: heat.Stack = {}

    def view(self) -> View:
        self._stack = stack = heat.get_stack(self._cloud, self._target.stack)
        nested_id = self._group_resource()["physical_resource_id"]
        # A signal changes only the nested stack, and the parent stays COMPLETE throughout.
        nested = heat.get_stack(self._cloud, nested_id) if nested_id else stack
        members, servers = self._members(nested) if nested_id else ([], {})
        metadata = {} if self._target.parameter else self._metadata()
        busy = [heat.describe(each) for each in (stack, nested) if heat.is_busy(each)]
        busy += ["Heat is scaling the group"] if metadata.get("scaling_in_progress") else []
        unwell = [each for each in (stack, nested) if each["stack_status"] not in heat.WORKING]
        return View(
            size=len(members),
            servers=servers,
            busy=busy[0] if busy else "",
            failure=heat.describe(unwell[0]) if unwell and not busy else "",
            blocked=not busy and stack["stack_status"] not in {*heat.WORKING, "ROLLBACK_COMPLETE"},
            revision=" ".join(
                f"{each['stack_status']}@{each['updated_time']}" for each in (stack, nested)
            ),
            changed_at=self._minutes(nested["updated_time"]) if nested["updated_time"] else 0,
            cooldown_end=max(map(self._minutes, metadata.get("cooldown_end", {})), default=0),
        )

    def check_owner(self) -> None:
        """Follows view(). A signal runs as the stack's owner, whoever sends it."""
        if self._target.parameter:
            heat.require_owner(self._cloud, self._stack, OWNER_ADVICE)

    def reachable(self, size: int, wanted: int) -> int:
        """The size that resize() would give. Follows view().

        A policy has a fixed adjustment, and Heat cuts it short at the group's own bounds.
        """
        template = self._get("the template", *heat.address(self._stack), "template")
        resources = template.get("resources", {})
        if not self._target.parameter:
            policy = resources.get(self._policy(size, wanted), {})
            wanted = self._adjusted(size, wanted, policy.get("properties", {}))
        group = resources.get(self._target.resource, {}).get("properties", {})
        least, most = (self._bound(group.get(name)) for name in ("min_size", "max_size"))
        return max(wanted if most is None else min(wanted, most), least or 0)

    def _bound(self, value: Any) -> int | None:
        if value == {"get_param": self._target.parameter}:  # it moves with the size
            return None
        try:
            return int(self._resolved(value))
        except (TypeError, ValueError):
            return None

    def _adjusted(self, size: int, wanted: int, properties: dict[str, Any]) -> int:
        name, sign = self._policy(size, wanted), 1 if wanted > size else -1
        kind = self._resolved(properties.get("adjustment_type"))
        try:
            amount = int(self._resolved(properties.get("scaling_adjustment")))
            least = int(self._resolved(properties.get("min_adjustment_step")) or 1)
        except (TypeError, ValueError):  # computed in a way that only Heat can follow
            return size + sign
        if kind == "exact_capacity":
            return amount
        if kind == "percent_change_in_capacity":
            amount = int(math.copysign(max(abs(size * amount) // 100, least), amount))
        if amount * sign <= 0:
            raise heat.Refused(f"The policy {name!r} scales the wrong way, by {amount}")
        return size + amount

    def resize(self, size: int, wanted: int) -> None:
        """Follows view(). That it returns says nothing about the outcome."""
        stack, doing = heat.address(self._stack), f"resize the stack {self._target.stack!r}"
        if self._target.parameter:
            body = {"parameters": {self._target.parameter: wanted}}
            heat.update(self._cloud, doing, "PATCH", self._stack, body)
        else:
            policy = self._policy(size, wanted)
            heat.call(self._cloud, doing, "POST", *stack, "resources", policy, "signal")

    def _policy(self, size: int, wanted: int) -> str:
        return self._target.signal_out if wanted > size else self._target.signal_in

    def _group_resource(self) -> Resource:
        """Check every name in the target, so that a wrong one shows before it is needed."""
        target = self._target
        listed = self._get("the resources", *heat.address(self._stack), "resources")["resources"]
        resources = {resource["resource_name"]: resource for resource in listed}
        wanted = [(target.resource, "group", GROUP_TYPES)] + [
            (name, "scaling policy", ("OS::Heat::ScalingPolicy",))
            for name in filter(None, [target.signal_out, target.signal_in])
        ]
        for name, kind, types in wanted:
            fitting = [key for key, each in resources.items() if each["resource_type"] in types]
            if name not in fitting:
                has = f"it has {sorted(fitting)}"
                raise heat.Refused(f"The stack {target.stack!r} has no {kind} {name!r}; {has}")
        if target.parameter and target.parameter not in self._stack["parameters"]:
            raise heat.Refused(f"The stack {target.stack!r} has no parameter {target.parameter!r}")
        return resources[target.resource]

    def _members(self, nested: heat.Stack) -> tuple[list[Resource], dict[str, float]]:
        path = (*heat.address(nested), "resources")
        inside: dict[str, list[Resource]] = {}
        for resource in self._get("the members", *path, nested_depth=NESTING)["resources"]:
            link = next(link["href"] for link in resource["links"] if link["rel"] == "stack")
            inside.setdefault(link.rpartition("/")[2], []).append(resource)
        members = [
            member
            for member in inside.get(nested["id"], [])
            if not member["resource_status"].endswith("_FAILED")
            and member["resource_status"] != "DELETE_COMPLETE"
        ]
        servers = {
            _server_in(member, inside) or member["physical_resource_id"]: self._minutes(
                member["creation_time"]
            )
            for member in members
            if member["resource_status"] in {*heat.WORKING, "UPDATE_IN_PROGRESS"}
        }
        return members, servers

    def _metadata(self) -> dict[str, Any]:
        path = (*heat.address(self._stack), "resources", self._target.resource, "metadata")
        return self._get("the cooldown", *path)["metadata"] or {}

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(value.get("get_param"), str):
            return self._stack["parameters"].get(value["get_param"])
        return value

    def _get(self, what: str, *path: str, **query: Any) -> Any:
        doing = f"read {what} of the stack {self._target.stack!r}"
        return heat.call(self._cloud, doing, "GET", *path, params=query)

    def _minutes(self, utc: str) -> float:
        moment = datetime.datetime.fromisoformat(utc)
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() / self._minute


def _server_in(resource: Resource, inside: dict[str, list[Resource]]) -> str | None:
    if resource["resource_type"] == "OS::Nova::Server":
        return resource["physical_resource_id"]
    parts = inside.get(resource["physical_resource_id"], [])
    return next(filter(None, (_server_in(part, inside) for part in parts)), None)
