"""The jobs that plan moves, carry them out, and keep placement off the hosts that they empty."""

import dataclasses
import time
from collections.abc import Callable

import sqlalchemy as sa

from kdqn_daemon.actions import exclusions, planning
from kdqn_daemon.actions.mover import Mover
from kdqn_daemon.cloud import bmcs
from kdqn_daemon.cloud.live_migration import LiveMigrations
from kdqn_daemon.collector import load
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.history import History
from kdqn_daemon.placement.tiers import ForSleep, Wishes
from kdqn_daemon.power import surplus
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.rebalancing import from_history, limits, moves, planner
from kdqn_daemon.rebalancing.moves import Origin
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.rebalancing.rounds import Stage
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import hosts as stored_hosts
from kdqn_daemon.store import models, power, proposals, rounds
from kdqn_daemon.store import moves as store
from kdqn_daemon.store.moves import RebalancerState as State
from kdqn_daemon.store.moves import Verdict
from kdqn_daemon.store.proposals import Proposal, ProposalState
from kdqn_daemon.worker import proposing
from kdqn_daemon.worker.context import Context

FRESH_SECONDS = 900  # the longest from the start of a read to its plan
HEARTBEAT_SECONDS = 30
RETRY_SECONDS = 60
OVERTAKEN = Verdict(State.IDLE, "its last plan was overtaken")
OUTSIDE_WINDOWS = Verdict(State.WAITING, "it is outside the time windows")


