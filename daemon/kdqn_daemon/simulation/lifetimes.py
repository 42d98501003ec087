"""The start and end columns of a trace, which people fill in with many kinds of time."""

import math

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files.tables import Table
from kdqn_daemon.fleet.usage import Amounts

DAY = 86400
YEAR = 365 * DAY
MAX_SPAN_SECONDS = 20 * YEAR
LATEST_START, LATEST_END = 1e11, 1e12  # an end in the year 9999 is a common way to say never
EPOCH_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}


def read(table: Table) -> tuple[Amounts, Amounts]:
    """Return seconds. Dates count from the first midnight, as the rows of a usage file do."""
    start, end = table.times("start"), table.times("end", blank=math.inf)
    are_dates = table.holds_dates("start")
    if np.isfinite(end).any() and are_dates != table.holds_dates("end"):
        raise KdqnError(f"{table.path}: start and end must both be seconds, or both be dates")
    if not are_dates and (unit := _other_unit(start)):
        raise KdqnError(
            f"{table.path}: start looks like {unit}. Write times as seconds, or as ISO dates "
            "such as 2026-01-31T09:30:00"
        )
    table.require(start < LATEST_START, "start", "is too large for a time in seconds")
    table.require(
        (end < LATEST_END) | (end == math.inf), "end", "is too large for a time in seconds"
    )
    table.require(end >= start, "end", "is before the start")
    _refuse_strays(table, start)
    table.require(start - start.min() < MAX_SPAN_SECONDS, "start", "is 20 years after the first")
    midnight = start.min() // DAY * DAY if are_dates else 0
    return start - midnight, end - midnight


def _other_unit(start: Amounts) -> str | None:
    first, last = start.min(), start.max()
    # A spreadsheet writes a date of this century as 36,526 or more days, with a fraction.
    if 36_526 <= first < 55_000 and last - first < 1000 and (start % 1).any():
        return "a spreadsheet's day numbers"
    for form in ("YYYYMMDD", "YYYYMMDDhhmm", "YYYYMMDDhhmmss"):
        date = start // 10 ** (len(form) - 8)
        year, month, day = date // 10_000, date // 100 % 100, date % 100
        ranges = (year, 1990, 2099), (month, 1, 12), (day, 1, 31), (start % 1, 0, 0)
        if all(((least <= part) & (part <= most)).all() for part, least, most in ranges):
            return f"dates written as {form}"
    for unit, per_second in EPOCH_UNITS.items():
        if first >= LATEST_START and last < 5e9 * per_second:
            return f"{unit} since 1970"
    return None


def _refuse_strays(table: Table, start: Amounts) -> None:
    """One mistyped year would have the replay tick for hours through nothing."""
    ordered = np.sort(start)
    gaps = np.diff(ordered, prepend=ordered[0])
    place = int(gaps.argmax())
    if gaps[place] > max(3 * YEAR, 0.9 * np.ptp(ordered)):
        is_late = start >= ordered[place]
        side, strays = ("after", is_late) if is_late.mean() <= 0.5 else ("before", ~is_late)
        problem = f"is {gaps[place] / YEAR:.1f} years {side} the other starts; correct or remove it"
        table.require(~strays, "start", problem)
