"""Measuring a group's demand with Prometheus."""

import math
import re
import threading
from collections.abc import Iterable, Mapping

import numpy as np
from oslo_config import cfg

from kdqn_daemon.cloud import prometheus, targets
from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError
from kdqn_daemon.scaling import load, running_totals
from kdqn_daemon.scaling.groups import Source
from kdqn_daemon.scaling.load import Reading
from kdqn_daemon.scaling.resizing import View
from kdqn_daemon.scaling.series import DAY, WEEK, Series

MEMBERS = "MEMBERS"  # in a query, stands for the label matchers that select servers
FRESH_MINUTES = 2
RECHECK_MINUTES = 5


def fresh(query: str, seconds: float) -> str:
    """Prometheus would repeat a gauge's last value for five minutes."""
    return f"({query}\n) and (time() - timestamp({query}\n) < {seconds:g})"


def history(server: Prometheus, query: str, start: int, end: int) -> Series:
    """The sum of a query's series in each minute from start up to end, counted from the epoch."""
    totals = np.full(end - start, np.nan)
    for first in range(start, end, WEEK):  # Prometheus allows 11,000 steps
        last = min(first + WEEK, end) - 1
        for _, points in server.range(f"sum({query}\n)", 60 * first, 60 * last, 60):
            at, values = np.array(points).reshape(-1, 2).T
            totals[np.round(at / 60).astype(int) - start] = np.where(values >= 0, values, np.nan)
    return totals


class QueryCheck:
    """Refuses a query that gives running totals. It remembers, so as to ask Prometheus seldom."""

    def __init__(self, minute_seconds: float = 60) -> None:
        self._minute = minute_seconds
        self._faults: dict[str, tuple[str, float]] = {}  # by query, with when to look again
        self._answers: dict[str, object] = {}

    def require_load(
        self, server: Prometheus, query: str, start: float, end: float, answer: object = None
    ) -> None:
        """Times are in minutes. answer is the query's value now. Raises PrometheusError."""
        if not running_totals.needs_checking(query):
            return
        fault, due = self._faults.get(query, ("", None))
        if due is None or (end >= due and (fault or answer != self._answers[query])):
            times = max(start, end - DAY) * self._minute, end * self._minute, self._minute
            rows = server.range(query, *times)
            seen = running_totals.moves(np.array([v for _, v in row.points]) for row in rows)
            fault = running_totals.fault_of_query(query, seen)
            # While it is open what the query gives, each change of its value is looked at.
            due = math.inf if seen.is_load else end + RECHECK_MINUTES * seen.is_total
            self._faults[query], self._answers[query] = (fault, due), answer
        if fault:
            raise PrometheusError(fault)


