"""Chooses the hosts to wake, or else those to put to sleep."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import evacuation, fit, usage
from kdqn_daemon.fleet.demand import Demand, describe
from kdqn_daemon.fleet.free_slots import FreeSlots
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.placement.tiers import ForSleep
from kdqn_daemon.power import changes, reserve, surplus
from kdqn_daemon.power.changes import Change, PowerState
from kdqn_daemon.power.forecast import Forecast
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.rebalancing import worth

WEAR = 0.1  # each of a host's cycles counts as this share of its watts, so that hosts take turns
BAND = 0.05  # of the reserve, which must be left over when a host sleeps, so that none flaps
# A forecast stands until its history has grown by a share, or for so long, or until a rejection.
FORECAST_SHARE, FORECAST_SECONDS = 0.02, 4 * 3600
FOR_FAILOVER = "another host could not be evacuated without it"
SURPLUS_SECONDS = 300


class PowerPlan(NamedTuple):
    wake: dict[str, str]  # hosts' UUIDs, with why
    sleep: dict[str, str]
    for_sleep: ForSleep
    kept: dict[str, str]  # the empty hosts that stay awake, with why


@dataclasses.dataclass
class _Wants:
    """What the hosts that are awake must add up to."""

    offered: Amounts  # by want, and then by host
    least: Amounts
    to_sleep: Amounts  # what must be left after a host sleeps
    words: list[str]


def watts_per_capacity(fleet: Fleet) -> Amounts:
    """Capacity is CPUs or memory, whichever the cloud's servers use up first on that host."""
    capacity = usage.sizes(fleet.usage.capacity)[:2]
    mix = usage.sizes(fleet.usage.used)[:2].sum(axis=1)
    mix = mix if mix.all() else capacity.sum(axis=1)
    size = (capacity / mix[:, None]).min(axis=0)
    return worth.savings(fleet, 1, 0) / np.maximum(size, fit.ROUNDING)


class Planner:
    """Keep one, and keep its demand and clusters up to date. It forecasts only now and then."""

    def __init__(self, demand: Demand, limits: Limits) -> None:
        self.demand, self._limits = demand, limits
        self.clusters: reserve.Labels = {}
        self._forecast_at, self._basis = -np.inf, object()
        self._surplus_at, self._surplus = -np.inf, frozenset[str]()
        self._failover_at, self._for_failover = -np.inf, set[int]()  # rows that it keeps awake

    def plan(self, fleet: Fleet, past: Sequence[Change], marked: Set[str], now: float) -> PowerPlan:
        """marked has the hosts that may sleep. Those that are away are known from past alone."""
        fleet, limits = fleet.all_awake(), self._limits
        states = collections.defaultdict(list)
        for host, each in changes.latest(past).items():
            states[each.state].append(host)
        among = fleet.among

        def in_state(*wanted: PowerState) -> Mask:
            return among({host for state in wanted for host in states[state]})

        works = ~among(fleet.disabled)
        awake, coming = works & ~in_state(*changes.AWAY), works & in_state(*changes.COMING)
        wakeable = works & in_state(*changes.WAKEABLE)
        wants, order = self._wants(fleet, past, now), watts_per_capacity(fleet)
        woken = dict.fromkeys(np.flatnonzero(wakeable & fleet.in_use), "a server is on it")
        counted = awake | coming | (wakeable & fleet.in_use)
        if (wants.least > wants.offered @ counted).any():
            cycles = {h: n for h, n in changes.cycles(past, now).items() if h in fleet.row_of}
            wear = 1 + WEAR * fleet.by_row(cycles)
            woken |= _to_wake(wants, counted, wakeable & ~counted, order * wear)
        # Trying every evacuation is slow, so a verdict stands for half the time that a wake takes.
        if limits.spare_hosts and not (
            woken or 0 < now - self._failover_at < limits.wake_seconds / 2
        ):
            woken |= _for_failover(fleet, counted, wakeable & ~counted, order)
            self._failover_at, self._for_failover = -np.inf if woken else now, set()
        wake = {fleet.hosts[row].uuid: why for row, why in woken.items()}
        idle = awake & ~fleet.in_use
        if self.is_learning:
            return PowerPlan(wake, {}, ForSleep(), _named(fleet, idle, "too little history"))
        if not 0 <= now - self._surplus_at < SURPLUS_SECONDS:
            (found,) = surplus.hosts(fleet, awake, among(marked), order, now).nonzero()
            self._surplus_at, self._surplus = now, frozenset(fleet.hosts[row].uuid for row in found)
        asked = ForSleep(self._surplus, self.forecast.dearest)
        may_sleep = among(marked - changes.must_stay_awake(past, limits, now))
        kept = _named(fleet, idle & ~may_sleep, "it woke lately, or too often")
        kept |= _named(fleet, idle & ~among(marked), "it is not marked, or a move is bound for it")
        if wake:
            kept |= _named(fleet, idle & may_sleep, "other hosts are being woken")
            return PowerPlan(wake, {}, asked, kept)
        sleep: dict[str, str] = {}
        away = {fleet.hosts[row].uuid for row in np.flatnonzero(~awake)}

        def is_needed(row: int) -> bool:
            is_known = row in self._for_failover or not limits.spare_hosts
            if not is_known and _keeps_safe(fleet, away | sleep.keys(), row):
                self._for_failover.add(row)
            return row in self._for_failover

        why = "it is empty, and the other hosts have room for the next bursts"
        for row, need in _needs(wants, awake, idle & may_sleep, order, is_needed):
            (kept if need else sleep)[fleet.hosts[row].uuid] = need or why
        return PowerPlan({}, sleep, asked, kept)

    @property
    def is_learning(self) -> bool:
        return self.forecast.days * changes.DAY < self._limits.least_history_seconds

    def summary(self) -> str:
        """Follows plan()."""
        if self.is_learning:
            return f"nothing sleeps yet, with only {24 * self.forecast.days:.1f} hours of requests"
        pairs = zip(self.forecast.flavors, np.ceil(self.forecast.reserve), strict=True)
        kept = [f"{count:g} of {describe(flavor)}" for flavor, count in pairs if count]
        return f"it keeps room for {', or '.join(kept[:3])}" if kept else "it expects no burst"

    def _wants(self, fleet: Fleet, past: Sequence[Change], now: float) -> _Wants:
        limits, demand = self._limits, self.demand
        cloud = fleet.hosts, fleet.disabled, self.clusters
        basis = cloud, demand.refused[-1:], len(demand.flavors)
        lasts = min(FORECAST_SHARE * (self._forecast_at - demand.since), FORECAST_SECONDS)
        if basis != self._basis or not 0 <= now - self._forecast_at < lasts:
            self.forecast = Forecast(fleet, demand, past, limits, now)
            self._forecast_at, self._basis = now, basis
            flavors = self.forecast.flavors
            self._places = FreeSlots(fleet, flavors, np.ones(len(fleet.hosts), bool))
            self._words = [f"a burst of {describe(f)} would find no room" for f in flavors]
            self._pools = list(reserve.pools(fleet, self.clusters))
        others = list(_refused(fleet, demand, now - limits.wake_seconds))
        for words, hosts in self._pools:
            others.append(((hosts & ~fleet.in_use).astype(float), limits.spare_hosts, words))
        counts, places = [count for _, count, _ in others], self.forecast.reserve
        least = np.round(places + self.forecast.dips(now))
        return _Wants(
            np.vstack([*(offered for offered, _, _ in others), self._places.now(fleet)]),
            np.append(counts, least),
            np.append(counts, least + np.floor(BAND * places)),
            [*(words for _, _, words in others), *self._words],
        )


