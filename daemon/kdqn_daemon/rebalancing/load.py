"""The recent CPU load of hosts and servers, and how much of it is too much."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import usage
from kdqn_daemon.fleet.facts import Resident
from kdqn_daemon.fleet.load import ASSUMED_BUSY
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.rebalancing.moves import DONE, Record

SAMPLE_SECONDS = 300
SAMPLES = 72
# Each sample is a guess at the next hours: the latest ones most, but a spell may also return.
_AGES = np.arange(SAMPLES)
LATEST, USUAL = 0.5**_AGES / (0.5**_AGES).sum(), np.full(SAMPLES, 1 / SAMPLES)
# A measured share never passes 1, however many vCPUs wait, so the limit lies below that.
HOT = 0.9
# Where servers report what they wait for, real shortage shows, and nearing it counts for less.
NEARLY = 0.1


class Samples(NamedTuple):
    """Busy cores, SAMPLES of them with the latest first. NaN is unknown."""

    hosts: Amounts  # by row, and then by sample
    servers: Mapping[str, Amounts]  # of those that are measured singly


def since_moves(hosts: Amounts, newest: float, fleet: Fleet, past: Iterable[Record]) -> Amounts:
    """Drop each host's samples that began before its last move, when it held other servers."""
    changed = np.full(len(hosts), -np.inf)
    for record in past:
        for host in (record.move.source, record.move.destination):
            if record.state == DONE and record.ended and host in fleet.row_of:
                changed[fleet.row_of[host]] = max(changed[fleet.row_of[host]], record.ended)
    return np.where(newest - SAMPLE_SECONDS * (_AGES + 1) > changed[:, None], hosts, np.nan)


def _filled(samples: Amounts) -> Amounts:
    """Give each gap the mean of its series."""
    known = np.isfinite(samples)
    total = np.where(known, samples, 0).sum(axis=-1, keepdims=True)
    return np.where(known, samples, total / np.maximum(known.sum(axis=-1, keepdims=True), 1))


class Load:
    """A server that is not measured singly has its share, by vCPUs, of the rest of its host's.

    Where nothing is measured, every vCPU is as busy as placement assumes. Where only some hosts
    are, the others' vCPUs count as fully busy, so that nothing is piled on them blindly.
    """

    def __init__(self, fleet: Fleet, samples: Samples | None) -> None:
        vcpus = usage.sizes(fleet.usage.used)[0]
        self._limit = HOT * fleet.cores
        self._cores, self._servers = fleet.cores, {}
        self._nearly = NEARLY if samples and samples.servers else 1
        if samples is None:
            self.is_known: Mask = np.zeros(len(vcpus), bool)
            self._per_vcpu = np.full((len(vcpus), SAMPLES), ASSUMED_BUSY)
            self.hosts = self._per_vcpu * vcpus[:, None]
            return
        self.is_known = np.isfinite(samples.hosts[:, 0])
        measured, others = np.zeros(samples.hosts.shape), vcpus.copy()
        if names := [name for name in samples.servers if name in fleet.servers]:
            series = _filled(np.array([samples.servers[name] for name in names]))
            residents = [fleet.servers[name] for name in names]
            rows = fleet.rows_of([resident.host for resident in residents])
            np.add.at(measured, rows, series)
            np.subtract.at(others, rows, [resident.size.vcpus for resident in residents])
            self._servers = dict(zip(names, series, strict=True))
        rest = np.maximum(_filled(samples.hosts) - measured, 0)
        self._per_vcpu = np.minimum(rest / np.maximum(others, 1e-9)[:, None], 1)
        self._per_vcpu[~self.is_known] = 1
        self.hosts = measured + self._per_vcpu * others[:, None]

    def of(self, resident: Resident, row: int) -> Amounts:
        """row is the host on which the server was measured."""
        own = self._servers.get(resident.server.uuid)
        return self._per_vcpu[row] * resident.size.vcpus if own is None else own

    def excess(self, busy: Amounts, vcpus: Amounts, rows: usage.Rows | int) -> Amounts:
        """Return, by sample, the cores wanted above the limit on hosts that hold this much.

        No vCPU waits where each has a core of its own.
        """
        above = self._nearly * np.maximum(busy - self._limit[rows, None], 0)
        above += (1 - self._nearly) * np.maximum(busy - self._cores[rows, None], 0)
        return above * (vcpus > self._cores[rows])[..., None]

    def overload(self, busy: Amounts, vcpus: Amounts, rows: usage.Rows | int) -> Amounts:
        """Return the excess that is likely in the next hours."""
        return self.excess(busy, vcpus, rows) @ (LATEST + USUAL) / 2
