"""Replays a case through a policy, which learns of each event only when it happens."""

import abc
import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import fit, resources, usage
from kdqn_daemon.fleet.demand import Demand
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement import tiers
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.ranking import SEARCH_WIDTH
from kdqn_daemon.power.limits import Limits as PowerLimits
from kdqn_daemon.simulation import metrics
from kdqn_daemon.simulation.cases import REJECTED, TICK_SECONDS, Case, Floats, Indexes
from kdqn_daemon.simulation.moving import Measurement, Migrations, Mover
from kdqn_daemon.simulation.sleeping import Power

TOLD_EVERY = 100  # VMs


class Policy(abc.ABC):
    """Chooses hosts, and keeps the fleet that the replay runs on."""

    def __init__(self, case: Case) -> None:
        self.fleet = Fleet(case.fleet)
        self.for_sleep: tiers.ForSleep | None = None
        self.goals: list[Goal] = []  # at each tick, if it has any
        self._passing: dict[str, tuple[int, resources.Resources]] = {}  # rows and claims

    @abc.abstractmethod
    def choose(self, server: Server, fitting: Indexes, now: float) -> int:
        """Return one of the fitting rows."""

    @abc.abstractmethod
    def measured(self, busy_cores: Floats, now: float) -> None:
        """Take each host's demand for cores, every tick."""

    def placed(self, server: Server, row: int, now: float) -> None:
        self.fleet.place(server, row, now)

    def inherited(self, server: Server, row: int, now: float, stays: bool) -> None:
        """Someone else placed the server, before the takeover.

        Unless it stays until then, nothing is decided about it, so the fleet only counts its room.
        """
        if stays:
            self.placed(server, row, now)
        else:
            self._passing[server.uuid] = row, (claim := fit.claim(self.fleet, server, row))
            self.fleet.usage.change(row, claim, 1, 1)

    def rejected(self, server: Server, now: float) -> None:  # noqa: B027
        """The server fits no host."""

    def deleted(self, server: str, when: float) -> None:
        if server in self._passing:
            self.fleet.usage.change(*self._passing.pop(server), -1, -1)
        else:
            self.fleet.cancel(server)
            self.fleet.remove(server)


class Learned(Policy):
    """The daemon's own code, told of every outcome at once."""

    def __init__(
        self, case: Case, model: Model, strategy: str | Goal, search_width: int = SEARCH_WIDTH
    ) -> None:
        super().__init__(case)
        self.lifecycle = Lifecycle(self.fleet, model, search_width)
        if len(case.fleet) > search_width:
            from kdqn_daemon.placement import clustering  # scikit-learn takes a second to load

            self.lifecycle.use_clusters(clustering.fit(case.fleet))
        self._strategy = strategy

    def choose(self, server: Server, fitting: Indexes, now: float) -> int:
        self._outlook = self.lifecycle.requested(server, now)
        empties_hosts = self.for_sleep and self.lifecycle.own_goal(self._strategy).empties_hosts
        asked = self.for_sleep if empties_hosts else None
        packs = self.lifecycle.packs_devices(self._strategy)
        rows = tiers.best(tiers.of_replay(self.fleet, server, fitting, asked, packs), fitting)
        return int(
            rows[self.lifecycle.rank(server, self._outlook, self._strategy, rows, now).order[0]]
        )

    def measured(self, busy_cores: Floats, now: float) -> None:
        self.lifecycle.measured(busy_cores, now)
        self.goals.append(self.lifecycle.goal(self._strategy))

    def placed(self, server: Server, row: int, now: float) -> None:
        self.lifecycle.placed(server, row, now, now, self._outlook)

    def inherited(self, server: Server, row: int, now: float, stays: bool) -> None:
        self._outlook = self.lifecycle.requested(server, now)
        self.lifecycle.history.started(server.uuid, self._outlook, now)
        super().inherited(server, row, now, stays)

    def rejected(self, server: Server, now: float) -> None:
        self.lifecycle.rejected(server, now)

    def deleted(self, server: str, when: float) -> None:
        super().deleted(server, when)
        self.lifecycle.history.ended(server, when)


class Action(NamedTuple):
    time: float
    action: str  # "place", "move", "sleep" or "wake"
    vm: int | None
    row: int  # of the host, or REJECTED


class Outcome(NamedTuple):
    placed: Indexes  # the host on which each VM booted, or REJECTED
    metrics: metrics.Metrics
    times: list[float]  # of the ticks
    samples: list[metrics.Sample]
    used: Floats  # each host's vCPUs, memory and disk at the end
    actions: list[Action]  # from the takeover on
    rejected_gpu_pct: float | None  # of the requested GPUs, if any were
    fleet: Fleet | None = None  # as a replay left it
    goals: Sequence[Goal] = ()  # at each of those ticks

    @property
    def moves(self) -> int:
        return sum(each.action == "move" for each in self.actions)

    @property
    def asleep_hosts(self) -> float:
        """The mean."""
        total = metrics.total(self.samples)
        return round(float(total.asleep_hosts / max(total.ticks, 1)), 1)

    @property
    def wakes(self) -> int:
        return sum(each.action == "wake" for each in self.actions)


