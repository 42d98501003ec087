"""The leader's jobs that choose hosts to sleep and wake, switch them, and read their watts."""

import collections
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import sqlalchemy as sa

from kdqn_daemon.actions import power_controller
from kdqn_daemon.cloud import bmcs
from kdqn_daemon.cloud.compute_services import Services
from kdqn_daemon.collector.reader import CELL_DOWN
from kdqn_daemon.conf import power as options
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import evacuation, usage
from kdqn_daemon.fleet.demand import KEPT_SECONDS, Demand
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement.tiers import ForSleep
from kdqn_daemon.power import changes, reserve
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.power.planner import Planner
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.messages import HostUsage
from kdqn_daemon.store import hosts, moves, rounds
from kdqn_daemon.store import power as store
from kdqn_daemon.store import servers as stored_servers
from kdqn_daemon.store.power import SleepPlan, SleepState
from kdqn_daemon.worker.context import Context

FRESH_SECONDS = 900  # the longest from the start of a read to a sleep that rests on it
HURRIED_SECONDS = 3  # between plans, however many boots are rejected


def _is_paused(connection: sa.Connection) -> bool:
    return store.is_paused(connection) or rounds.is_active(connection)


def _may_sleep(context: Context, connection: sa.Connection) -> bool:
    is_on = context.conf.power.mode == "sleep" and not _is_paused(connection)
    return is_on and context.leadership.leads(connection)


def _measure(fleet: Fleet, served: Mapping[str, HostUsage], now: float) -> None:
    shares = np.array(
        [served[h.uuid].load if h.uuid in served else None for h in fleet.hosts], float
    )
    fleet.load.measure(shares * fleet.cores, usage.sizes(fleet.usage.used)[0], now)


class Planning:
    def __init__(self, context: Context, clock: Callable[[], float] = time.time) -> None:
        conf = context.conf
        self._context, self._conf, self._clock = context, conf, clock
        self._bmcs, self._planner = bmcs.File(conf), Planner(Demand(), options.limits(conf))
        self._planned, self._news = 0.0, (0.0, 0)
        self._status = SleepPlan(0, SleepState.NEW, "it has not planned yet")

    def __call__(self) -> str:
        now, context = self._clock(), self._context
        with context.database.reading() as connection:
            lately = stored_servers.rejections_since(
                connection, now - self._conf.power.wake_seconds
            )
            failed = [
                e.id for e in store.present(connection).values() if e.state in changes.STALLED
            ]
        news = max((each.time for each in lately), default=0), max(failed, default=0)
        is_hurried = any(new > old for new, old in zip(news, self._news, strict=True))
        wait = min(self._conf.power.interval, HURRIED_SECONDS if is_hurried else float("inf"))
        if not 0 <= now - self._planned < wait:  # the clock may have been set back
            self._planned, self._news = now, news
            try:
                self._status = self._plan(now)
            except KdqnError as error:
                self._status = SleepPlan(now, SleepState.BLIND, str(error))
            with context.database.writing() as connection:
                store.save_plan(connection, self._status)
        if self._status.state == SleepState.BLIND:
            raise KdqnError(self._status.reason)
        return f"{self._status.state}: {self._status.reason}"

    def _plan(self, began: float) -> SleepPlan:
        context, listed = self._context, self._bmcs()
        with context.database.reading() as connection:  # first, so that a later change is seen
            past = store.since(connection, began - KEPT_SECONDS)
        if CELL_DOWN in (history := context.collection.history()).hazards:
            raise KdqnError(CELL_DOWN)
        # In shadow mode Nova spreads servers over every host that is awake.
        records = (
            self._conf.power.mode == "record" or context.daemon(Commands.status).mode == "shadow"
        )
        present, by_uuid = changes.latest(past), {host.uuid: host for host in history.hosts}
        fleet = history.fleet()
        ours = {host for host, each in present.items() if each.state in changes.OPEN}
        fleet.disabled |= {h.uuid for h in history.hosts if h.status == Status.ASLEEP} - ours
        evacuation.allow_for_down_hosts(fleet)  # which may take a sleeping host, and so wake it
        nodes = collections.Counter(host.service for host in history.hosts)
        marked = {h for h, e in by_uuid.items() if e.name in listed and nodes[e.service] == 1}
        with context.database.reading() as connection:
            awaited = {each.move.destination for each in moves.under_way(connection)}
        _measure(fleet, served := context.daemon(Commands.hosts), began)
        planner, limits = self._planner, options.limits(self._conf)
        planner.demand.read(history)
        planner.clusters = {uuid: e.cluster for uuid, e in served.items() if e.cluster}
        may_sleep = (marked - awaited) & planner.clusters.keys()  # others may have unseen devices
        wake, sleep, asked, kept = planner.plan(fleet, past, may_sleep, history.now)
        if not records:
            imagined = (
                host for host, each in present.items() if each.state == PowerState.WOULD_SLEEP
            )
            wake |= dict.fromkeys(imagined, "the daemon no longer only records")
        now, state = self._clock(), PowerState.WOULD_SLEEP if records else PowerState.CHOSEN
        with context.database.writing() as connection:
            is_paused = _is_paused(connection)
            if context.leadership.leads(connection):
                store.save_for_sleep(connection, ForSleep() if records or is_paused else asked, now)
                for host, why in wake.items():
                    store.add(connection, power_controller.woken(present[host], why, now))
                for host, why in () if is_paused or now - began > FRESH_SECONDS else sleep.items():
                    store.add(connection, changes.after(present, by_uuid[host], state, why, now))
            present = store.present(connection)
        unknown = sorted(listed.keys() - {by_uuid[host].name for host in marked})
        doing = SleepState.RECORDING if records else SleepState.ACTIVE
        return SleepPlan(
            time=began,
            state=SleepState.LEARNING if planner.is_learning else doing,
            reason=planner.summary()
            + (f". {unknown[0]} is listed, but is no host that can sleep" if unknown else ""),
            marked=len(marked),
            reserve=reserve.by_cluster(fleet, planner.clusters, present, kept),
            missed_pct=round(planner.forecast.missed_percent, 3),
            allowance_used=planner.forecast.missed_percent / max(limits.rejected_percent, 1e-6),
        )


def switching(context: Context) -> Callable[[], None]:
    def stored_hosts() -> list[Host]:
        with context.database.reading() as connection:
            return hosts.load(connection)

    steps = power_controller.PowerController(
        context.conf,
        Services(context.cloud),
        context.database,
        bmcs.File(context.conf),
        lambda connection: _may_sleep(context, connection),
    )

    return lambda: steps.step(inventory=stored_hosts)


class Meter:
    def __init__(self, context: Context) -> None:
        self._context, self._bmcs = context, bmcs.File(context.conf)
        self._empty: set[str] = set()

    def __call__(self) -> str:
        listed, database = self._bmcs(), self._context.database
        with ThreadPoolExecutor(power_controller.THREADS) as pool:
            read = zip(listed, pool.map(bmcs.Bmc.watts, listed.values()), strict=True)
            watts = {name: each for name, each in read if each}
        with database.writing() as connection:
            away = {e.name for e in store.present(connection).values() if e.state in changes.OPEN}
            working = {host.name for host in hosts.load(connection) if host.is_usable} - away
            empty = working - stored_servers.vcpus_by_node(connection).keys()
            store.save_watts(connection, watts, time.time())
            # One that was empty the last time too is not busy starting, or cleaning up.
            store.save_idle_watts(connection, watts, empty & self._empty)
        self._empty = empty
        return f"{len(watts)} of {len(listed)} BMCs report watts"
