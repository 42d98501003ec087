"""A cloud's hosts, flavors and servers over the last days, read with GET requests alone.

read(cloud, time.time()).fleet() is the cloud as it is now.
"""

import collections
import itertools
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from openstack.connection import Connection
from oslo_log import log

from kdqn_daemon import progress
from kdqn_daemon.cloud import connection, fields, flavors, inventory, migrations, placement, servers
from kdqn_daemon.cloud.migrations import Migration
from kdqn_daemon.cloud.movable import RUNNING, equipment, says_no
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.history import UNKNOWN_HOST, Flavor, History, Stay
from kdqn_daemon.words import counted

LOG = log.getLogger(__name__)
# From the second on, a server shows the zone that it is pinned to; from the third, its group.
MICROVERSIONS = (servers.MICROVERSION, "2.96", "2.100")
GROUP_MICROVERSION = "2.64"
PINNED_ZONE = "pinned_availability_zone"
GAPS = {
    "never ran": "Left out: {} that never ran, for another reason than NoValidHost.",
    "down": "A cell is down, so only the allocations are known of {}.",
    "orphans": "Allocations that belong to no listed server count as {} that cannot move.",
    "zones": "Nova does not say whether {} asked for a zone. Each is kept in its zone.",
    "groups": "Nova does not say whether {}, now deleted, had a server group.",
    "rules": "The max_server_per_host of {} is not kept, so those members may share any host.",
    "sizes": "Nova does not say what size {} had before a resize. Each keeps the later one.",
    "hosts": "{} ran on a host that is gone, or that Nova no longer names.",
    "unseen": "Some extra specs of {} cannot be checked, so fewer may fit than are counted.",
    "astray": "Nova may not be enforcing flavors' aggregates, since we found {} outside them.",
}
COUNTED = {"rules": "group", "unseen": "flavor"}  # the other gaps count servers

Json = dict[str, Any]


def read(
    cloud: Connection,
    since: float,
    page: int = servers.PAGE,
    *,
    patterns: inventory.Patterns | None = None,
    every_server: bool = True,
    listed: Mapping[str, Json] | None = None,
    reader: inventory.Reader | None = None,
) -> History:
    """Raises CloudError.

    Listing every server takes minutes on a large cloud. Without that, one that has not changed
    since then is known by its allocation and its group alone. For repeated reads, listed is from
    cloud/listing.py, and one reader, which has its own patterns, is kept.
    """
    with connection.translating("read the cloud"):
        reader = reader or inventory.Reader(cloud, patterns or {}, page)
        return _Reader(cloud, since, page, reader, every_server, listed).history()


