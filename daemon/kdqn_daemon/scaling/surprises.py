"""Which samples are outliers, and which surprises have come back."""

import numpy as np
from scipy import ndimage

from kdqn_daemon.scaling.series import DAY, HOUR, WEEK, Delay, FadingMean, Series

# So many times anything comparable is an outlier, until it has lasted for so many minutes.
OUTLIER = {4: 8, 20: 3 * HOUR}
SURPRISE = 4.0  # usual errors
NEAR_MINUTES = 15  # a job need not start on the same minute each time


class Window:
    """A filter: the value of some rank among the last few minutes. A gap is skipped."""

    def __init__(self, minutes: int, rank: int) -> None:
        self._last, self._rank = np.full(minutes, np.nan), rank

    def __call__(self, values: Series) -> Series:
        known, size = ~np.isnan(values), len(self._last)
        samples = np.concatenate([self._last, values[known]])
        if np.isnan(samples[0]):  # the first value stands for the time before it
            samples[:size] = samples[-1] if len(samples) == size else samples[size]
        self._last = samples[-size:].copy()
        ranked = ndimage.rank_filter(samples, self._rank, size, origin=(size - 1) // 2)
        return ranked[size - 1 + known.cumsum()]


class OutlierFilter:
    """A filter: whether a sample is far above both the recent level and this time's precedents."""

    def __init__(self) -> None:
        self._levels = {times: Window(2 * minutes, minutes) for times, minutes in OUTLIER.items()}
        self._peak = Window(NEAR_MINUTES, -1)
        self._precedents = [Delay(period - NEAR_MINUTES // 2) for period in (DAY, WEEK)]

    def __call__(self, demand: Series) -> np.ndarray:
        peak = self._peak(demand)
        precedent = np.fmax.reduce([earlier(peak) for earlier in self._precedents])
        limits = [n * np.fmax(level(demand), precedent) for n, level in self._levels.items()]
        return demand > np.min(limits, axis=0) + 1


class Recurrence:
    """A filter: the steep rise that came lead minutes after this time on both of the last days.

    It is NaN where there was none, or where the same expectation failed a week ago, as it does
    at each weekend.
    """

    def __init__(self, lead: int) -> None:
        self._yesterday, self._day_before = Delay(DAY - lead), Delay(DAY)
        self._expected, self._last_week = Delay(lead), Delay(WEEK - lead, 0)
        self._usual_error = FadingMean(HOUR)

    def __call__(self, rise: Series, error: Series) -> Series:
        yesterday = self._yesterday(rise)
        days = np.array([yesterday, self._day_before(yesterday)])
        steep = days.min(axis=0) > SURPRISE * self._usual_error(error)
        expected = np.where(steep, np.minimum(days.mean(axis=0), 1.5 * days.min(axis=0)), np.nan)
        failed = self._last_week(np.where(rise < self._expected(expected) / 2, 1.0, 0.0))
        return np.where(failed, np.nan, expected)