class Planning:
    """The leader's. It plans a batch, and the next one as soon as some of that has moved."""

    def __init__(self, context: Context, clock: Callable[[], float] = time.time) -> None:
        self._context, self._conf, self._clock = context, context.conf, clock
        self._bmcs = bmcs.File(context.conf)
        self._planned = self._due = self._saved_at = 0.0
        self._verdict = self._saved = Verdict(State.IDLE, "it has not planned yet")
        self._asks = self._conf.rebalancing.mode == "approve"
        self._proposal: Proposal | None = None  # the open one

    def __call__(self) -> str:
        verdict, now = self._held_back() or self._plan_if_due(), self._clock()
        if verdict != self._saved or abs(now - self._saved_at) > HEARTBEAT_SECONDS:
            with self._context.database.writing() as connection:
                store.save_verdict(connection, now, verdict)
            self._saved, self._saved_at = verdict, now
        if verdict.state == State.BLIND:
            raise KdqnError(verdict.reason)
        return f"{verdict.state}: {verdict.reason}"

    def _held_back(self) -> Verdict | None:
        with self._context.database.reading() as connection:
            switches, under_way = store.switches(connection), store.under_way(connection)
            if rounds.is_active(connection):
                return Verdict(State.WAITING, "a maintenance round is under way")
            if self._asks and (proposal := proposals.open_one(connection)) != self._proposal:
                self._proposal, self._due = proposal, 0  # someone has decided
        if switches.stopped:
            return Verdict(State.STOPPED, switches.stopped)
        if switches.paused:
            return Verdict(State.PAUSED, switches.paused_by)
        if under_way:
            self._due = min(self._due, self._clock() + min(self._conf.rebalancing.interval, 5))
            return Verdict(State.MOVING, f"{len(under_way)} moves are open")
        # A plan for the night can be proposed and approved by day.
        is_closed = not options.is_in_window(self._conf, self._clock())
        return OUTSIDE_WINDOWS if is_closed and not self._asks else None

    def _plan_if_due(self) -> Verdict:
        interval, now = self._conf.rebalancing.interval, self._clock()
        if not 0 < self._due - now <= interval:  # the clock may have been set back
            self._due = now + interval
            try:
                self._verdict = self._plan(now)
            except KdqnError as error:
                self._verdict = Verdict(State.BLIND, str(error))
                self._due = now + min(interval, RETRY_SECONDS)
        return self._verdict

    def _plan(self, began: float) -> Verdict:
        conf, database, allowed = self._conf, self._context.database, options.limits(self._conf)
        with database.reading() as connection:
            model = models.load_in_use(connection, conf.placement.model_path)
        how = planning.placing(conf, model, need_daemon=True)
        # In shadow mode Nova places by its own rules, and would undo the moves.
        only_recorded = conf.rebalancing.mode == "record" or how.is_shadow
        with database.reading() as connection:
            records = store.remembered(connection, began, with_recorded=only_recorded)
            last = store.latest(connection, 1)
            recent = proposals.since(connection, began - conf.rebalancing.approval_hours * 3600)
        if limits.restraints(records, allowed, began).spent >= allowed.moves_per_day:
            return Verdict(State.WAITING, "the day's moves are spent")
        history = load.with_recent(self._context.collection.history(), conf)
        history, allowed = exclusions.resolved(history, conf, self._context.cloud)
        if history.hazards:
            raise KdqnError(history.hazards[0])
        given = self._with_sleep(from_history.planning_input(history, how, allowed, records))
        asks = self._asks and not only_recorded
        if asks:
            given = proposing.without_rejected(given, recent, began)
        plan = planner.plan(given, in_batches=not asks)
        if (now := self._clock()) - began > FRESH_SECONDS:
            raise KdqnError(f"Reading the cloud took over {FRESH_SECONDS} s, so the plan is stale")
        why = [*plan.shortfalls, *({load.NO_SERVER_LOAD} & {*history.gaps})]
        idle = Verdict(State.IDLE, " ".join(["no move is planned.", *why]))
        if asks and (self._proposal or plan.moves):
            return self._ask(plan, history, last) or idle
        if not plan.moves:
            return idle
        with database.writing() as connection:
            if self._is_overtaken(connection, last):
                return OVERTAKEN
            names = _names(history)
            store.add(
                connection, plan.moves, names, Origin.DAEMON, now, only_recorded=only_recorded
            )
        if only_recorded:
            return Verdict(State.RECORDING, f"it would have moved {len(plan.moves)} servers")
        return Verdict(State.MOVING, f"{len(plan.moves)} moves are open")

    def _with_sleep(self, given: PlanningInput) -> PlanningInput:
        """Emptying a host saves no energy unless it can then sleep."""
        power_options = self._conf.power
        with self._context.database.reading() as connection:
            asked = _for_sleep(self._context, connection)
            states = power.present(connection) if power_options.mode == "sleep" else {}
        listed = self._bmcs() if power_options.mode != "off" else {}
        marked = {host.uuid for host in given.fleet.hosts if host.name in listed}
        can_sleep = surplus.can_sleep(given.fleet, marked, power_options.spare_hosts)
        can_wake = {host for host, each in states.items() if each.state == PowerState.ASLEEP}
        return dataclasses.replace(
            given, surplus=set(asked.surplus), can_sleep=can_sleep, can_wake=can_wake
        )

    def _ask(
        self, plan: planner.PlannedMoves, history: History, last: list[store.Stored]
    ) -> Verdict | None:
        """Keep, start or drop the open proposal. If none is left, propose this plan."""
        now, old = self._clock(), self._proposal
        held, stale = proposing.recheck(old, plan, now) if old else ([], "")
        hours = self._conf.rebalancing.approval_hours
        new = proposing.proposal_of(plan, now, hours) if plan.moves and not held else None
        with self._context.database.writing() as connection:
            if self._is_overtaken(connection, last) or proposals.open_one(connection) != old:
                return OVERTAKEN
            if old and stale:
                proposing.record(connection, old, ProposalState.EXPIRED, stale)
            elif old and old.state == ProposalState.APPROVED:
                if not options.is_in_window(self._conf, now):
                    return OUTSIDE_WINDOWS
                store.add(connection, held, _names(history), Origin.DAEMON, now)
                proposing.record(connection, old, ProposalState.STARTED)
                self._proposal = None
                return Verdict(State.MOVING, f"{len(held)} moves are open")
            if new:
                proposing.record(connection, new, ProposalState.PROPOSED)
            self._proposal = found = proposals.open_one(connection)
        return Verdict(State.PROPOSING, f"plan {found.id} waits for approval") if found else None

    def _is_overtaken(self, connection: sa.Connection, last: list[store.Stored]) -> bool:
        switches = store.switches(connection)
        return bool(
            switches.paused
            or switches.stopped
            or store.latest(connection, 1) != last
            or rounds.is_active(connection)
            or not self._context.leadership.leads(connection)
        )


def _names(history: History) -> dict[str, str]:
    return {host.uuid: host.name for host in history.hosts}


def moving(context: Context) -> Callable[[], str | None]:
    """The leader's, even where the mode is off: it also sees an operator's orders to their end."""
    nova = LiveMigrations(context.cloud)
    mover = Mover(context.conf, nova, context.database, context.leadership.leads)
    return lambda: f"{len(found)} open" if (found := mover.step()) else None


def keep_off(context: Context) -> None:
    """Every daemon's. It is sent each time, since the serving process keeps it in memory only."""
    with context.database.reading() as connection:
        hosts = moves.being_emptied(store.under_way(connection))
        asked = _for_sleep(context, connection)
        found, (_, shapes) = rounds.latest(connection), stored_hosts.failover(connection)
    unserviced = set(found.at(Stage.PENDING) if found and found.is_open else ())
    context.daemon(Commands.set_wishes, Wishes(set(hosts), unserviced, shapes), asked)


def _for_sleep(context: Context, connection: sa.Connection) -> ForSleep:
    sleeps = context.conf.power.mode == "sleep"
    return power.for_sleep(connection, time.time()) if sleeps else ForSleep()
