"""The hosts, what runs on them, and their measured load."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement import features
from kdqn_daemon.placement.features import CAPACITY, RESIDENCE, ROW, USED

Table = NDArray[np.float32]  # a row for each field of features.Hosts, a column for each host
Rows = NDArray[np.intp]  # positions of hosts in the pool

AGEING_SECONDS = 900
PEAK_HALF_LIFE_SECONDS = 3 * 3600
ASSUMED_BUSY = 0.25  # busy cores per vCPU while nothing is measured


def _relative(values: Sequence[float | None] | NDArray[np.float64]) -> NDArray[np.float64]:
    """Return log ratios to the mean. An unknown value counts as the mean."""
    array = np.array(values, dtype=np.float64)
    known = array[np.isfinite(array)]
    if not known.sum():
        return np.zeros(len(array))
    return np.nan_to_num(np.log(np.clip(array / known.mean(), 0.4, 2.5)))


def empty_table(hosts: Sequence[HostFacts]) -> Table:
    table = np.zeros((len(ROW), len(hosts)), np.float32)
    if not hosts:
        return table
    sizes = np.array([(*h.size, h.cores) for h in hosts]).T
    sizes = np.maximum(sizes, 1e-3)  # features divide by them
    idle, peak, price = np.array(
        [(h.idle_watts, h.peak_watts, h.price_per_hour) for h in hosts], dtype=np.float64
    ).T
    table[CAPACITY], table[ROW.cores] = sizes[:3], sizes[3]
    table[ROW.idle_watts] = _relative(idle / sizes[0])
    table[ROW.dynamic_watts] = _relative((peak - idle) / sizes[3])
    table[ROW.price] = _relative(price / sizes[0])
    table[ROW.bulk] = 2 * _relative(sizes[0])
    return table


class Pool:
    def __init__(self) -> None:
        self.hosts: list[HostFacts] = []
        self.row_of: dict[str, int] = {}
        self.table = empty_table([])
        self.busy = ASSUMED_BUSY
        self.measured = np.zeros(0, bool)  # whose load is known
        self._measured_at = self._aged_at = 0.0
        # Running sums in double precision, so that a server that has left leaves no crumb.
        self._allocated, self._residence = np.zeros((0, 3)), np.zeros((0, 6))
        self._strangers = np.zeros((0, 3))
        self._servers: dict[str, tuple[int, Size, str, float, float]] = {}
        self._projects: dict[str, dict[int, float]] = {}

    def set_hosts(self, hosts: Sequence[HostFacts]) -> None:
        """Replace the inventory, keeping what is known of the hosts that remain."""
        old_hosts, old_table, old_measured = self.hosts, self.table, self.measured
        self.hosts = list({host.uuid: host for host in hosts}.values())
        self.row_of = {host.uuid: row for row, host in enumerate(self.hosts)}
        self.table = empty_table(self.hosts)
        self.measured = np.zeros(len(self.hosts), bool)
        self._allocated = np.zeros((len(self.hosts), 3))
        moved = {
            old: self.row_of[host.uuid]
            for old, host in enumerate(old_hosts)
            if host.uuid in self.row_of
        }
        servers, self._servers, self._projects = self._servers, {}, {}
        for server, (row, size, project, lasting, started) in servers.items():
            if row in moved:
                self._servers[server] = (moved[row], size, project, lasting, started)
                self._count(moved[row], size, project, 1)
        old_rows, new_rows = list(moved), list(moved.values())
        for changing in (USED, slice(ROW.excess_load, ROW.measured_cpu + 1)):
            self.table[changing, new_rows] = old_table[changing, old_rows]
        self.measured[new_rows] = old_measured[old_rows]
        self._strangers = np.maximum(self.table[USED].T - self._allocated, 0)
        self._sum_residence()

    def add(
        self, server: str, row: int, size: Size, project: str, lasting: float, started: float
    ) -> None:
        self.remove(server)
        self._servers[server] = resident = (row, size, project, lasting, started)
        self._apply(1, *resident)

    def rows_of(self, uuids: Sequence[str]) -> Rows:
        """Raises KeyError for an unknown host."""
        return np.fromiter(map(self.row_of.__getitem__, uuids), np.intp, len(uuids))

    def capacity_of(self, rows: Rows) -> NDArray[np.float32]:
        return self.table[CAPACITY].take(rows, axis=1).T

    def place_of(self, server: str) -> tuple[int, Size] | None:
        resident = self._servers.get(server)
        return resident[:2] if resident else None

    def remove(self, server: str) -> None:
        if resident := self._servers.pop(server, None):
            self._apply(-1, *resident)

    def _apply(
        self, sign: int, row: int, size: Size, project: str, lasting: float, started: float
    ) -> None:
        self._count(row, size, project, sign)
        age = max(self._aged_at - started, 0)
        terms = features.residence(size.vcpus, size.memory_mb, lasting, age)
        self._residence[row] += [sign * term for term in terms]
        self.table[RESIDENCE, row] = self._residence[row]
        self.table[USED, row] = self._allocated[row] + self._strangers[row]

    def report(self, rows: Rows, used: NDArray[np.float64]) -> None:
        """Take Nova's word for what these hosts hold, which may include servers unknown to us."""
        self.table[USED, rows] = used.T
        self._strangers[rows] = np.maximum(used - self._allocated.take(rows, axis=0), 0)

    def _count(self, row: int, size: Size, project: str, sign: int) -> None:
        self._allocated[row] += [sign * amount for amount in size]
        if project:
            rows = self._projects.setdefault(project, {})
            rows[row] = rows.get(row, 0) + sign * size.vcpus
            if rows[row] < 1e-6:
                del rows[row]
            if not rows:
                del self._projects[project]

    def age(self, now: float) -> None:
        """Revise, every AGEING_SECONDS, how likely each VM is to stay."""
        moment = now // AGEING_SECONDS * AGEING_SECONDS
        if moment != self._aged_at:
            self._aged_at = moment
            self._sum_residence()

    def _sum_residence(self) -> None:
        self._residence = np.zeros_like(self.table[RESIDENCE].T, dtype=np.float64)
        if self._servers:
            rows, sizes, _, lasting, started = zip(*self._servers.values(), strict=True)
            cpu, ram, _ = map(np.array, zip(*sizes, strict=True))
            ages = np.maximum(self._aged_at - np.array(started), 0)
            terms = features.residence(cpu, ram, np.array(lasting), ages)
            positions = np.array(rows)
            self._residence.T[:] = [np.bincount(positions, t, len(self.hosts)) for t in terms]
        self.table[RESIDENCE] = self._residence.T

    def measure(self, busy_cores: NDArray[np.float64], now: float) -> None:
        """Take each host's demand for cores; NaN is unknown."""
        self.measured = known = np.isfinite(busy_cores)
        used = self.table[ROW.cpu_used]
        allocated = float(used[known].sum())
        if allocated:
            self.busy = min(float(busy_cores[known].sum()) / allocated, 1.0)
        excess = np.where(known, busy_cores - self.busy * used, 0)
        keep = 0.5 ** (max(now - self._measured_at, 0) / PEAK_HALF_LIFE_SECONDS)
        self._measured_at = now
        self.table[ROW.excess_load] = excess
        peak = self.table[ROW.peak_excess_load]
        peak[:] = np.maximum(np.maximum(excess, 0), peak * keep)
        self.table[ROW.measured_cpu] = used

    def view(self, rows: Rows, project: str) -> Table:
        """Return a copy of these hosts' columns, as one project sees them."""
        own = self.table[ROW.project_cpu]
        own[:] = 0
        if held := self._projects.get(project):
            own[list(held)] = list(held.values())
        return self.table.take(rows, axis=1)