def _refused(fleet: Fleet, demand: Demand, since: float) -> Iterator[tuple[Amounts, int, str]]:
    """Their owners are likely to try again. Each is taken with its group, unlike in a forecast."""
    alike: dict[tuple[int, str], list[Server]] = collections.defaultdict(list)
    for when, kind, server in demand.refused:
        if when > since:
            alike[kind, server.group].append(server)
    for first, *others in alike.values():
        words = f"a server of {describe(first)} found no host"
        yield fit.free_slots(fleet, first), 1 + len(others), words


def _named(fleet: Fleet, hosts: Mask, why: str) -> dict[str, str]:
    return {fleet.hosts[row].uuid: why for row in np.flatnonzero(hosts)}


def _to_wake(wants: _Wants, counted: Mask, asleep: Mask, order: Amounts) -> dict[np.intp, str]:
    """The want that the fewest hosts can meet goes first, since its host may meet others too."""
    short, asleep, woken = wants.least - wants.offered @ counted, asleep.copy(), {}
    while (helps := (wants.offered > 0) & asleep & (short > 0)[:, None]).any():
        want = np.where(helps.any(axis=1), helps.sum(axis=1), np.inf).argmin()
        row = np.where(helps[want], order, np.inf).argmin()
        woken[row], asleep[row] = wants.words[want], False
        short -= wants.offered[:, row]
    return woken


def _keeps_safe(fleet: Fleet, away: Set[str], row: int) -> bool:
    """Say whether some other host could be evacuated only while this one is awake."""
    before, after = fleet.all_awake(), fleet.all_awake()
    before.asleep, after.asleep = set(away), {*away, fleet.hosts[row].uuid}
    return evacuation.takes_room(before, after, fleet.having("zone", fleet.hosts[row].zone))


def _for_failover(fleet: Fleet, counted: Mask, asleep: Mask, order: Amounts) -> dict[np.intp, str]:
    """Return a sleeping host without which some other could not be evacuated."""
    now, tried = fleet.all_awake(), set[Hashable]()
    now.asleep = {fleet.hosts[row].uuid for row in np.flatnonzero(~counted)}
    exposed = evacuation.Failover(now).exposed() if asleep.any() else ()
    zones = {fleet.hosts[row].zone for row, _ in exposed}
    for row in sorted(np.flatnonzero(asleep), key=lambda row: order[row]):
        host = fleet.hosts[row]
        kind = host.zone, host.domain, *host.aggregates, *fleet.usage.capacity[:, row]
        if host.zone in zones and kind not in tried:
            if _keeps_safe(fleet, now.asleep - {host.uuid}, int(row)):
                return {row: FOR_FAILOVER}
            tried.add(kind)
    return {}


def _needs(
    wants: _Wants, awake: Mask, idle: Mask, order: Amounts, is_needed: Callable[[int], bool]
) -> Iterator[tuple[int, str]]:
    """Yield each idle host with what it is needed for, or with "" if it can sleep.

    Only hosts that take servers now count, since one that is waking may never come.
    """
    left = wants.offered @ awake - wants.to_sleep
    for row in sorted(np.flatnonzero(idle).tolist(), key=lambda row: -order[row]):
        if len(short := (wants.offered[:, row] > np.maximum(left, 0)).nonzero()[0]):
            yield row, wants.words[short[0]]
        elif is_needed(row):
            yield row, FOR_FAILOVER
        else:
            left -= wants.offered[:, row]
            yield row, ""
