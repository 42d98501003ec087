"""Every host: those that the daemon places on, and those that are out of service."""

import dataclasses
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from kdqn_daemon.actions.caller import Caller, Name
from kdqn_daemon.cloud import connection as cloud
from kdqn_daemon.collector import load
from kdqn_daemon.errors import KdqnError, NotFound
from kdqn_daemon.fleet import resources
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.messages import HostState, HostUsage
from kdqn_daemon.store import history, hosts, power, servers
from kdqn_daemon.store.database import Database

STATES = {
    PowerState.ASLEEP: HostState.ASLEEP,
    PowerState.FAILED: HostState.FAILED_TO_WAKE,
    **dict.fromkeys((*changes.COMING, PowerState.UNANSWERED), HostState.WAKING),
}


@dataclasses.dataclass
class ServerLoad:
    server: str
    name: str
    project: str
    flavor: str
    vcpus: int | float
    memory_mb: int | float
    busy_cores: float | None  # None unless [rebalancing] server_load_query measures it


def servers_on(caller: Caller, host: Name) -> list[ServerLoad]:
    """List a host's servers, the busiest first. Those that are not measured follow, by size."""
    with caller.database.reading() as connection:
        if not (named := [each.uuid for each in hosts.load(connection) if each.name == host]):
            raise NotFound(f"There is no host {host!r}; kdqn hosts lists them")
        found = history.load(connection, only=named)
    try:
        busy = load.of_servers_now(caller.conf, dataclasses.replace(found, now=time.time()))
    except KdqnError as error:
        busy = {}
        caller.notes.append(f"The load of each server is unknown. {error}")
    listed = [
        ServerLoad(s.uuid, s.name, s.project, s.flavor, *resources.size(s.resources)[:2], None)
        for s, *_ in found.allocations
    ]
    for each in listed:
        each.busy_cores = busy.get(each.server)
    return sorted(listed, key=lambda each: (-busy.get(each.server, -1), -each.vcpus))


def listing(caller: Caller) -> list[HostUsage]:
    """List each host's zone, cluster, allocation, load, watts and state."""
    found = caller.source.daemon(Commands.hosts)
    if cloud.is_configured(caller.conf):
        try:
            found = _out_of_service(caller.database) | found
            with caller.database.reading() as connection:
                found = with_power(connection, found)
        except KdqnError as error:
            caller.notes.append(f"Hosts that are disabled or down are left out. {error}")
    return sorted(found.values(), key=lambda host: (host.zone, host.name))


def with_power(connection: sa.Connection, listed: Mapping[str, HostUsage]) -> dict[str, HostUsage]:
    """Add what the serving process does not know: who sleeps, and the watts that BMCs report."""
    present, watts = power.present(connection), power.watts(connection, time.time())
    found = {}
    for uuid, host in listed.items():
        if uuid in present and present[uuid].state in changes.OPEN:
            state = STATES.get(present[uuid].state, HostState.GOING_TO_SLEEP)
            host = dataclasses.replace(host, state=state, watts=None)
        found[uuid] = dataclasses.replace(host, watts=watts.get(host.name, host.watts))
    return found


def _out_of_service(database: Database) -> dict[str, HostUsage]:
    with database.reading() as connection:
        unusable = {h.name: h for h in hosts.load(connection) if not h.is_usable}
        running = servers.running(connection) if unusable else []
    claims: dict[str | None, list[Any]] = {}
    for server in running:
        claims.setdefault(server.node, []).append(server.resources)
    return {
        host.uuid: HostUsage(
            name,
            host.zone,
            host.capacity,
            used={n: sum(c.get(n, 0) for c in claims.get(name, [])) for n in host.capacity},
            servers=len(claims.get(name, [])),
            state=HostState.DISABLED_OR_DOWN,
        )
        for name, host in unusable.items()
    }
