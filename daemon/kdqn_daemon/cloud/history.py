"""A cloud's fleet and server history, read without changing anything."""

import itertools
from typing import NamedTuple

from openstack.connection import Connection

from kdqn_daemon import progress
from kdqn_daemon.cloud import inventory, servers
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.outcomes import Sighting


class History(NamedTuple):
    fleet: list[HostFacts]
    servers: list[Sighting]
    remarks: list[str]


def read(cloud: Connection, since: float, page: int = servers.PAGE) -> History:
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
    # A disabled host that still holds servers is part of the room that they need.
    occupied = {server.node for server in found.values() if server.ended is None}
    fleet = [host.facts for host in hosts if host.usable or host.facts.name in occupied]
    return History(fleet, list(found.values()), remarks)
