"""The collector. It sends only GET requests, and after its first read asks only what changed."""

import collections
import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from openstack.connection import Connection

from kdqn_daemon import progress
from kdqn_daemon.cloud import connection, fields, migrations, placement, ports, servers
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.collector import hosts, restrictions
from kdqn_daemon.collector.flavors import Catalogue
from kdqn_daemon.collector.servers import ONLY_ALLOCATED, Describer, is_deleted
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import UNKNOWN_HOST, Allocation, History, Rejection, in_order
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.words import counted

# From the second on, a server shows the zone that it is pinned to; from the third, its hints.
MICROVERSIONS = (servers.MICROVERSION, "2.96", "2.100")
OVERLAP_SECONDS = 120  # covers clocks that disagree, and transactions that commit late
MOST_LOOKUPS = 2000  # of deleted servers' actions in one read, which take a call each
CELL_DOWN = "A cell is down, so part of the cloud cannot be seen."
NO_PORTS = "Neutron cannot be read, so a move could unplug a server's SR-IOV port."
GAPS = {
    "never ran": "Left out: {} that never ran, for another reason than NoValidHost.",
    "orphans": "Allocations that belong to no listed server count as {} that cannot move.",
    "zones": "Nova does not say whether {} asked for a zone. Each is kept in its zone.",
    "hints": "Nova does not show the hints of {}, nor the groups of deleted ones.",
    "rules": "The max_server_per_host of {} is not kept. Moves take it to be 1.",
    "sizes": "Nova does not say what size {} had before a resize. Each keeps the later one.",
    "moves": "The moves of {}, now deleted, were not looked up. Each stays on its last host.",
    "hosts": "{} ran on a host that is gone, or that Nova no longer names.",
    "unseen": "Some extra specs of {} cannot be checked, so fewer may fit than are counted.",
    "astray": "Nova may not be enforcing flavors' aggregates, since we found {} outside them.",
    "pages": "No API shows how much memory is in huge pages. On {} all of it is taken to be.",
}
COUNTED = {"rules": "group", "unseen": "flavor", "pages": "host"}  # the others count servers

Json = Mapping[str, Any]


