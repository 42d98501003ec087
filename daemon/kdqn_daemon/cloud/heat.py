"""Heat's stacks, through openstacksdk's raw calls: it has no PATCH and no nested listing."""

import urllib.parse
from typing import Any

import openstack
from keystoneauth1 import http_basic, identity, noauth
from openstack.connection import Connection

from kdqn_daemon.cloud.connection import CloudError, translating

Stack = dict[str, Any]
WORKING = {
    f"{action}_COMPLETE"
    for action in ("CREATE", "UPDATE", "RESUME", "CHECK", "ADOPT", "SNAPSHOT", "RESTORE")
}


class Refused(CloudError):
    """Heat said no, so nothing happened. After any other CloudError, something may have."""


class Missing(Refused):
    pass


def call(cloud: Connection, doing: str, method: str, *parts: str, **options: Any) -> Any:
    """Send a request to /stacks/PART/PART..., and return the JSON of the answer, if any."""
    path = "/".join(["/stacks", *(urllib.parse.quote(part, safe="") for part in parts)])
    with translating(doing):
        response = cloud.orchestration.request(path, method, **options)
        if 400 <= response.status_code < 500:
            refusal = Missing if response.status_code == 404 else Refused
            raise refusal(f"Cannot {doing}: {_complaint(response)}")
        openstack.exceptions.raise_from_response(response)
    try:
        return response.json()
    except ValueError:
        if method == "GET":
            raise CloudError(f"Cannot {doing}: the answer is not Heat's") from None
        return None


def get_stack(cloud: Connection, name_or_id: str) -> Stack:
    doing = f"read the stack {name_or_id!r}"
    stack = call(cloud, doing, "GET", name_or_id, params={"resolve_outputs": "false"})["stack"]
    if stack["stack_status"] == "DELETE_COMPLETE":  # Heat still finds these by id
        raise Missing(f"Cannot {doing}: it was deleted")
    return stack


def update(cloud: Connection, doing: str, method: str, stack: Stack, body: dict[str, Any]) -> None:
    """PUT or PATCH a stack. Every update goes through here, so that none changes its owner."""
    require_owner(cloud, stack, "Use the owner's credentials")
    call(cloud, doing, method, *address(stack), json=body)


def require_owner(cloud: Connection, stack: Stack, advice: str) -> None:
    """Raise Refused unless we are logged in as the stack's user, in its project.

    Heat runs an update as its caller: it replaces the owner's trust, and new servers are the
    caller's.
    """
    login = cloud.session.auth
    if isinstance(login, noauth.NoAuth | http_basic.HTTPBasicAuth):  # no Keystone, so no owners
        return
    link = next(link["href"] for link in stack["links"] if link["rel"] == "self")
    owner = stack["stack_owner"], link.split("/")[-4]  # .../PROJECT/stacks/NAME/ID
    caller = "a login that does not say who it is"
    if isinstance(login, identity.BaseIdentityPlugin):
        with translating("log in"):
            access = login.get_access(cloud.session)
        if owner == (access.username, access.project_id):
            return
        caller = f"user {access.username!r} of project {access.project_id}"
    raise Refused(
        f"The stack {stack['stack_name']!r} belongs to user {owner[0]!r} of project {owner[1]}, "
        f"and an update would hand it to {caller}. {advice}"
    )


def address(stack: Stack) -> tuple[str, str]:
    return stack["stack_name"], stack["id"]


def is_busy(stack: Stack) -> bool:
    return stack["stack_status"].endswith("_IN_PROGRESS")


def describe(stack: Stack) -> str:
    return one_line(f"{stack['stack_status']}: {stack['stack_status_reason']}")


def one_line(message: str) -> str:
    """Heat's reasons quote tenants' text, and can hold a whole traceback."""
    return " ".join("".join(c if c.isprintable() else " " for c in message[:600]).split())


def _complaint(response: Any) -> str:
    try:
        return one_line(response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP {response.status_code}"
