"""A recorded load, as dashboards and monitoring services export it."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables
from kdqn_daemon.scaling import running_totals
from kdqn_daemon.scaling.load import MAX_DEMAND
from kdqn_daemon.scaling.series import DAY, HOUR, Series

LOG = logging.getLogger(__name__)
MAX_MINUTES = 2 * 366 * DAY
TIME_HEADINGS = ("minute", "timestamp", "time", "clock", "date", "datetime", "epoch")
MINUTES_IN = {"second": 1 / 60, "minute": 1, "hour": HOUR}
EPOCH_SECONDS = 1e8, 1e10  # 1973 to 2286; a thousand times as much is milliseconds, and so on
LEAST_ROWS_FOR_A_STEP = 4


class Load(NamedTuple):
    demand: Series  # every minute from the first row to the last; NaN where unknown
    rows: np.ndarray  # where each row of the file lies in demand
    labels: list[str]  # each row's time, as the file spells it


def median(load: Load) -> float:
    return float(np.nanmedian(load.demand))


def of_minutes(demand: Series, start: int, query: str) -> Load:
    """Make a load of a query's history, which starts that many minutes after the epoch."""
    demand = np.where(demand <= MAX_DEMAND, demand, np.nan)
    if not len(known := np.flatnonzero(~np.isnan(demand))):
        raise KdqnError(f"Prometheus has no values for {query!r} in that time")
    minutes = np.arange(known[0], known[-1] + 1)
    times = np.datetime_as_string((start + minutes).astype("datetime64[m]"), "s", "UTC")
    return Load(demand[minutes], minutes - known[0], times.tolist())


def read_load(
    path: Path | str, per_member: float = 1, column: str | None = None, kind: str | None = None
) -> Load:
    """Read times and values. An empty value or a skipped step is a gap, not a zero.

    A value holds until the next step, and the values within one minute are averaged.
    kind is "load" or "total". Without it, what looks like a running total is refused.
    """
    table = tables.read_series(path)
    time = _time_column(table)
    value = _value_column(table, time, column)
    minutes = _minutes(table, time)
    offsets = minutes - minutes.min()
    table.require(offsets < MAX_MINUTES, time, "is more than two years after the first")
    first_of_its_time = np.zeros(len(table), dtype=bool)
    first_of_its_time[np.unique(offsets, return_index=True)[1]] = True
    table.require(first_of_its_time, time, "appears twice; export one series, with times in UTC")
    table.drop_unit(value)
    values = table.measurements(value) / per_member
    if kind == "total":
        values = running_totals.rate(values, 60 * offsets)
    elif kind is None and (seen := running_totals.moves([values[offsets.argsort()]])).is_total:
        raise KdqnError(
            f"{path}: the column {value} {seen.refusal()}. Give --values total to replay its rise "
            "a second, with --per-member in that unit, or else --values load"
        )
    table.require(~(values > MAX_DEMAND), value, "is too large; is --per-member right?")
    if np.isnan(values).all():
        raise table.error(0, value, "every cell is empty")
    step = _step(offsets)
    # A scrape may be a little early or late.
    rows = np.floor(offsets + min(step, 1) / 2).astype(int)
    demand = _by_minute(rows, values, max(round(step), 1))
    if np.isnan(demand).mean() > 0.5:
        LOG.warning("%s: most minutes have no value; the times have no regular step", path)
    return Load(demand, rows, table.text(time))


def _time_column(table: tables.Table) -> str:
    named = [name for name in TIME_HEADINGS if table.has(name)]
    return [*named, *filter(table.holds_dates, table.names), *table.names][0]


def _value_column(table: tables.Table, time: str, chosen: str | None) -> str:
    others = [name for name in table.names if name != time]
    if chosen is None:
        plain = [name for name in ("demand", "value") if name in others]
        if len(found := plain[:1] or others) == 1:
            return found[0]
    elif tables.heading_key(chosen) in others:
        return tables.heading_key(chosen)
    if not others:
        raise KdqnError(f"{table.path}: no column of values beside {time}")
    shown = ", ".join(map(repr, others[: tables.NAMES_SHOWN]))
    raise KdqnError(f"{table.path}: name the load's column with --series; the file has {shown}")


def _minutes(table: tables.Table, column: str) -> Series:
    times = table.times(column, unit_seconds=60)
    if table.holds_dates(column):
        return times
    if all(len(cell) in (12, 14) and cell.startswith("20") for cell in table.text(column)):
        raise table.error(0, column, "looks like a date run together; write 2026-01-31T09:30:00")
    for per_second in (1, 1e3, 1e6, 1e9):
        if EPOCH_SECONDS[0] <= np.median(times) / per_second < EPOCH_SECONDS[1]:
            return times / per_second / 60
    if (unit := column.removesuffix("s")) not in MINUTES_IN:
        problem = "is neither a date nor an epoch time; head the column second, minute or hour"
        raise table.error(0, column, f"{table.text(column)[0]!r} {problem}")
    return times * MINUTES_IN[unit]


def _step(offsets: Series) -> float:
    """The usual time between rows, or a minute if there is none."""
    if len(offsets) < LEAST_ROWS_FOR_A_STEP:
        return 1
    gaps = np.diff(np.sort(offsets))
    step = float(np.quantile(gaps, 0.25, method="lower"))
    return step if np.mean(abs(gaps - step) < step / 4) > 0.5 else 1


def _by_minute(rows: np.ndarray, values: Series, step: int) -> Series:
    known, length = ~np.isnan(values), rows.max() + step
    counts = np.bincount(rows[known], minlength=length)
    means = np.bincount(rows[known], values[known], length) / np.where(counts, counts, np.nan)
    minutes = np.arange(length)
    latest = np.maximum.accumulate(np.where(counts, minutes, 0))
    return np.where(minutes - latest < step, means[latest], np.nan)
