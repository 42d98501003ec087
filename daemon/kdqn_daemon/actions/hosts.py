"""Every host: those that the daemon places on, and those that are out of service."""

import dataclasses
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.cloud import connection as cloud
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.serving import control
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.messages import HostUsage
from kdqn_daemon.store import hosts, power, servers
from kdqn_daemon.store.database import Database

LOG = log.getLogger(__name__)
STATES = {
    PowerState.ASLEEP: "asleep",
    PowerState.FAILED: "failed to wake",
    **dict.fromkeys((*changes.COMING, PowerState.UNANSWERED), "waking"),
}


def listing(conf: cfg.ConfigOpts) -> list[HostUsage]:
    found = control.ask(conf.socket_path, Commands.hosts)
    if cloud.is_configured(conf):
        try:
            found = _out_of_service(conf) | found
            with Database(conf).reading() as connection:
                found = with_power(connection, found)
        except KdqnError as error:
            LOG.warning("Hosts that are disabled or down are left out. %s", error)
    return sorted(found.values(), key=lambda host: (host.zone, host.name))


def with_power(connection: sa.Connection, listed: Mapping[str, HostUsage]) -> dict[str, HostUsage]:
    """Add what the serving process does not know: who sleeps, and the watts that BMCs report."""
    present, watts = power.present(connection), power.watts(connection, time.time())
    found = {}
    for uuid, host in listed.items():
        if uuid in present and present[uuid].state in changes.OPEN:
            state = STATES.get(present[uuid].state, "going to sleep")
            host = dataclasses.replace(host, state=state, watts=None)
        found[uuid] = dataclasses.replace(host, watts=watts.get(host.name, host.watts))
    return found


def _out_of_service(conf: cfg.ConfigOpts) -> dict[str, HostUsage]:
    with Database(conf).reading() as connection:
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
            state="disabled or down",
        )
        for name, host in unusable.items()
    }
