"""A cloud's history as the daemons recorded it."""

import math
import time

import sqlalchemy as sa

from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.history import UNKNOWN_HOST, History, Stay
from kdqn_daemon.store import hosts, servers

GAP = (
    "The records hold no server groups, and nothing that binds a flavor to some hosts. "
    "Each server has its last size and host, and is kept in that zone. kdqn export learns more."
)


def history(connection: sa.Connection, since: float) -> History:
    inventory = hosts.load(connection)
    named = {host.facts.name: host.facts for host in inventory}
    stays = []
    for seen in servers.running_since(connection, since):
        host = named.get(seen.node or "")
        server = Server(seen.uuid, seen.resources, seen.project, host.zone if host else "")
        end = math.inf if seen.ended is None else seen.ended
        stays.append(Stay(server, host.uuid if host else UNKNOWN_HOST, seen.started, end))
    for event in servers.rejections_since(connection, since):
        if (asked := event.request) and asked.resources and not asked.move:
            server = Server(event.server, asked.resources, asked.project, asked.zone)
            stays.append(Stay(server, "", event.time, event.time))
    stays.sort(key=lambda stay: stay.start)
    return History(inventory, stays, since, time.time(), gaps=[GAP])
