"""Every host: those that the daemon places on, and those that are out of service."""

from typing import Any

from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.cloud import connection as cloud
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.serving import control
from kdqn_daemon.store import hosts, servers
from kdqn_daemon.store.database import Database

LOG = log.getLogger(__name__)


def listing(conf: cfg.ConfigOpts) -> list[dict[str, Any]]:
    """Each is in the form of the daemon's hosts command."""
    found = control.call(conf.socket_path, "hosts")
    if cloud.is_configured(conf):
        try:
            found = _out_of_service(conf) | found
        except KdqnError as error:
            LOG.warning("Hosts that are disabled or down are left out. %s", error)
    return sorted(found.values(), key=lambda host: (host["zone"], host["name"]))


def _out_of_service(conf: cfg.ConfigOpts) -> dict[str, dict[str, Any]]:
    with Database(conf).reading() as connection:
        unusable = {h.facts.name: h.facts for h in hosts.load(connection) if not h.usable}
        running = servers.running(connection) if unusable else []
    claims: dict[str | None, list[Any]] = {}
    for server in running:
        claims.setdefault(server.node, []).append(server.resources)
    return {
        host.uuid: {
            "name": name,
            "zone": host.zone,
            "capacity": host.capacity,
            "used": {n: sum(c.get(n, 0) for c in claims.get(name, [])) for n in host.capacity},
            "servers": len(claims.get(name, [])),
            "state": "disabled or down",
            **dict.fromkeys(["cluster", "load", "watts"]),
        }
        for name, host in unusable.items()
    }