class Collector:
    """It goes on from known, which has what Nova forgets: archived servers, and their moves.

    A quick collector lists only the servers that changed. It knows the others by their allocations
    and groups, which is enough to count room. hear is given each page of servers that is listed.
    """

    def __init__(
        self,
        cloud: Connection,
        costs: hosts.Patterns | None = None,
        known: History | None = None,
        *,
        is_quick: bool = False,
        audit_seconds: float = math.inf,
        hear: Callable[[Sequence[Json]], None] = lambda _: None,
    ) -> None:
        self._cloud, self._costs, self.providers = cloud, costs or {}, placement.Providers(cloud)
        self._is_quick, self._audit_seconds, self._hear = is_quick, audit_seconds, hear
        self._known = known or History((), (), 0, 0)
        self._listed: dict[str, Json] = {}  # the servers that exist
        self._moves: dict[str, list[migrations.Migration]] = {}  # of those
        self._ports: dict[str, str] | None = None
        self._read_at = self._audit_due = -math.inf
        self._old_gaps = collections.Counter[str]()  # those of deleted servers
        self.complaints: list[str] = []
        self.archived: list[str] = []  # what the last read found gone without a trace

    def read(
        self,
        since: float,
        measured: hosts.Measured = hosts.Measured(),  # noqa: B008 - it is immutable
        page: int = servers.PAGE,
    ) -> History:
        """Raises CloudError, and can then be run again."""
        began = time.time()
        with connection.translating("read the cloud"):
            self._known = self._read(since, measured, page)
        self._read_at = began
        return self._known

    def _read(self, since: float, measured: hosts.Measured, page: int) -> History:
        cloud, known = self._cloud, self._known
        listed, changed, is_audit = self._list(since, page)
        inventory = hosts.read(cloud, self.providers, self._costs, measured, page)
        inventory.hosts.extend(h for h in known.hosts if h.service in inventory.unreachable)
        catalogue, self.complaints = Catalogue(cloud, inventory), inventory.complaints
        if self._is_quick and any(flavor.server.numa_nodes for flavor in catalogue.flavors()):
            self._is_quick = False  # only its flavor tells that a server takes room in a NUMA node
            return self._read(since, measured, page)
        alive = {uuid: each for uuid, each in listed.items() if not is_deleted(each)}
        running = {u for u, own in known.by_server.items() if own[-1].end == math.inf}
        missing = {u for u in running - listed.keys() if "+" not in u}
        self.archived = self._archived(missing) if is_audit and not inventory.unreachable else []
        hazards = [CELL_DOWN] * bool(inventory.unreachable)
        hazards += self._read_ports(sorted(changed & alive.keys()), is_audit)
        # What was known of a deleted server is better than what Nova still says.
        deleted = [listed[uuid] for uuid in listed.keys() - alive.keys() - known.by_server.keys()]
        moves, unasked = self._read_moves(since, alive, deleted)
        held = self.providers.allocations(alive.keys())
        describer = Describer(
            catalogue, listed, servers.groups(cloud), held, self._ports or {}, moves
        )

        found, ends = {}, dict.fromkeys(self.archived, time.time() // 1)
        for uuid, own in known.by_server.items():
            if uuid not in alive and own[-1].server.held != ONLY_ALLOCATED:
                if uuid in listed:
                    ends[uuid] = servers.ended(listed[uuid]) or 0
                is_over = uuid in ends and uuid in running
                found[uuid] = _closed(own, ends[uuid]) if is_over else own
        ran = [each for each in deleted if servers.has_run(each)]
        found |= {each["id"]: describer.allocations(each) for each in ran}
        rejections = self._rejections(since, describer, [*deleted, *alive.values()], held)
        old_gaps = self._old_gaps + describer.gaps + collections.Counter(moves=unasked)
        describer.gaps.clear()
        for uuid, each in alive.items():
            if servers.has_run(each) or uuid in held:
                found[uuid] = describer.allocations(each)
        allocations = [
            each for own in found.values() if own and own[-1].end >= since for each in own
        ]
        allocations += describer.others(
            {each.server.uuid for each in allocations if each.end == math.inf}
        )
        self._listed, self._moves = alive, {u: moves[u] for u in moves.keys() & alive.keys()}
        self._old_gaps = collections.Counter({k: n for k, n in old_gaps.items() if k != "rules"})
        history = History(
            catalogue.hosts(),
            in_order(allocations),
            since,
            math.ceil(time.time()),
            catalogue.flavors(),
            rejections=rejections,
            hazards=hazards,
        )
        return _with_gaps(history, old_gaps + describer.gaps, catalogue, self._is_quick)

    def _list(self, since: float, size: int) -> tuple[dict[str, Json], set[str], bool]:
        """Return the servers that exist or were just deleted, and which of them have changed."""
        version = connection.newest_microversion(self._cloud.compute, MICROVERSIONS)
        now, is_first = time.time(), self._read_at < 0
        is_audit = not self._is_quick and (is_first or time.monotonic() >= self._audit_due)
        if is_audit:  # it lists every server, so one that fails is not repeated with each poll
            self._audit_due = time.monotonic() + self._audit_seconds / 10
        last = self._known.now if is_first else self._read_at
        changes = max(min(last, now) - OVERLAP_SECONDS, since)  # the clock may have been set back
        # The list of changes has the deleted servers. It comes last, so that it has the last word.
        lists = [None, changes] if is_audit else [changes]
        pages = itertools.chain(*(servers.pages(self._cloud, x, size, version) for x in lists))
        changed: dict[str, Json] = {}
        for page in progress.track(pages, "Servers", unit="page"):
            self._hear(page)
            # Of a cell that is down, Nova lists little more than UUIDs.
            changed |= {e["id"]: _slim(e) for e in page if "vcpus" in e.get("flavor", {})}
        if is_audit:
            self._audit_due = time.monotonic() + self._audit_seconds
        return (changed if is_audit else self._listed | changed), set(changed), is_audit

    def _archived(self, missing: Iterable[str]) -> list[str]:
        return [uuid for uuid in sorted(missing) if not servers.find(self._cloud, uuid)]

    def _read_ports(self, changed: Sequence[str], is_audit: bool) -> list[str]:
        """A port that is attached meanwhile is found by the last check before a move."""
        if self._is_quick:
            return []
        try:
            if is_audit or self._ports is None:
                self._ports = ports.direct(self._cloud)
            elif changed:
                kept = {uuid: self._ports[uuid] for uuid in self._ports.keys() - changed}
                self._ports = kept | ports.direct(self._cloud, changed)
        except CloudError:
            self._ports = None
        return [NO_PORTS] * (self._ports is None)

    def _read_moves(
        self, since: float, alive: Mapping[str, Json], deleted: Sequence[Json]
    ) -> tuple[dict[str, list[migrations.Migration]], int]:
        """Also return how many deleted servers were not looked up. The briefest matter least."""
        moves = dict(self._moves)
        changes = max(since, min(self._read_at, time.time()) - OVERLAP_SECONDS)
        for uuid, new in migrations.by_server(self._cloud, changes).items():
            kept = {each.uuid: each for each in [*moves.get(uuid, ()), *new]}
            moves[uuid] = sorted((e for e in kept.values() if e.has_moved), key=lambda e: -e.time)
        ran = [] if self._is_quick else [each for each in deleted if servers.has_run(each)]
        ran.sort(key=lambda e: fields.seconds(e["created"]) - (servers.ended(e) or 0))
        uuids = [each["id"] for each in ran[:MOST_LOOKUPS]]
        with ThreadPoolExecutor(placement.THREADS) as pool:
            found = pool.map(lambda uuid: migrations.of_deleted(self._cloud, uuid), uuids)
            moves |= zip(uuids, found, strict=True)
        return {uuid: own for uuid, own in moves.items() if own}, len(ran) - len(uuids)

    def _rejections(
        self, since: float, describer: Describer, listed: Sequence[Json], held: Mapping[str, Any]
    ) -> list[Rejection]:
        found = {each.server.uuid: each for each in self._known.rejections if each.time >= since}
        new = [
            each
            for each in listed
            if not (servers.has_run(each) or each["id"] in held or each["id"] in found)
            and each["status"] != "BUILD"
            and fields.seconds(each["created"]) >= since
        ]
        with ThreadPoolExecutor(placement.THREADS) as pool:
            failed = list(pool.map(lambda each: servers.found_no_host(self._cloud, each), new))
        if self._read_at < 0:  # later reads list the same servers again
            describer.gaps["never ran"] = failed.count(False)
        for each in itertools.compress(new, failed):
            server = describer.server(each)._replace(held="")
            if all(resources.size(server.resources)[:2]):
                found[each["id"]] = Rejection(server, fields.seconds(each["created"]))
        return sorted(found.values(), key=lambda each: (each.time, each.server.uuid))


def _slim(server: Json) -> Json:
    """A cloud's servers are all held at once, and user data alone can be 64 KB each."""
    bulky = ("OS-EXT-SRV-ATTR:user_data", "addresses", "links", "security_groups")
    ours = {k: text for k, text in server.get("metadata", {}).items() if k == restrictions.KEY}
    return {key: value for key, value in server.items() if key not in bulky} | {"metadata": ours}


def _closed(own: list[Allocation], end: float) -> list[Allocation]:
    """A task that was under way, such as its deletion, did not hold it for its whole life."""
    return [
        each._replace(
            server=each.server._replace(held="") if "busy" in each.server.held else each.server,
            end=max(min(each.end, end), each.start),
        )
        for each in own
    ]


def _with_gaps(
    history: History, gaps: collections.Counter[str], catalogue: Catalogue, is_quick: bool
) -> History:
    running = [each for each in history.allocations if each.end == math.inf]
    aggregates = {host.uuid: host.aggregates for host in history.hosts}
    huge = {each.host for each in running if each.server.huge_pages}
    bound = {each.server.aggregate for each in history.flavors if each.server.huge_pages}

    def with_pages(host: Host) -> Host:
        if host.huge_pages_mb or not (host.uuid in huge or bound.intersection(host.aggregates)):
            return host
        gaps["pages"] += 1
        memory_mb = host.physical.get(resources.MEMORY_MB, host.size.memory_mb)
        return dataclasses.replace(host, huge_pages_mb=memory_mb)

    found = list(map(with_pages, history.hosts))
    gaps["orphans"] *= not is_quick
    gaps["unseen"] = sum(bool(flavor.unseen) for flavor in history.flavors)
    gaps["hosts"] = sum(each.host == UNKNOWN_HOST for each in history.allocations)
    gaps["astray"] = sum(
        each.server.aggregate not in ("", *aggregates[each.host])
        for each in running
        if each.host in aggregates
    )
    told = [
        text.format(counted(gaps[k], COUNTED.get(k, "server")))
        for k, text in GAPS.items()
        if gaps[k]
    ]
    return dataclasses.replace(
        history, hosts=found, gaps=[*history.hazards, *told, *catalogue.gaps()]
    )
