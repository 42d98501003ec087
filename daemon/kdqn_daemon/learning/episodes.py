"""Cases as plain arrays for the compiled simulator, and many variations of one case."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kdqn_daemon.learning.lanes import WIDTH
from kdqn_daemon.placement import pool
from kdqn_daemon.placement.facts import Size
from kdqn_daemon.placement.features import CAPACITY, ROW
from kdqn_daemon.placement.history import History
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case, Floats, Indexes, Trace


class Episode(NamedTuple):
    table: pool.Table  # padded to whole lanes with hosts on which nothing fits
    hosts: int
    costs: Floats  # Case.running_costs
    start: Floats
    end: Floats
    leaving_order: Indexes
    vms: NDArray[np.float32]  # a features.Vm for each VM
    project: Indexes  # 0 is none
    series: Indexes
    usage: NDArray[np.float32]  # no rows when every vCPU is fully busy
    mixes: NDArray[np.float32]  # each History.mix in turn
    mix: Indexes  # which of them each VM met
    scored_from: float  # what comes earlier only fills the pool


def _foresee(trace: Trace, leaving_order: Indexes) -> tuple[Floats, NDArray[np.float32], Indexes]:
    """Run the daemon's History over a trace once, as if no VM were rejected."""
    history, outlooks, mix, gone = History(), [], [], 0
    mixes = [history.mix]
    leaving, ends = leaving_order.tolist(), trace.end.tolist()
    arrivals = zip(trace.start.tolist(), trace.size.tolist(), trace.project, strict=True)
    for vm, (now, size, project) in enumerate(arrivals):
        while leaving[gone] < vm and ends[leaving[gone]] <= now:
            history.ended(str(leaving[gone]), ends[leaving[gone]])
            gone += 1
        outlook = history.request(Size(*size), project, now)
        history.started(str(vm), outlook, now)
        if history.mix is not mixes[-1]:
            mixes.append(history.mix)
        outlooks.append(outlook[:2])
        mix.append(len(mixes) - 1)
    return np.array(outlooks), np.array(mixes), np.array(mix)


def prepare(case: Case, scored_from: float = 0) -> Episode:
    trace, hosts = case.trace, len(case.fleet)
    table = np.zeros((len(ROW), -(-hosts // WIDTH) * WIDTH), np.float32)
    table[CAPACITY] = table[ROW.cores] = 1e-3
    table[:, :hosts] = pool.empty_table(case.fleet)
    leaving_order = np.argsort(trace.end, kind="stable")
    outlooks, mixes, mix = _foresee(trace, leaving_order)
    numbers = {"": 0}
    return Episode(
        table,
        hosts,
        case.running_costs,
        np.ascontiguousarray(trace.start),
        np.ascontiguousarray(trace.end),
        leaving_order,
        np.column_stack([trace.size, outlooks]).astype(np.float32),
        np.array([numbers.setdefault(name, len(numbers)) for name in trace.project]),
        np.ascontiguousarray(trace.series),
        np.zeros((0, 1), np.float32) if case.usage is None else np.ascontiguousarray(case.usage),
        mixes,
        mix,
        float(scored_from),
    )


def _batches(trace: Trace) -> Indexes:
    """Number the groups of VMs that one project asked for at about one time."""
    numbers: dict[tuple[object, ...], int] = {}
    keys = zip(trace.project, (trace.start // 300).tolist(), trace.size[:, 0].tolist(), strict=True)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


class Variations:
    """Clouds like one case: fewer of its batches, in another mix, on more or fewer of its hosts."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._batch = _batches(case.trace)
        self._flavor = np.unique(case.trace.size, axis=0, return_inverse=True)[1].ravel()

    def draw(
        self, random: Generator, begin: float, finish: float, hosts: int, load: float
    ) -> Episode:
        """Return about that many hosts, filled to load at the peak between begin and finish."""
        case, trace = self._case, self._case.trace
        during = (trace.start <= finish) & ((trace.end > begin) | (trace.start >= begin))
        share = min(hosts / workload.hosts_needed(trace.take(during), case.fleet, load), 1)
        odds = share * random.lognormal(0, 0.4, self._flavor.max() + 1)[self._flavor]
        chosen = during & (random.random(self._batch.max() + 1)[self._batch] < odds)
        trace = trace.take(chosen if chosen.sum() > 100 else during)
        if case.usage is not None:
            trace = dataclasses.replace(
                trace, series=random.permutation(case.usage.shape[1])[trace.series]
            )
        count = max(round(workload.hosts_needed(trace, case.fleet, load)), 2)
        # Evenly through the fleet in order of size, so that each kind keeps its share.
        ranked = sorted(case.fleet, key=lambda host: (host.vcpus, host.memory_mb))
        picks = ((np.arange(count) + random.random()) * len(ranked) / count).astype(int)
        fleet = [ranked[pick] for pick in random.permutation(picks)]
        return prepare(Case(fleet, trace, case.usage), begin)
