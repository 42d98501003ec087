"""A cloud's hosts and server history, read without changing anything."""

import itertools
from typing import NamedTuple

from openstack.connection import Connection

from kdqn_daemon import progress
from kdqn_daemon.cloud import inventory, servers
from kdqn_daemon.fleet.nodes import Host
from kdqn_daemon.fleet.outcomes import Sighting


class HostsAndServers(NamedTuple):
    hosts: list[Host]
    servers: list[Sighting]
    remarks: list[str]


def read(cloud: Connection, since: float, page: int = servers.PAGE) -> HostsAndServers:
    hosts, _, remarks = inventory.Reader(cloud, {}, page).read()
    found: dict[str, Sighting] = {}
    listed: set[str] = set()
    # The second list has the deleted servers. It comes last, so that it has the last word.
    both = itertools.chain(servers.pages(cloud, None, page), servers.pages(cloud, since, page))
    for batch in progress.track(both, "Servers", unit="page"):
        listed.update(server["id"] for server in batch)
        for outcome in servers.outcomes(batch):
            if isinstance(outcome, Sighting) and outcome.launched:
                found[outcome.uuid] = outcome
    if left_out := len(listed) - len(found):
        remarks.append(f"left out {left_out} servers that never ran, or are being built or moved")
    return HostsAndServers(hosts, list(found.values()), remarks)
