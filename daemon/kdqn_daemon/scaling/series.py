"""Filters over a value per minute.

A filter is called with the minutes that are new to it, and returns a value for each. How the
minutes are cut into calls makes no difference, so the daemon feeds one and a replay feeds weeks.
NaN marks a minute with no measurement. It is skipped, and never read as zero.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import signal

Series = NDArray[np.float64]
HOUR = 60
DAY = 24 * HOUR
WEEK = 7 * DAY


class Delay:
    """The value of some minutes ago. fill stands for the time before the first."""

    def __init__(self, minutes: int, fill: float | Series = np.nan) -> None:
        self._waiting = np.full((minutes, *np.shape(fill)), fill, dtype=float)

    def __call__(self, values: Series) -> Series:
        joined = np.concatenate([self._waiting, values])
        self._waiting = joined[len(values) :].copy()
        return joined[: len(values)]


class FadingMean:
    """Exponentially weighted mean, which stands still during a gap."""

    def __init__(self, half_life: float) -> None:
        self._keep = 0.5 ** (1 / half_life)
        self._sums = np.zeros((2, 1))  # of the values, and of their weights

    def __call__(self, values: Series) -> Series:
        known = ~np.isnan(values)
        sums = self._sums
        if known.any():
            terms = np.array([values[known], known[known]])
            added, _ = signal.lfilter([1.0], [1.0, -self._keep], terms, zi=self._keep * sums)
            sums = np.concatenate([sums, added], axis=1)
            self._sums = sums[:, -1:].copy()
        return _ratio(sums[0], sums[1])[known.cumsum()]


class Season:
    """What is usual at each minute of an hour, a day or a week."""

    def __init__(self, period: int, half_life_cycles: float) -> None:
        self._period = period
        self._keep = 0.5 ** (1 / half_life_cycles)
        self._past = period + HOUR
        # Fading sums of values and of weights, for the last _past minutes and the new ones.
        self._sums = np.zeros((2, self._past))

    def add(self, values: Series) -> None:
        known = ~np.isnan(values)
        terms = np.array([np.where(known, values, 0), known])
        sums = np.concatenate([self._sums[:, -self._past :], terms], axis=1)
        for start in range(self._past, sums.shape[1], self._period):
            cycle = sums[:, start : start + self._period]
            cycle += self._keep * sums[:, start - self._period :][:, : cycle.shape[1]]
        self._sums = sums

    def usual(self, ahead: int, width: int = 1) -> Series:
        """For each minute t just added, the mean over `width` minutes centred on t + ahead."""
        lag = (-ahead - width // 2) % self._period
        sums = self._sums[:, self._past - lag - width + 1 : self._sums.shape[1] - lag]
        total, weight = (np.convolve(row, np.ones(width), "valid") for row in sums)
        return _ratio(total, weight)


def _ratio(total: Series, weight: Series) -> Series:
    return total / np.where(weight > 0, weight, np.nan)
