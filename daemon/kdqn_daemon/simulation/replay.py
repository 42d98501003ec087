"""Replays a case through a policy, which learns of each event only when it happens."""

import heapq
from typing import NamedTuple, Protocol

import numpy as np

from kdqn_daemon import progress
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.ranking import SEARCH_WIDTH, Query, Ranker
from kdqn_daemon.simulation import metrics
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS, Case, Floats, Indexes


class Arrival(NamedTuple):
    name: str
    size: Size
    project: str
    now: float


class Policy(Protocol):
    def choose(self, vm: Arrival, fitting: Indexes, free: Floats) -> int:
        """Return one of the fitting hosts; REJECTED if there is none. free has a row per host."""

    def left(self, name: str, when: float) -> None:
        """A VM that was placed has been deleted."""

    def measured(self, busy_cores: Floats, now: float) -> None:
        """Each host's demand for cores, every tick."""


class Learned:
    """The daemon's ranker, told of every outcome."""

    def __init__(
        self, case: Case, model: Model, strategy: str | Goal, search_width: int = SEARCH_WIDTH
    ) -> None:
        self.ranker = Ranker(model, search_width)
        self.ranker.set_hosts(case.fleet)
        if len(case.fleet) > search_width:
            from kdqn_daemon.placement import clustering  # scikit-learn takes a second to load

            self.ranker.set_clusters(clustering.fit(case.fleet))
        self.goals: list[Goal] = []  # at each tick
        self._strategy = strategy

    def choose(self, vm: Arrival, fitting: Indexes, free: Floats) -> int:
        ranker = self.ranker
        outlook = ranker.history.request(vm.size, vm.project, vm.now)
        if not len(fitting):
            ranker.feedback.note_rejection(vm.now)
            return REJECTED
        query = Query(vm.size, vm.project, outlook, self._strategy)
        host = int(fitting[ranker.rank(query, fitting, vm.now).order[0]])
        ranker.pool.add(vm.name, host, vm.size, vm.project, outlook.lasting, vm.now)
        ranker.history.started(vm.name, outlook, vm.now)
        return host

    def left(self, name: str, when: float) -> None:
        self.ranker.pool.remove(name)
        self.ranker.history.ended(name, when)

    def measured(self, busy_cores: Floats, now: float) -> None:
        self.ranker.measure(busy_cores, now)
        self.goals.append(self.ranker.goal(self._strategy))


class Outcome(NamedTuple):
    placed: Indexes  # each VM's host, or REJECTED
    metrics: metrics.Metrics
    times: list[float]  # of the ticks
    samples: list[metrics.Sample]
    used: Floats  # each host's vCPUs, memory and disk at the end


class _Cloud:
    def __init__(self, case: Case, policy: Policy) -> None:
        self.case, self.policy = case, policy
        self.capacity = case.capacity
        self.free = np.asfortranarray(self.capacity.copy())  # columns are compared whole
        self.placed = np.full(len(case.trace), REJECTED)
        self.leaving: list[tuple[float, int]] = []

    def arrive(self, vm: int, now: float) -> None:
        trace, free = self.case.trace, self.free
        size = Size(*trace.size[vm].tolist())
        fits = (free[:, 0] >= size[0]) & (free[:, 1] >= size[1]) & (free[:, 2] >= size[2])
        arrival = Arrival(trace.names[vm], size, trace.project[vm], now)
        host = self.placed[vm] = self.policy.choose(arrival, fits.nonzero()[0], free)
        if host != REJECTED:
            free[host] -= trace.size[vm]
            heapq.heappush(self.leaving, (float(trace.end[vm]), vm))

    def release(self, until: float) -> None:
        while self.leaving and self.leaving[0][0] <= until:
            when, vm = heapq.heappop(self.leaving)
            self.free[self.placed[vm]] += self.case.trace.size[vm]
            self.policy.left(self.case.trace.names[vm], when)

    def busy_cores(self, tick: int) -> Floats:
        trace, usage = self.case.trace, self.case.usage
        if usage is None:
            return self.capacity[:, 0] - self.free[:, 0]
        live = np.array([vm for _, vm in self.leaving], dtype=np.int64)
        busy = trace.size[live, 0] * usage[tick % len(usage), trace.series[live]]
        return np.bincount(self.placed[live], busy, len(self.free)).astype(np.float64)


def replay(case: Case, policy: Policy, label: str | None = None) -> Outcome:
    """Run the whole trace. With a label, show a progress bar."""
    cloud, trace, costs = _Cloud(case, policy), case.trace, case.running_costs
    times: list[float] = []
    samples = []
    tick = int(trace.start[0] // TICK_SECONDS) + 1

    def run_tick() -> None:
        nonlocal tick
        times.append(tick * TICK_SECONDS)
        cloud.release(times[-1])
        busy = cloud.busy_cores(tick)
        samples.append(metrics.sample(cloud.capacity, costs, cloud.capacity - cloud.free, busy))
        policy.measured(busy, times[-1])
        tick += 1

    for vm in progress.track(range(len(trace)), label or "", unit="VM", show=bool(label)):
        now = float(trace.start[vm])
        while tick * TICK_SECONDS < now:
            run_tick()
        cloud.release(now)
        cloud.arrive(vm, now)
    if tick * TICK_SECONDS == trace.start[-1]:
        run_tick()
    total = metrics.Sample(*np.reshape(samples, (-1, len(metrics.Sample._fields))).sum(axis=0))
    rejected = trace.size[cloud.placed == REJECTED, 0].sum()
    result = metrics.summarise(total, rejected, trace.size[:, 0].sum())
    return Outcome(cloud.placed, result, times, samples, cloud.capacity - cloud.free)
