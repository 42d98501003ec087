"""Cases as plain arrays for the compiled simulator, and many variations of one case."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kdqn_daemon.learning.lanes import WIDTH
from kdqn_daemon.placement import pool
from kdqn_daemon.placement.facts import Size
from kdqn_daemon.placement.features import CAPACITY, FEATURES, OVERCOMMIT_FEATURES, ROW
from kdqn_daemon.placement.history import History
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case, Floats, Indexes, Trace

MIX_SPREAD = 1.6  # the most by which a flavor's share varies, as a log deviation
EPOCHS = 4  # stretches of an episode, each with its own mix and rate
COPIES = 8  # the most times that one batch comes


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

    @property
    def is_overcommitted(self) -> bool:
        return bool((self.table[ROW.cpu_capacity] > self.table[ROW.cores]).any())

    @property
    def silent_features(self) -> list[int]:
        """Return the places, in FEATURES, of those that are always 0 here."""
        silent = [] if self.is_overcommitted else [*OVERCOMMIT_FEATURES]
        silent += [] if self.vms[:, 2].any() else ["disk_pressure"]
        return [FEATURES.index(feature) for feature in silent]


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


def with_busier_tenants(episode: Episode, random: Generator) -> Episode:
    """Deal the usage series out again, and the busy ones more often.

    Most starving comes from a large batch that turns out busy, which is too rare to learn from.
    """
    if not len(episode.usage):
        return episode
    odds = episode.usage.max(axis=0).astype(np.float64) + 0.1
    dealt = random.choice(len(odds), len(odds), p=odds / odds.sum())
    return episode._replace(series=dealt[episode.series])


def _batches(trace: Trace) -> Indexes:
    """Number the groups of VMs that one project asked for at about one time."""
    numbers: dict[tuple[object, ...], int] = {}
    keys = zip(trace.project, (trace.start // 300).tolist(), trace.size[:, 0].tolist(), strict=True)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


class Variations:
    """Clouds like one case: its batches drawn anew, in a shifting mix, on more or fewer hosts.

    A trace shows one mix of flavors and one run of ups and downs, and next month will show
    another. A model tuned on the trace as it stands would learn that history by heart.
    """

    def __init__(self, case: Case) -> None:
        self._case = case
        self._batch = _batches(case.trace)
        self._flavor = np.unique(case.trace.size, axis=0, return_inverse=True)[1].ravel()

    def _resample(self, random: Generator, begin: float, finish: float, share: float) -> Trace:
        trace, span = self._case.trace, finish - begin + 1
        arrives = (trace.start >= begin) & (trace.start <= finish)
        lingers = (trace.start < begin) & (trace.end > begin)
        spread = random.uniform(0, MIX_SPREAD)
        flavors = self._flavor.max() + 1
        favour = random.lognormal(0, spread, (flavors, 1)) * random.lognormal(
            0, spread / 2, (flavors, EPOCHS)
        )
        favour *= random.lognormal(0, spread / 2, EPOCHS)
        odds = favour.mean(axis=1)[self._flavor]
        work = trace.size[:, 0] * (np.minimum(trace.end, finish) - trace.start + 1) * arrives
        favour *= share / np.average(odds, weights=work + 1e-9)

        # The trace as it came, then copies of it whose batches come at other times.
        parts, batches = [], self._batch.max() + 1
        for copy in range(min(int(favour.max()) + 1, COPIES)):
            shift = random.uniform(0, span, batches)[self._batch] * bool(copy)
            start = np.where(arrives, begin + (trace.start - begin + shift) % span, trace.start)
            epoch = np.clip((start - begin) / span * EPOCHS, 0, EPOCHS - 1).astype(int)
            lucky = random.random(batches)[self._batch] < favour[self._flavor, epoch] - copy
            chosen = lucky & (arrives if copy else arrives | lingers)
            moved = dataclasses.replace(trace, start=start, end=trace.end + start - trace.start)
            parts.append(moved.take(chosen))
        drawn = Trace.merged(parts)
        return drawn if (drawn.start >= begin).sum() > 100 else trace.take(arrives | lingers)

    def draw(
        self, random: Generator, begin: float, finish: float, hosts: int, load: float
    ) -> Episode:
        """Return about that many hosts, filled to load at the peak between begin and finish."""
        case = self._case
        during = (case.trace.start <= finish) & (case.trace.end >= begin)
        share = min(hosts / workload.hosts_needed(case.trace.take(during), case.fleet, load), 1.5)
        trace = self._resample(random, begin, finish, share)
        if case.usage is not None:
            trace = dataclasses.replace(
                trace, series=random.permutation(case.usage.shape[1])[trace.series]
            )
        needed = workload.hosts_needed(trace, case.fleet, load)
        count = round(np.clip(needed, 2, max(4 * hosts, 2 * len(case.fleet))))
        # Evenly through the fleet in order of size, so that each kind keeps its share.
        ranked = sorted(case.fleet, key=lambda host: (host.vcpus, host.memory_mb))
        picks = ((np.arange(count) + random.random()) * len(ranked) / count).astype(int)
        fleet = [ranked[pick] for pick in random.permutation(picks)]
        return prepare(Case(fleet, trace, case.usage), begin)
