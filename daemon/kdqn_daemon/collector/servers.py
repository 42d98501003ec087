"""Servers as Nova lists them, turned into the whole of what each asks and allows."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kdqn_daemon.cloud import fields, migrations, servers
from kdqn_daemon.cloud.migrations import Migration
from kdqn_daemon.cloud.placement import Held
from kdqn_daemon.collector import restrictions
from kdqn_daemon.collector.flavors import Catalogue
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import UNKNOWN_HOST, Allocation
from kdqn_daemon.fleet.server import STOPPED, Server
from nova_kdqn import names

PINNED_ZONE = "pinned_availability_zone"
ONLY_ALLOCATED = "it is only an allocation in Placement, as an unconfirmed resize leaves"

Json = Mapping[str, Any]


class Describer:
    """It serves one read of the cloud. gaps counts what it could not tell, by a key of GAPS."""

    def __init__(
        self,
        catalogue: Catalogue,
        listed: Mapping[str, Json],
        groups: Sequence[Json],
        held: Mapping[str, Held],
        direct_ports: Mapping[str, str],
        moves: Mapping[str, Sequence[Migration]],
    ) -> None:
        self._catalogue, self._held, self._ports, self._moves = catalogue, held, direct_ports, moves
        self._hosts = {host.service: host.uuid for host in catalogue.inventory.hosts}
        self._hosts |= {host.name: host.uuid for host in catalogue.inventory.hosts}
        self._groups = {group["id"]: _policy(group) for group in groups}
        self._group_of = {member: group["id"] for group in groups for member in group["members"]}
        self._tied = restrictions.tied_by_hints(e for e in listed.values() if not is_deleted(e))
        self.gaps = collections.Counter(rules=sum(map(_is_lenient, groups)))
        for uuid in listed.keys() & held.keys():
            catalogue.learn_devices(listed[uuid]["flavor"], held[uuid].by_host.values())
        latest = {moves[u][0].new_flavor: listed[u]["flavor"] for u in moves.keys() & listed.keys()}
        known = {row: flavor for row, flavor in latest.items() if row}
        self._flavor_in_row = migrations.flavors_by_row(known, catalogue.listed)

    def server(self, listed: Json, flavor: Json | None = None) -> Server:
        """flavor is one that it had before a resize."""
        uuid, hints = listed["id"], listed.get("scheduler_hints") or {}
        described = listed["flavor"] | {"extra_specs": restrictions.specs_of(listed)}
        asked = self._catalogue.flavor(flavor or described, from_volume=not listed["image"]).server
        group = self._group_of.get(uuid) or (hints.get("group") or [""])[0]
        devices = self._held[uuid].devices if uuid in self._held else ()
        held = restrictions.obstacle(listed, self._ports.get(uuid), devices)
        strategy = str((hints.get(names.STRATEGY_KEY) or [""])[0])
        return asked._replace(
            uuid=uuid,
            project=listed["tenant_id"],
            # A server that never had a host shows the zone that it asked for.
            zone=listed.get(PINNED_ZONE, listed.get(servers.ZONE)) or "",
            name=listed.get("name", ""),
            strategy=asked.strategy or (strategy if strategy in names.STRATEGIES else ""),
            app=asked.app or str((hints.get(names.APP_KEY) or [""])[0]),
            held=restrictions.HINTED if uuid in self._tied and held in ("", STOPPED) else held,
            opt_out=restrictions.opt_out(listed),
            **self._groups.get(group, {}),
        )

    def allocations(self, listed: Json) -> list[Allocation]:
        """Return them oldest first. Bare metal has none."""
        uuid, server = listed["id"], self.server(listed)
        host = self._hosts.get(servers.node(listed) or "", UNKNOWN_HOST)
        end = servers.ended(listed) or math.inf
        if not is_deleted(listed) and uuid in self._held:
            # Placement also counts what an image or a port adds, and a build that is under way.
            held = self._held[uuid].by_host
            host = host if host in held else next(iter(held))
            server, end = server._replace(resources=self._catalogue.on_host(held[host])), math.inf
        if not all(resources.size(server.resources)[:2]):
            return []
        self.gaps["zones"] += PINNED_ZONE not in listed
        self.gaps["hints"] += "scheduler_hints" not in listed
        found = []
        for move in self._moves.get(uuid, ()):
            found.append(Allocation(server, host, min(move.time, end), end))
            host, end = self._hosts.get(move.source, UNKNOWN_HOST), min(move.time, end)
            if move.old_flavor != move.new_flavor:
                flavor = self._flavor_in_row.get(move.old_flavor or 0)
                self.gaps["sizes"] += not flavor
                server = self.server(listed, flavor) if flavor else server
        found.append(Allocation(server, host, min(fields.seconds(listed["created"]), end), end))
        return found[::-1]

    def others(self, explained: set[str]) -> Iterator[Allocation]:
        """A migration holds the source of a move, and a fault can leave an allocation behind."""
        hosts = set(self._hosts.values())
        for consumer in sorted(self._held.keys() - explained):
            held, group = self._held[consumer].by_host, self._group_of.get(consumer, "")
            for host in sorted(held.keys() & hosts):
                self.gaps["orphans"] += 1
                # A deleted server may have both a past and an allocation that was left behind.
                name, claim = f"{consumer}+{host[:8]}", self._catalogue.on_host(held[host])
                server = Server(name, claim, held=ONLY_ALLOCATED, **self._groups.get(group, {}))
                yield Allocation(server, host, 0)


def is_deleted(listed: Json) -> bool:
    return listed["status"] == "DELETED"


def _is_lenient(group: Json) -> bool:
    return int(group["rules"].get("max_server_per_host", 1)) > 1


def _policy(group: Json) -> dict[str, Any]:
    is_soft = group["policy"].startswith("soft-") or _is_lenient(group)
    field = "soft_policy" if is_soft else "policy"
    return {"group": group["id"], field: group["policy"].removeprefix("soft-")}
