"""Cases as plain arrays for the compiled simulator."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.learning.lanes import WIDTH
from kdqn_daemon.placement.features import CAPACITY, FEATURES, OVERCOMMIT_FEATURES, ROW
from kdqn_daemon.placement.history import RequestHistory
from kdqn_daemon.placement.table import Table, empty
from kdqn_daemon.simulation.cases import Case, Floats, Indexes, Trace

FLAVORS = 16  # the most whose risk is measured
SURGE_SECONDS = 3600  # a surge is the live VMs of one flavor that came within this time


class Episode(NamedTuple):
    table: Table  # padded to whole lanes with hosts on which nothing fits
    hosts: int
    costs: Floats  # Case.running_costs
    start: Floats
    end: Floats
    leaving_order: Indexes
    vms: NDArray[np.float32]  # a features.Vm for each VM
    is_possible: NDArray[np.bool_]  # whether it would fit some host, if that were empty
    project: Indexes  # 0 is none
    series: Indexes
    usage: NDArray[np.float32]  # no rows when every vCPU is fully busy
    mixes: NDArray[np.float32]  # each RequestHistory.mix in turn
    mix: Indexes  # which of them each VM met
    # For the loss alone, since it knows the future. A row has a flavor's vCPUs, its memory, its
    # share of the vCPUs asked for, and how many places its usual surge takes.
    flavors: NDArray[np.float32]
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


def _foresee(
    trace: Trace, leaving_order: Indexes, is_possible: list[bool]
) -> tuple[Floats, NDArray[np.float32], Indexes]:
    """Run the daemon's RequestHistory over a trace once, as if no VM were rejected."""
    history, outlooks, mix, gone = RequestHistory(), [], [], 0
    mixes = [history.mix]
    leaving, ends = leaving_order.tolist(), trace.end.tolist()
    arrivals = zip(trace.start.tolist(), trace.size.tolist(), trace.project, strict=True)
    for vm, (now, size, project) in enumerate(arrivals):
        while leaving[gone] < vm and ends[leaving[gone]] <= now:
            history.ended(str(leaving[gone]), ends[leaving[gone]])
            gone += 1
        if is_possible[vm]:
            outlook = history.request(Size(*size), project, now)
            history.started(str(vm), outlook, now)
        else:
            outlook = history.outlook(Size(*size), project)
        if history.mix is not mixes[-1]:
            mixes.append(history.mix)
        outlooks.append(outlook[:2])
        mix.append(len(mixes) - 1)
    return np.array(outlooks), np.array(mixes), np.array(mix)


def prepare(case: Case, scored_from: float = 0) -> Episode:
    trace, hosts = case.trace, len(case.fleet)
    table = np.zeros((len(ROW), -(-hosts // WIDTH) * WIDTH), np.float32)
    table[CAPACITY] = table[ROW.cores] = 1e-3
    table[:, :hosts] = empty(case.fleet)
    leaving_order = np.argsort(trace.end, kind="stable")
    kinds = np.unique(case.capacity, axis=0)
    is_possible = np.any([(trace.size <= kind).all(axis=1) for kind in kinds], axis=0)
    outlooks, mixes, mix = _foresee(trace, leaving_order, is_possible.tolist())
    numbers = {"": 0}
    return Episode(
        table,
        hosts,
        case.running_costs,
        np.ascontiguousarray(trace.start),
        np.ascontiguousarray(trace.end),
        leaving_order,
        np.column_stack([trace.size, outlooks]).astype(np.float32),
        is_possible,
        np.array([numbers.setdefault(name, len(numbers)) for name in trace.project]),
        np.ascontiguousarray(trace.series),
        np.zeros((0, 1), np.float32) if case.usage is None else np.ascontiguousarray(case.usage),
        mixes,
        mix,
        np.zeros((0, 4), np.float32),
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


def with_risk(episode: Episode) -> Episode:
    """Have the replay measure, at every tick, how near each flavor is to being turned away.

    Rejections are so rare that a search would learn the luck of a few bursts.
    """
    shapes, flavor = np.unique(episode.vms[:, :2], axis=0, return_inverse=True)
    shares = np.bincount(flavor.ravel(), episode.vms[:, 0]) / episode.vms[:, 0].sum()
    rows = []
    for number in np.argsort(-shares, kind="stable")[:FLAVORS]:
        own = flavor.ravel() == number
        start = episode.start[own]
        counted_until = np.sort(np.minimum(episode.end[own], start + SURGE_SECONDS))
        earlier = np.arange(len(start)) - np.searchsorted(counted_until, start, "right")
        rows.append((*shapes[number], shares[number], 1 + np.maximum(earlier, 0).mean()))
    return episode._replace(flavors=np.array(rows, np.float32))
