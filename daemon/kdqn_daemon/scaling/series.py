"""Arithmetic on a value per minute. Element t of a result depends on elements up to t only.

NaN marks a minute with no measurement. It is skipped, and never read as zero.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import signal

Series = NDArray[np.float64]
HOUR = 60
DAY = 24 * HOUR
WEEK = 7 * DAY


def delayed(values: Series, steps: int, fill: float = np.nan) -> Series:
    result = np.full_like(values, fill)
    result[steps:] = values[: max(len(values) - steps, 0)]
    return result


def fading_sum(values: Series, half_life: float) -> Series:
    """Sum along the first axis, in which a term counts half after half_life steps."""
    return signal.lfilter([1.0], [1.0, -(0.5 ** (1 / half_life))], values, axis=0)


def fading_mean(values: Series, half_life: float) -> Series:
    """Exponentially weighted mean, which stands still during a gap."""
    known = ~np.isnan(values)
    present = values[known]
    weights = np.full(len(present), 1 / (1 - 0.5 ** (1 / half_life)))
    young = min(len(present), int(50 * half_life))
    weights[:young] = fading_sum(np.ones(young), half_life)
    return np.r_[np.nan, fading_sum(present, half_life) / weights][np.cumsum(known)]


def moving_mean(values: Series, steps: int) -> Series:
    known = ~np.isnan(values)
    total, count = np.cumsum(np.where(known, values, 0)), np.cumsum(known, dtype=float)
    return _ratio(total - delayed(total, steps, 0), count - delayed(count, steps, 0))


def seasonal_mean(values: Series, period: int, half_life: float) -> Series:
    """Fading mean of the values at t, t - period, t - 2 * period and so on."""
    cycles = in_rows(values, period, np.nan)
    known = ~np.isnan(cycles)
    total = fading_sum(np.where(known, cycles, 0), half_life)
    return _ratio(total, fading_sum(known.astype(float), half_life)).ravel()[: len(values)]


def in_rows(values: Series, width: int, fill: float = 0) -> Series:
    """Cut the first axis into rows of that width, and pad the last row."""
    padding = np.full((-len(values) % width, *values.shape[1:]), fill)
    return np.concatenate([values, padding]).reshape(-1, width, *values.shape[1:])


def _ratio(total: Series, count: Series) -> Series:
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