class _Cloud:
    def __init__(
        self, case: Case, policy: Policy, mover: Mover | None, power: PowerLimits | None
    ) -> None:
        self.case, self.policy, self.mover = case, policy, mover
        self._began = float(case.trace.start[0])
        start = max(case.takeover or 0, self._began)
        self._demand, self._has_planner = Demand(self._began), bool(mover or power)
        self.migrations = mover and Migrations(policy.fleet, mover, self._demand, start)
        self.power = power and Power(policy.fleet, power, self._demand, start)
        self.placed = np.full(len(case.trace), REJECTED)
        self.host_of = self.placed.copy()
        self._runs = np.zeros(len(case.trace), bool)
        self.leaving: list[tuple[float, int, Server]] = []
        self.actions: list[Action] = []
        self._row_named = {host.name: row for row, host in enumerate(case.fleet)}

    @property
    def used(self) -> Floats:
        return usage.sizes(self.policy.fleet.usage.used).T

    def arrive(self, vm: int, now: float) -> None:
        trace, policy, takeover = self.case.trace, self.policy, self.case.takeover or 0
        server, end = trace.server(vm), trace.end.item(vm)
        # An export starts with all that ran already, which is no burst.
        if is_demand := self._has_planner and now > self._began:
            self._demand.requested(server, now)
        if is_history := now < takeover:
            row = self._row_named.get(trace.host[vm], REJECTED)
        else:
            fitting = self._candidates(server)
            row = policy.choose(server, fitting, now) if len(fitting) else REJECTED
            self.actions.append(Action(now, "place", vm, row))
        if row == REJECTED:
            policy.rejected(server, now)
            if is_demand and self.power:
                self._demand.rejected(server, now)
                self.power.hear_of_rejection(now)
            return
        self.placed[vm], self.host_of[vm], self._runs[vm] = row, row, True
        if is_history:
            policy.inherited(server, row, now, stays=end >= takeover)
        else:
            policy.placed(server, row, now)
        heapq.heappush(self.leaving, (end, vm, server))

    def _candidates(self, server: Server) -> Indexes:
        """A host that is being emptied is offered only when no other fits."""
        fleet = self.policy.fleet
        fitting = fit.hosts(fleet, server)
        if self.migrations and self.migrations.keep_off:
            others = fitting & ~fleet.among(self.migrations.keep_off)
            fitting = others if others.any() else fitting
        return fitting.nonzero()[0]

    def advance(self, until: float) -> None:
        """End what is due by then, and start the moves and power changes due before it."""
        migrations, power, row_of = self.migrations, self.power, self.policy.fleet.row_of
        while migrations or power:
            now = min(migrations.next_event if migrations else until, until)
            now = min(power.next_event if power else now, now)
            self._release(now)
            for move in migrations.finish(now) if migrations else ():
                self.host_of[int(move.server)] = row_of[move.destination]
            if power:
                power.finish(now)
            if now == until:
                return
            for move in migrations.start(now) if migrations else ():
                self.actions.append(Action(now, "move", int(move.server), row_of[move.destination]))
            if power:
                changed = power.start(now, migrations.awaited if migrations else set())
                self.actions += [Action(now, action, None, row) for action, row in changed]
                self.policy.for_sleep = power.for_sleep
                if self.mover:
                    self.mover.surplus = power.for_sleep.surplus
        self._release(until)

    def _release(self, until: float) -> None:
        while self.leaving and self.leaving[0][0] <= until:
            when, vm, server = heapq.heappop(self.leaving)
            if self.power:
                self._demand.deleted(server, when)
            self._runs[vm] = False
            self.policy.deleted(server.uuid, when)

    def busy_cores(self, tick: int) -> Floats:
        trace, shares = self.case.trace, self.case.usage
        mover = self.mover if self.mover and self.mover.needs_load else None
        if shares is None and not mover:
            return self.used[:, 0]
        (live,) = self._runs.nonzero()
        busy = trace.size[live, 0]
        if shares is not None:
            busy = busy * shares[tick % len(shares), trace.series[live]]
        hosts = np.bincount(self.host_of[live], busy, len(self.case.fleet)).astype(np.float64)
        if mover:
            mover.measured(Measurement(hosts, live, busy), tick * TICK_SECONDS)
        return hosts


def replay(
    case: Case,
    policy: Policy,
    tell: Callable[[int], object] | None = None,
    mover: Mover | None = None,
    power: PowerLimits | None = None,
) -> Outcome:
    """Run the whole trace. tell hears how many VMs are done. With power, empty hosts may sleep."""
    cloud, trace = _Cloud(case, policy, mover, power), case.trace
    capacity, costs = case.capacity, case.running_costs
    times: list[float] = []
    samples = []
    tick = int(trace.start[0] // TICK_SECONDS) + 1
    awake = None if case.takeover is None else np.ones(len(case.fleet), bool)
    awake = cloud.power.powered if cloud.power else awake

    def run_tick() -> None:
        nonlocal tick
        moment = tick * TICK_SECONDS
        cloud.advance(moment)
        busy = cloud.busy_cores(tick)
        if moment > (case.takeover or 0):
            times.append(moment)
            samples.append(metrics.sample(capacity, costs, cloud.used, busy, awake))
        policy.measured(busy, moment)
        tick += 1

    for vm in range(len(trace)):
        if tell and not (len(trace) - 1 - vm) % TOLD_EVERY:
            tell(vm + 1)
        now = trace.start.item(vm)
        while tick * TICK_SECONDS < now:
            run_tick()
        cloud.advance(now)
        cloud.arrive(vm, now)
    if tick * TICK_SECONDS == trace.start[-1] and case.takeover is None:
        run_tick()
    total = metrics.total(samples)
    counted, lost = trace.start >= (case.takeover or 0), cloud.placed == REJECTED
    vcpus, gpus = trace.size[:, 0] * counted, trace.amounts(resources.GPU) * counted
    result = metrics.summarise(total, vcpus[lost].sum(), vcpus.sum())
    gpus_lost = float(100 * gpus[lost].sum() / gpus.sum()) if gpus.any() else None
    end = (
        cloud.used,
        cloud.actions,
        gpus_lost,
        policy.fleet,
        policy.goals[len(policy.goals) - len(times) :],
    )
    return Outcome(cloud.placed, result, times, samples, *end)