class _Reader:
    def __init__(
        self,
        cloud: Connection,
        since: float,
        page: int,
        reader: inventory.Reader,
        every_server: bool,
        listed: Mapping[str, Json] | None,
    ) -> None:
        self._cloud, self._since, self._page = cloud, since, page
        self._gaps: collections.Counter[str] = collections.Counter()
        hosts, _, complaints = reader.read()
        for complaint in complaints:
            LOG.warning("Ignored, since %s", complaint)
        self._named = {host.facts.name: host.facts for host in hosts}
        self._catalogue = flavors.Catalogue(cloud, hosts)
        self._flavors = {flavor.name: flavor for flavor in self._catalogue.flavors()}
        # Only its flavor tells that a server takes room in a NUMA cell.
        self._is_whole = every_server or any(f.server.numa_nodes for f in self._flavors.values())
        found = self._list_servers() if listed is None else listed
        self._servers = {u: each for u, each in found.items() if "vcpus" in each.get("flavor", {})}
        self._gaps["down"] = len(found) - len(self._servers)
        self._policies, self._group_of = self._list_groups()
        self._moves = migrations.by_server(cloud, since)
        self._held = reader.providers.allocations()
        self._devices = self._learn_devices()

    def history(self) -> History:
        latest = {
            self._moves[uuid][0].new_flavor: self._servers[uuid]["flavor"]
            for uuid in self._moves.keys() & self._servers.keys()
        }
        known = {row: flavor for row, flavor in latest.items() if row}
        self._flavor_in_row = migrations.flavors_by_row(known, self._catalogue.listed)
        stays: list[Stay] = []
        unplaced = []
        for uuid, server in self._servers.items():
            if servers.has_run(server) or uuid in self._held:
                stays += self._stays(server)
            else:
                unplaced.append(server)
        stays += [*self._failed_boots(unplaced), *self._other_allocations()]
        found = [self._with_devices(flavor) for flavor in self._flavors.values()]
        hosts = self._catalogue.hosts()
        aggregates = {host.facts.uuid: host.facts.aggregates for host in hosts}
        self._gaps["unseen"] = sum(bool(flavor.unseen) for flavor in found)
        self._gaps["hosts"] = sum(stay.host == UNKNOWN_HOST for stay in stays)
        self._gaps["astray"] = sum(
            stay.server.aggregate not in ("", *aggregates[stay.host])
            for stay in stays
            if stay.end == math.inf and stay.host in aggregates
        )
        gaps = [
            text.format(counted(self._gaps[kind], COUNTED.get(kind, "server")))
            for kind, text in GAPS.items()
            if self._gaps[kind]
        ]
        stays.sort(key=lambda stay: (stay.start, stay.end, stay.server.uuid))
        gaps += self._catalogue.gaps()
        return History(hosts, stays, self._since, time.time(), found, gaps)

    def _list_servers(self) -> dict[str, Json]:
        version = connection.newest_microversion(self._cloud.compute, MICROVERSIONS)
        # The list of changes has the deleted servers. It comes last, so that it has the last word.
        lists = [None, self._since] if self._is_whole else [self._since]
        pages = (servers.pages(self._cloud, since, self._page, version) for since in lists)
        found = {}
        for page in progress.track(itertools.chain(*pages), "Servers", unit="page"):
            found.update({server["id"]: essentials(server) for server in page})
        return found

    def _list_groups(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return the policy of each group that binds, and the group of each member."""
        groups = server_groups(self._cloud)
        binding = [group for group in groups if not group["policy"].startswith("soft-")]
        strict = list(filter(is_strict, binding))
        self._gaps["rules"] = len(binding) - len(strict)
        members = {member: group["id"] for group in strict for member in group["members"]}
        return {group["id"]: group["policy"] for group in strict}, members

    def _learn_devices(self) -> dict[str, dict[str, float]]:
        """Only nova.conf defines a PCI alias, but a running server shows what it stands for."""
        devices = {}
        for uuid in self._servers.keys() & self._held.keys():
            flavor = self._servers[uuid]["flavor"]
            if flavor.get("extra_specs", {}).keys() & flavors.DEVICE_SPECS:
                for held in self._held[uuid].values():
                    if found := {name: held[name] for name in held if resources.is_device(name)}:
                        devices[flavor["original_name"]] = found
        return devices

    def _with_devices(self, flavor: Flavor) -> Flavor:
        if not (devices := self._devices.get(flavor.name)):
            return flavor
        server = flavor.server._replace(resources={**flavor.server.resources, **devices})
        unseen = tuple(spec for spec in flavor.unseen if spec not in flavors.DEVICE_SPECS)
        return Flavor(flavor.name, server, unseen)

    def _request(self, listed: Json, described: Mapping[str, Any]) -> tuple[Server, str]:
        """Return what a server asks for with that flavor, and the flavor's name."""
        flavor = self._with_devices(self._catalogue.flavor(described, not listed["image"]))
        hinted = (listed.get("scheduler_hints") or {}).get("group") or [""]
        group = self._group_of.get(listed["id"]) or hinted[0]
        server = flavor.server._replace(
            uuid=listed["id"],
            project=listed["tenant_id"],
            # A server that never had a host shows the zone that it asked for.
            zone=listed.get(PINNED_ZONE, listed.get(servers.ZONE)) or "",
            group=group if group in self._policies else "",
            policy=self._policies.get(group, ""),
        )
        return server, flavor.name

    def _host(self, node: str | None) -> str:
        return self._named[node].uuid if node in self._named else UNKNOWN_HOST

    def _stays(self, listed: Json) -> Iterator[Stay]:
        """Yield a server's stays, newest first. Those before a move are named UUID~1, and so on."""
        uuid, created = listed["id"], fields.seconds(listed["created"])
        server, flavor = self._request(listed, listed["flavor"])
        host, end = self._host(servers.node(listed)), servers.ended(listed) or math.inf
        if listed["status"] != "DELETED" and (held := self._held.pop(uuid, None)):
            # Placement also counts what an image or a port adds, and a build that is under way.
            host = host if host in held else next(iter(held))
            server, end = server._replace(resources=self._catalogue.on_host(held[host])), math.inf
        if not all(resources.size(server.resources)[:2]) or end < self._since:  # or bare metal
            return
        self._gaps["zones"] += PINNED_ZONE not in listed
        self._gaps["groups"] += listed["status"] == "DELETED" and "scheduler_hints" not in listed
        movable = listed["status"] in (*RUNNING, "DELETED") and not listed.get("locked")
        movable &= not (
            equipment(listed["flavor"]) or says_no(listed["flavor"].get("extra_specs", {}))
        )
        for number, move in enumerate(self._moves.get(uuid, []), 1):
            yield Stay(server, host, min(move.time, end), end, flavor, movable)
            server, flavor = self._before(listed, move) or (server, flavor)
            server = server._replace(uuid=f"{uuid}~{number}")
            host, end = self._host(move.source), min(move.time, end)
        yield Stay(server, host, min(created, end), end, flavor, movable)

    def _before(self, listed: Json, move: Migration) -> tuple[Server, str] | None:
        """Return what a server asked for before a resize, if it was one and that is known."""
        if move.old_flavor == move.new_flavor:
            return None
        described = self._flavor_in_row.get(move.old_flavor or 0)
        self._gaps["sizes"] += not described
        return self._request(listed, described) if described else None

    def _failed_boots(self, unplaced: Iterable[Json]) -> Iterator[Stay]:
        recent = [each for each in unplaced if fields.seconds(each["created"]) >= self._since]
        with ThreadPoolExecutor(placement.THREADS) as pool:
            failed = list(pool.map(lambda each: servers.found_no_host(self._cloud, each), recent))
        self._gaps["never ran"] = failed.count(False)
        for listed in itertools.compress(recent, failed):
            server, flavor = self._request(listed, listed["flavor"])
            if all(resources.size(server.resources)[:2]):
                asked = fields.seconds(listed["created"])
                yield Stay(server, "", asked, asked, flavor)

    def _other_allocations(self) -> Iterator[Stay]:
        """A migration holds the source of a move, and a fault can leave an allocation behind."""
        hosts = {facts.uuid for facts in self._named.values()}
        for consumer, held in self._held.items():
            group = self._group_of.get(consumer, "")
            for number, host in enumerate(sorted(held.keys() & hosts)):
                self._gaps["orphans"] += self._is_whole
                name = f"{consumer}+{number}" if number else consumer
                claim, policy = self._catalogue.on_host(held[host]), self._policies.get(group, "")
                server = Server(name, claim, group=group, policy=policy)
                yield Stay(server, host, 0, math.inf, movable=False)


def server_groups(cloud: Connection) -> list[Json]:
    groups: list[Json] = []
    while page := connection.get_json(
        cloud.compute,
        "/os-server-groups",
        GROUP_MICROVERSION,
        all_projects=True,
        offset=len(groups),
    )["server_groups"]:
        groups += page
    return groups


def is_strict(group: Mapping[str, Any]) -> bool:
    is_soft = group["policy"].startswith("soft-")
    return not is_soft and int(group["rules"].get("max_server_per_host", 1)) == 1


def essentials(server: Mapping[str, Any]) -> Json:
    """A cloud's servers are all held at once, and user data alone can be 64 KB each."""
    bulky = ("OS-EXT-SRV-ATTR:user_data", "addresses", "metadata", "links", "security_groups")
    return {key: value for key, value in server.items() if key not in bulky}