class Meter:
    """Demand at one moment, in minutes since the epoch. Groups share the answer to a query."""

    def __init__(self, conf: cfg.ConfigOpts, now: float, check: QueryCheck) -> None:
        self._conf, self._now, self._check = conf, now, check
        self._label = conf.scaling.member_label
        self._minute = conf.scaling.minute_seconds
        self._answers: dict[str, dict[str, list[float]] | PrometheusError] = {}
        self._locks: dict[str, threading.Lock] = {}

    def read(self, source: Source, servers: Mapping[str, float]) -> Reading:
        """servers maps each member's server to when it was created."""
        reading = self._read(source, servers)
        if reading.demand > load.MAX_DEMAND:
            problem = f"a demand of {reading.demand:.3g} members; check the query and `full`"
            return Reading(math.nan, problem, faulty=True)
        return reading

    def _read(self, source: Source, servers: Mapping[str, float]) -> Reading:
        warm = [key for key, born in servers.items() if self._now - born >= source.warm_up_minutes]
        warming = len(servers) - len(warm)
        try:
            if query := source.total_query:
                return Reading(self._sum(query) / source.full, self._gap(query))
            usage, lacking = {}, []
            for name, query in self._queries(source).items():
                values = self._instant(query.replace(MEMBERS, f'{self._label}!=""'))
                usage[name] = np.array([max(values.get(key, [math.nan])) for key in warm])
                lacking += [query] if np.isnan(usage[name]).any() else []
        except PrometheusError as error:
            return Reading(math.nan, str(error), faulty=True)
        reading = load.of_members(_mixed(source, usage).tolist(), warming, source.full)
        if not lacking:
            return reading
        return reading._replace(doubt=f"{reading.doubt}, by {self._label}, from {lacking[0]!r}")

    def _gap(self, query: str) -> str:
        """A total that lacks one of its targets would pass for a low load."""
        server, at = Prometheus.from_config(self._conf), self._now * self._minute
        down = targets.down(server, query, at, FRESH_MINUTES * self._minute)
        return f"Prometheus cannot scrape {', '.join(down[:3])}" if down else ""

    def total(self, query: str) -> float:
        """The sum of a query's series. Raises PrometheusError unless they are all there."""
        found = self._sum(query)
        if gap := self._gap(query):
            raise PrometheusError(gap)
        return found

    def _sum(self, query: str) -> float:
        if not (answer := self._instant(query)):
            raise PrometheusError(f"No fresh measurement from {query!r}")
        return sum(map(sum, answer.values()))

    def past(self, source: Source, view: View, minutes: int) -> Series:
        """Demand in that many minutes before this one. Raises PrometheusError."""
        end = int(self._now)
        chunks = [
            self._past(source, view, start, min(start + WEEK, end))
            for start in range(end - minutes, end, WEEK)  # Prometheus allows 11,000 steps
        ]
        demand = np.concatenate(chunks) / source.full
        return np.where(demand <= load.MAX_DEMAND, demand, np.nan)

    def _past(self, source: Source, view: View, start: int, end: int) -> Series:
        servers = view.servers
        if source.total_query:
            return _sum(
                self._range(f"sum({source.total_query}\n)", start, end).values(), end - start
            )
        if not servers and not source.past_members:
            return np.full(end - start, np.nan)
        pattern = prometheus.quoted("|".join(map(re.escape, servers)))
        matchers = source.past_members or f"{self._label}=~{pattern}"
        queries = self._queries(source)
        rows = {
            name: self._range(query.replace(MEMBERS, matchers), start, end)
            for name, query in queries.items()
        }
        # A query with no place for the matchers may be answering for other groups too.
        narrowed = source.past_members and all(MEMBERS in query for query in queries.values())
        keys = {key for found in rows.values() for key in found} if narrowed else set(servers)
        absent = np.full(end - start, np.nan)
        loads = [
            _mixed(source, {name: rows[name].get(key, absent) for name in rows}) for key in keys
        ]
        if narrowed or not loads:
            return _sum(loads, end - start)
        # Before the last resize, members that are now gone may have carried load.
        settled = (
            np.arange(start, end)
            >= max(view.changed_at, *servers.values()) + source.warm_up_minutes
        )
        return np.where(settled, np.sum(loads, axis=0), np.nan)

    def _queries(self, source: Source) -> dict[str, str]:
        by_resource = {name: self._conf.scaling[f"{name}_query"] for name in source.weights}
        return by_resource or {"load": source.member_query}

    def _instant(self, query: str) -> dict[str, list[float]]:
        with self._locks.setdefault(query, threading.Lock()):
            if query not in self._answers:
                self._answers[query] = self._ask(query)
        if isinstance(answer := self._answers[query], PrometheusError):
            raise answer
        return answer

    def _ask(self, query: str) -> dict[str, list[float]] | PrometheusError:
        asked = fresh(query, FRESH_MINUTES * self._minute)
        values: dict[str, list[float]] = {}
        try:
            server = Prometheus.from_config(self._conf)
            for labels, value in server.instant(asked, self._now * self._minute):
                if value >= 0:  # a negative load is a counter that was reset
                    values.setdefault(labels.get(self._label, ""), []).append(value)
            if values:
                self._check.require_load(server, query, self._now - DAY, self._now, values)
        except PrometheusError as error:
            return PrometheusError(str(error).replace(repr(asked), repr(query)))
        return values

    def _range(self, query: str, start: int, end: int) -> dict[str, Series]:
        times = start * self._minute, (end - 1) * self._minute, self._minute
        rows: dict[str, Series] = {}
        for labels, points in Prometheus.from_config(self._conf).range(query, *times):
            row = rows.setdefault(labels.get(self._label, ""), np.full(end - start, np.nan))
            at, values = np.array(points).reshape(-1, 2).T
            index = np.round(at / self._minute).astype(int) - start
            row[index] = np.fmax(row[index], np.where(values >= 0, values, np.nan))
        return rows


def _mixed(source: Source, usage: dict[str, Series]) -> Series:
    return load.weighted(source.weights, usage) if source.weights else usage["load"]


def _sum(rows: Iterable[Series], length: int) -> Series:
    """Add up what is known in each minute; NaN where nothing is."""
    stacked = np.array([*rows, np.full(length, np.nan)])
    return np.where(np.isnan(stacked).all(axis=0), np.nan, np.nansum(stacked, axis=0))
