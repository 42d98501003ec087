"""Creating, updating and deleting the stacks of an application. Each step is safe to repeat."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import openstack
from openstack.connection import Connection
from openstack.orchestration.util import template_utils

from kdqn_daemon.apps import strategies
from kdqn_daemon.apps.deployment import SIZE_PARAMETER, Deployment, Part
from kdqn_daemon.cloud import heat
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import documents, text


class Template(NamedTuple):
    body: dict[str, Any]
    files: dict[str, str]  # those that it refers to


def read_template(path: str, group: str) -> Template:
    """Read a template with its nested ones, and check that it can be deployed per site."""
    text.read_bytes(path, documents.MAX_BYTES)
    try:
        files, body = template_utils.get_template_contents(template_file=str(Path(path)))
    except (openstack.exceptions.SDKException, OSError, ValueError, RecursionError) as error:
        raise KdqnError(f"{path}: {heat.one_line(str(error))}") from error
    body = body or {}
    for section, name in (("parameters", SIZE_PARAMETER), ("resources", group)):
        if name not in (body.get(section) or {}):
            raise KdqnError(f"{path}: the template needs {name!r} among its {section}")
    return Template(body, files)


def digest(*things: Any) -> str:
    return hashlib.sha256(json.dumps(things, sort_keys=True, default=str).encode()).hexdigest()[:16]


def parameters_for(deployment: Deployment, part: Part, template: Template) -> dict[str, Any]:
    declared = template.body["parameters"]
    if part.site.zone and "zone" not in declared:
        raise KdqnError(f"The template needs a parameter 'zone', for the site {part.site.name}")
    offered = part.site.parameters | {  # a site serves many templates, so each takes what it knows
        "app": deployment.app.name,
        "strategy": strategies.for_servers(deployment.weights),
        SIZE_PARAMETER: part.replicas,
        **({"zone": part.site.zone} if part.site.zone else {}),
    }
    return deployment.app.parameters | {name: offered[name] for name in offered if name in declared}


class Builder:
    """Brings one stack to what is planned. Call advance() until it returns true."""

    def __init__(
        self, cloud: Connection, deployment: Deployment, part: Part, template: Template
    ) -> None:
        self._cloud, self._name = cloud, part.stack
        self._autoscaled = bool(deployment.app.autoscale)
        self._body: dict[str, Any] = {
            "template": template.body,
            "files": template.files,
            "parameters": parameters_for(deployment, part, template),
        }
        # The tag tells a repeat that nothing is to be done, whatever the autoscaler did since.
        self._tag = f"kdqn-{digest(self._body)}"
        self._asked = False
        self._before: tuple[str, str] | None = None

    def advance(self) -> bool:
        """Raises CloudError if Heat refuses, fails or cannot be reached."""
        body: dict[str, Any] = self._body | {"tags": self._tag}
        try:
            stack = heat.get_stack(self._cloud, self._name)
        except heat.Missing:
            if self._asked:
                raise
            self._asked = True
            heat.call(
                self._cloud, "create the stack", "POST", json=body | {"stack_name": self._name}
            )
            return False
        if heat.is_busy(stack) or _revision(stack) == self._before:
            return False
        if stack["stack_status"] in heat.WORKING and self._tag in (stack["tags"] or []):
            return True
        if self._asked:
            raise heat.Refused(heat.describe(stack))
        self._asked, self._before = True, _revision(stack)
        if self._autoscaled and stack["stack_status"] in heat.WORKING:
            # A new template at the busiest hour must not take the group back to its planned size.
            sizes = [each["parameters"].get(SIZE_PARAMETER, 0) for each in (stack, body)]
            body["parameters"] = body["parameters"] | {
                SIZE_PARAMETER: max(int(float(n)) for n in sizes)
            }
        heat.update(self._cloud, "update the stack", "PUT", stack, body)
        return False


class Remover:
    """Deletes one stack. Call advance() until it returns true."""

    def __init__(self, cloud: Connection, part: Part) -> None:
        self._cloud, self._name = cloud, part.stack
        self._before: tuple[str, str] | None = None

    def advance(self) -> bool:
        try:
            stack = heat.get_stack(self._cloud, self._name)
            if stack["stack_status"] == "DELETE_IN_PROGRESS" or _revision(stack) == self._before:
                return False
            if self._before and stack["stack_status"] == "DELETE_FAILED":
                raise heat.Refused(heat.describe(stack))
            self._before = _revision(stack)
            heat.call(self._cloud, "delete the stack", "DELETE", *heat.address(stack))
        except heat.Missing:
            return True
        return False


def _revision(stack: heat.Stack) -> tuple[str, str]:
    """Heat may show the state from before a request for a little while after accepting it."""
    return stack["stack_status"], stack["updated_time"]
