"""The recent CPU load of hosts and servers, and how much of it is too much."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from kdqn_daemon.fleet import usage
from kdqn_daemon.fleet.history import SAMPLE_SECONDS, SAMPLES, Samples
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.rebalancing.moves import MoveState, Record

# Each sample is a guess at the next hours: the latest ones most, but a spell may also return.
_AGES = np.arange(SAMPLES)
LATEST, USUAL = 0.5**_AGES / (0.5**_AGES).sum(), np.full(SAMPLES, 1 / SAMPLES)
# A measured share never passes 1, however many vCPUs wait, so the limit lies below that.
HOT = 0.9
# Where servers report what they wait for, real shortage shows, and nearing it counts for less.
NEARLY = 0.1
WAITING = 1.05  # servers that ask for this many times their host's cores must report waiting
STEADY_SAMPLES = 3  # load that no server explains is the host's own once it has lasted so long


class ByServer(Mapping[str, Amounts]):
    """Samples.servers as one table. A dict of its rows would take most of a replay's time."""

    def __init__(self, names: Sequence[str], table: Amounts) -> None:
        self._names, self._table = names, table

    @classmethod
    def table_of(cls, servers: Mapping[str, Amounts]) -> Amounts:
        if isinstance(servers, cls):
            return servers._table
        return np.array([*servers.values()], float).reshape(-1, SAMPLES)

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self._names, range(len(self)), strict=True))

    def __getitem__(self, name: str) -> Amounts:
        return self._table[self._rows[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def since_moves(samples: Samples, newest: float, fleet: Fleet, past: Iterable[Record]) -> Samples:
    """Mend each host's samples from before a move, when it held other servers, or drop them."""
    hosts, began = samples.hosts.copy(), newest - SAMPLE_SECONDS * (_AGES + 1)
    oldest = float(began[-1])
    for record in past:
        if not record.ended or record.ended < oldest or record.state != MoveState.DONE:
            continue
        move, is_older = record.move, began <= record.ended
        own = _filled(samples.servers[move.server]) if move.server in samples.servers else None
        for host, sign in ((move.source, -1), (move.destination, 1)):
            if (row := fleet.row_of.get(host)) is not None:
                hosts[row, is_older] += np.nan if own is None else sign * own[is_older]
    return Samples(np.maximum(hosts, 0), samples.servers, samples.hosts[:, 0])


def _filled(samples: Amounts) -> Amounts:
    """Give each gap the mean of its series."""
    if (known := np.isfinite(samples)).all():
        return samples
    total = np.where(known, samples, 0).sum(axis=-1, keepdims=True)
    return np.where(known, samples, total / np.maximum(known.sum(axis=-1, keepdims=True), 1))


class Load:
    """A server that is not measured singly has its share, by vCPUs, of the rest of its host's.

    Unknown load is never cool: there, every vCPU counts as fully busy.
    """

    def __init__(self, fleet: Fleet, samples: Samples | None) -> None:
        from kdqn_daemon.fleet import compiled  # numba takes half a second to load

        vcpus = usage.sizes(fleet.usage.used)[0]
        self._limit, self._cores = HOT * fleet.cores, fleet.cores
        self.is_measured = samples is not None
        samples = samples or Samples(np.full((len(vcpus), SAMPLES), np.nan), {})
        self.is_known: Mask = np.isfinite(samples.hosts[:, 0])
        self._servers, series = samples.servers, ByServer.table_of(samples.servers)
        rows, own_vcpus = fleet.roster.of(samples.servers)
        measured = compiled.sum_by_host(series, rows, len(vcpus))
        others = vcpus - np.bincount(rows + 1, own_vcpus, len(vcpus) + 1)[1:]
        self._nearly = NEARLY if (measured > WAITING * self._cores[:, None]).any() else 1
        rest = np.maximum(_filled(samples.hosts) - measured, 0)
        self._per_vcpu = np.minimum(rest / np.maximum(others, 1e-9)[:, None], 1)
        self._per_vcpu[~self.is_known] = 1
        last = samples.hosts[:, 0]
        if samples.before_moves is not None:
            last = np.where(self.is_known, last, samples.before_moves)
        steady = np.where(
            self.is_known, rest[:, :STEADY_SAMPLES].min(axis=1), last - measured[:, 0]
        )
        own = np.fmax(steady - others, 0)  # such as Ceph's, or a backup's
        self.hosts = measured + self._per_vcpu * others[:, None] + own[:, None]
        self._own = np.maximum(own - (self._cores - self._limit), 0)
        is_awake = ~fleet.among(fleet.asleep)
        # These take no server: they are hot, or should have a figure and have none.
        self.is_closed: Mask = ~(last <= self._limit) & is_awake & self.is_measured

    def of(self, resident: Resident, row: int) -> Amounts:
        """row is the host on which the server was measured."""
        own = self._servers.get(resident.server.uuid)
        return self._per_vcpu[row] * resident.size.vcpus if own is None else _filled(own)

    def shares_cores(self, vcpus: Amounts, rows: usage.Rows | int | slice = slice(None)) -> Mask:
        """No vCPU waits where each has a core of its own."""
        return vcpus + self._own[rows] > self._cores[rows]

    def excess(self, busy: Amounts, vcpus: Amounts, rows: usage.Rows | int) -> Amounts:
        """Return, by sample, the cores wanted above the limit on hosts that hold this much."""
        above = self._nearly * np.maximum(busy - self._limit[rows, None], 0)
        above += (1 - self._nearly) * np.maximum(busy - self._cores[rows, None], 0)
        return above * self.shares_cores(vcpus, rows)[..., None]

    def overload(self, busy: Amounts, vcpus: Amounts, rows: usage.Rows | int) -> Amounts:
        """Return the excess that is likely in the next hours."""
        return self.excess(busy, vcpus, rows) @ (LATEST + USUAL) / 2
