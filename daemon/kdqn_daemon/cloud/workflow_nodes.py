"""A project's running servers as the nodes of a workflow."""

import collections
import logging
from typing import Any

from openstack.connection import Connection

from kdqn_daemon.cloud import heat
from kdqn_daemon.cloud.connection import CloudError, translating
from kdqn_daemon.workflows.nodes import Node, speed_of

LOG = logging.getLogger(__name__)

NESTED_DEPTH = 100  # groups keep their members in nested stacks; Heat lowers this to its own limit


def by_tag(cloud: Connection, tag: str, bandwidth: float) -> list[Node]:
    """Raises CloudError if no server with this tag is running."""
    if not tag.strip():
        raise CloudError("The tag is empty")  # Nova would list every server
    with translating("list the servers"):
        servers = list(cloud.compute.servers(tags=tag))
    return _nodes(servers, f"with the tag {tag!r}", bandwidth)


def by_stack(cloud: Connection, stack: str, bandwidth: float) -> list[Node]:
    """Raises CloudError if there is no such stack, or none of its servers is running."""
    if not stack.strip():
        raise CloudError("The stack's name is empty")
    address = heat.address(heat.get_stack(cloud, stack))
    doing, query = f"list the resources of {stack!r}", {"nested_depth": NESTED_DEPTH}
    resources = heat.call(cloud, doing, "GET", *address, "resources", params=query)["resources"]
    # By id and not by type, since an environment can give OS::Nova::Server any name.
    members = {resource["physical_resource_id"] for resource in resources}
    with translating("list the servers"):
        servers = [server for server in cloud.compute.servers() if server.id in members]
    return _nodes(servers, f"in the stack {stack!r}", bandwidth)


def _nodes(servers: list[Any], which: str, bandwidth: float) -> list[Node]:
    uses = collections.Counter(server.name for server in servers)
    nodes = []
    for server in sorted(servers, key=lambda server: (server.name, server.id)):
        name = server.name if uses[server.name] == 1 else f"{server.name}-{server.id[:8]}"
        if server.status == "ACTIVE" and server.task_state != "deleting":
            nodes.append(Node(name, speed_of(server.flavor.vcpus), bandwidth))
        else:
            LOG.warning("Leaving out %r, which is %s", name, server.task_state or server.status)
    if not nodes:
        raise CloudError(f"No server {which} is running")
    return nodes
