"""Merges what Nova reports with each request into the pool's inventory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.placement.features import ROW
from kdqn_daemon.placement.pool import Rows
from kdqn_daemon.placement.ranking import Ranker
from nova_kdqn import protocol

Floats = NDArray[np.float64]

FIELD: Any = protocol.HostReport(*range(len(protocol.HOST_FIELDS)))
TOTALS = slice(FIELD.vcpus, FIELD.disk_gb + 1)
USED = slice(FIELD.vcpus_used, FIELD.disk_gb_used + 1)
RATIOS = slice(FIELD.cpu_ratio, FIELD.disk_ratio + 1)
STALE_LOAD_SECONDS = 600


class Candidates(NamedTuple):
    rows: Rows
    used: Floats  # by servers, without what each host reserves
    reports: Floats  # a column for each of protocol.HOST_FIELDS


class Inventory:
    """Hosts are those that the worker lists from Placement, and any others that Nova offers."""

    def __init__(self, ranker: Ranker) -> None:
        self.changes = 0
        self._ranker = ranker
        self._listed: dict[str, HostFacts] = {}
        self._is_listed = np.zeros(0, bool)  # for each row of the pool
        self._load: dict[str, float] = {}  # from Prometheus
        self._load_at = 0.0
        self._monitored: dict[str, tuple[float, float]] = {}  # from Nova: share, and when

    def set_hosts(self, hosts: Sequence[HostFacts]) -> None:
        listed = {host.uuid: host for host in hosts}
        if listed != self._listed or len(listed) != len(self._ranker.pool.hosts):
            self._listed = listed
            self._replace(hosts)

    def _replace(self, hosts: Sequence[HostFacts]) -> None:
        self._ranker.set_hosts(hosts)
        self._is_listed = np.array([h.uuid in self._listed for h in self._ranker.pool.hosts], bool)
        self.changes += 1

    def candidates(self, request: protocol.Request, packed: bytes, now: float) -> Candidates:
        pool = self._ranker.pool
        reports = np.frombuffer(packed, "<f4").reshape(len(request.hosts), -1)
        if not (np.abs(reports[:, : FIELD.busy]) < 1e12).all():
            raise protocol.ProtocolError("a host report is not a finite number")
        reports = np.asfortranarray(np.maximum(reports, 0), np.float64)
        try:
            rows = pool.rows_of(request.hosts)
            resized = np.abs(pool.capacity_of(rows) - reports[:, TOTALS]).max(axis=1) > 0.01
            is_news = (resized & ~self._is_listed[rows]).any()
        except KeyError:
            is_news = True
        if is_news:
            self._learn_hosts(request, reports)
            rows = pool.rows_of(request.hosts)
        # Placement's capacity leaves out what a host reserves; Nova counts that as used.
        hidden = np.maximum(reports[:, TOTALS] - pool.capacity_of(rows), 0)
        used = np.maximum(reports[:, USED] - hidden / np.maximum(reports[:, RATIOS], 0.01), 0)
        used[reports[:, FIELD.instances] == 0] = 0
        for place in np.flatnonzero(reports[:, FIELD.busy] <= 1).tolist():
            self._monitored[request.hosts[place]] = reports[place, FIELD.busy], now
        return Candidates(rows, used, reports)

    def _learn_hosts(self, request: protocol.Request, reports: Floats) -> None:
        known = self._ranker.pool.hosts
        if len(known) > protocol.MAX_HOSTS:
            known = list(self._listed.values())
        sizes = reports[:, : FIELD.disk_gb + 1].tolist()
        offered = zip(request.hosts, request.names, sizes, strict=True)
        unlisted = [
            HostFacts(u, name, size[0], resources.plain(*size[1:]))
            for u, name, size in offered
            if u not in self._listed
        ]
        self._replace([*known, *unlisted])

    def set_load(self, busy: dict[str, float], now: float) -> None:
        self._load, self._load_at = busy, now
        self.measure(now)

    def measure(self, now: float) -> None:
        """Give the ranker the load that is still fresh, Prometheus's before Nova's."""
        oldest, pool = now - STALE_LOAD_SECONDS, self._ranker.pool
        self._monitored = {u: seen for u, seen in self._monitored.items() if seen[1] > oldest}
        shares = {uuid: share for uuid, (share, _) in self._monitored.items()}
        shares.update(self._load if self._load_at > oldest else {})
        busy = np.array([shares.get(host.uuid) for host in pool.hosts], dtype=np.float64)
        self._ranker.measure(np.maximum(busy, 0) * pool.table[ROW.cores], now)

    def lacking_inputs(self) -> dict[str, str]:
        """Return, by objective, what is unknown for how many hosts."""
        pool = self._ranker.pool
        unknown = {
            "performance": ("measured load", int((~pool.measured).sum())),
            "energy": ("watts", sum(None in (h.idle_watts, h.peak_watts) for h in pool.hosts)),
            "cost": ("price", sum(host.price_per_hour is None for host in pool.hosts)),
        }
        return {
            objective: f"no {what} for {count} of {len(pool.hosts)} hosts"
            for objective, (what, count) in unknown.items()
            if count
        }
