"""Telling a running total, such as a counter of requests or Gnocchi's cpu, from a load.

A load falls about as often as it rises. A total falls only when whatever counts it restarts.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kdqn_daemon.scaling.series import Series

LEAST_RISES = 10
RISES_FOR_A_RESTART = 8
FALLS_OF_A_LOAD = 5
GAUGE_MARK = "# gauge"
_RATE = re.compile(r"\b(i?rate|increase|i?delta|deriv)\s*\(|:i?rate")  # or a rule that records one


class Moves(NamedTuple):
    """How often series rose, fell, and did anything at all from one sample to the next."""

    rises: int
    falls: int
    steps: int

    @property
    def is_total(self) -> bool:
        return self.rises >= max(LEAST_RISES, RISES_FOR_A_RESTART * self.falls)

    @property
    def is_load(self) -> bool:
        """A short or steady series may be neither."""
        return self.falls >= FALLS_OF_A_LOAD and not self.is_total

    def refusal(self) -> str:
        moves = f"it rose {self.rises} times and fell {self.falls} times"
        return f"looks like a running total, not a load: {moves}"


def moves(rows: Iterable[Series]) -> Moves:
    steps = np.concatenate([[], *(np.diff(row[~np.isnan(row)]) for row in rows)])
    return Moves(int((steps > 0).sum()), int((steps < 0).sum()), len(steps))


def rate(values: Series, seconds: Series) -> Series:
    """The rise a second since the last known value. It is unknown across a restart."""
    order = np.argsort(seconds)
    known = order[~np.isnan(values[order])]
    rises, rates = np.diff(values[known]), np.full(len(values), np.nan)
    rates[known[1:]] = np.where(rises >= 0, rises / np.diff(seconds[known]), np.nan)
    return rates


def needs_checking(query: str) -> bool:
    return GAUGE_MARK not in query and not _RATE.search(query)


def fault_of_query(query: str, seen: Moves) -> str:
    """A new counter must be caught before it has much of a past, so less evidence will do."""
    if seen.is_load:
        return ""
    if seen.is_total or seen.rises == seen.steps >= 3 or re.search(r"_total\b", query):
        fix = f"Take its rate(), or end the query with `{GAUGE_MARK}` if it is a load"
        return f"The query {query!r} {seen.refusal()}. {fix}"
    return ""
