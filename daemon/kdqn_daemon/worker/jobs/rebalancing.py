"""The jobs that plan moves, carry them out, and keep placement off the hosts that they empty."""

import dataclasses
import time
from collections.abc import Callable

import sqlalchemy as sa

from kdqn_daemon.actions import planning
from kdqn_daemon.actions.mover import Mover
from kdqn_daemon.cloud import bmcs
from kdqn_daemon.cloud.live_migration import LiveMigrations
from kdqn_daemon.collector import load
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement.tiers import ForSleep, Wishes
from kdqn_daemon.power import surplus
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.rebalancing import from_history, limits, moves, planner
from kdqn_daemon.rebalancing.moves import Origin
from kdqn_daemon.rebalancing.rounds import Stage
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import hosts as stored_hosts
from kdqn_daemon.store import models, power, rounds, values
from kdqn_daemon.store import moves as store
from kdqn_daemon.worker.context import Context

FRESH_SECONDS = 900  # the longest from the start of a read to its plan
HEARTBEAT_SECONDS = 30
RETRY_SECONDS = 60


class Planning:
    """The leader's. It plans a batch, and the next one as soon as some of that has moved."""

    def __init__(self, context: Context, clock: Callable[[], float] = time.time) -> None:
        self._context, self._conf, self._clock = context, context.conf, clock
        self._bmcs = bmcs.File(context.conf)
        self._planned = self._due = self._saved_at = 0.0
        self._verdict = self._saved = ("idle", "it has not planned yet")

    def __call__(self) -> str:
        state, reason = self._held_back() or self._plan_if_due()
        now = self._clock()
        if (state, reason) != self._saved or abs(now - self._saved_at) > HEARTBEAT_SECONDS:
            with self._context.database.writing() as connection:
                values.put(
                    connection, store.STATUS, {"time": now, "state": state, "reason": reason}
                )
            self._saved, self._saved_at = (state, reason), now
        if state == "blind":
            raise KdqnError(reason)
        return f"{state}: {reason}"

    def _held_back(self) -> tuple[str, str] | None:
        with self._context.database.reading() as connection:
            switches, under_way = store.switches(connection), store.under_way(connection)
            if rounds.is_active(connection):
                return "waiting", "a maintenance round is under way"
        if switches.stopped:
            return "stopped", switches.stopped
        if switches.paused:
            return "paused", "by an operator"
        if under_way:
            self._due = min(self._due, self._clock() + min(self._conf.rebalancing.interval, 5))
            return "moving", f"{len(under_way)} moves are open"
        if not options.is_in_window(self._conf, self._clock()):
            return "waiting", "it is outside the time windows"
        return None

    def _plan_if_due(self) -> tuple[str, str]:
        interval, now = self._conf.rebalancing.interval, self._clock()
        if not 0 < self._due - now <= interval:  # the clock may have been set back
            self._due = now + interval
            try:
                self._verdict = self._plan(now)
            except KdqnError as error:
                self._verdict, self._due = ("blind", str(error)), now + min(interval, RETRY_SECONDS)
        return self._verdict

    def _plan(self, began: float) -> tuple[str, str]:
        conf, database, allowed = self._conf, self._context.database, options.limits(self._conf)
        with database.reading() as connection:
            model = models.load_in_use(connection, conf.placement.model_path)
        how = planning.placing(conf, model, need_daemon=True)
        # In shadow mode Nova places by its own rules, and would undo the moves.
        only_recorded = conf.rebalancing.mode == "record" or how.is_shadow
        with database.reading() as connection:
            records = store.remembered(connection, began, with_recorded=only_recorded)
            last, asked = store.latest(connection, 1), _for_sleep(self._context, connection)
            states = power.present(connection) if conf.power.mode == "sleep" else {}
        if limits.restraints(records, allowed, began).spent >= allowed.moves_per_day:
            return "waiting", "the day's moves are spent"
        history = load.with_recent(self._context.collection.history(), conf)
        if history.hazards:
            raise KdqnError(history.hazards[0])
        given = from_history.planning_input(history, how, allowed, records)
        # Emptying a host saves no energy unless it can then sleep.
        listed = self._bmcs() if conf.power.mode != "off" else {}
        marked = {host.uuid for host in history.hosts if host.name in listed}
        can_sleep = surplus.can_sleep(given.fleet, marked, conf.power.spare_hosts)
        can_wake = {host for host, each in states.items() if each.state == PowerState.ASLEEP}
        given = dataclasses.replace(
            given, surplus=set(asked.surplus), can_sleep=can_sleep, can_wake=can_wake
        )
        planned = (plan := planner.plan(given, in_batches=True)).moves
        if self._clock() - began > FRESH_SECONDS:
            raise KdqnError(f"Reading the cloud took over {FRESH_SECONDS} s, so the plan is stale")
        if not planned:
            why = [*plan.shortfalls, *({load.NO_SERVER_LOAD} & {*history.gaps})]
            return "idle", " ".join(["no move is planned.", *why])
        names, now = {host.uuid: host.name for host in history.hosts}, self._clock()
        with database.writing() as connection:
            switches = store.switches(connection)
            is_overtaken = (
                switches.paused or switches.stopped or store.latest(connection, 1) != last
            )
            if (
                is_overtaken
                or rounds.is_active(connection)
                or not self._context.leadership.leads(connection)
            ):
                return "idle", "its last plan was overtaken"
            store.add(connection, planned, names, Origin.DAEMON, now, only_recorded=only_recorded)
        if only_recorded:
            return "recording", f"it would have moved {len(planned)} servers"
        return "moving", f"{len(planned)} moves are open"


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
