"""Demand a boot time ahead, and how wrong that figure is likely to be.

Each simple forecaster proposes a correction to the recent level. Every hour, a regression over
their past proposals decides how much to believe each one. A second regression, on the errors of
the first, gives the spread. Nothing is kept between calls: the history is the only state.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kdqn_daemon.scaling import grey
from kdqn_daemon.scaling.series import (
    DAY,
    HOUR,
    WEEK,
    Series,
    delayed,
    fading_mean,
    fading_sum,
    in_rows,
    moving_mean,
    seasonal_mean,
)

LEVEL_MINUTES = 5
BACKTEST_HALF_LIFE_HOURS = 168
PRIOR_MINUTES = 100  # evidence that a forecaster needs before it gets half of its weight
REACTIVE_MINUTES = 2 * HOUR  # with fewer measurements, the forecast is the last of them
REACTIVE_SPREAD = 0.05
LEAST_SPREAD = 1e-3


class Forecast(NamedTuple):
    """Element t is what was known at minute t about minute t + lead."""

    mean: Series
    spread: Series  # the expected absolute error


def forecast(demand: Series, lead: int, forecaster: str = "auto") -> Forecast:
    """Forecast from every minute of demand. lead is in minutes, from 1 to 61."""
    reactive = Forecast(demand, REACTIVE_SPREAD * demand + LEAST_SPREAD)
    if forecaster == "reactive":
        return reactive
    level = fading_mean(demand, LEVEL_MINUTES)
    change = demand - delayed(level, lead)
    # Without these weights, the busiest hour of the week would decide the whole regression.
    weights = 1 / (fading_mean(abs(change), 30) + 0.3 * fading_mean(abs(change), DAY) + 1e-3)
    young = np.cumsum(~np.isnan(demand)) < REACTIVE_MINUTES
    if forecaster == "grey":
        mean = grey.rolling(demand, lead)
    else:
        proposals = list(_proposals(demand, level, lead, forecaster))
        mean = np.maximum(level + _blend(proposals, change, weights, lead), 0)
        mean = np.where(young, demand, mean)
    spread = _spread(demand, level, abs(demand - delayed(mean, lead)), weights, lead)
    return Forecast(mean, np.where(young | np.isnan(spread), reactive.spread, spread))


def _proposals(demand: Series, level: Series, lead: int, forecaster: str) -> Iterator[Series]:
    # Together, the gaps between fast and slow levels describe both a trend and its reversal.
    yield demand - level
    for half_life in (1.5, 20, 90):
        yield fading_mean(demand, half_life) - level
    if forecaster == "trend":
        return
    # A sharp profile catches a job that starts on the minute; a smooth one, the morning's rise.
    for period, cycles, widths in ((HOUR, 12, [1]), (DAY, 4, [1, 31]), (WEEK, 2, [3, 31])):
        profile = seasonal_mean(demand, period, cycles)
        for width in widths:
            usual_level = fading_mean(_usual(profile, period, width, 0), LEVEL_MINUTES)
            yield _usual(profile, period, width, lead) - usual_level
        if period > HOUR:
            yield usual_level - level
    if forecaster == "auto":
        yield np.minimum(grey.rolling(demand, lead), 2 * level) - level


def _usual(profile: Series, period: int, width: int, ahead: int) -> Series:
    """The profile's mean over `width` minutes centred on t + ahead, from earlier cycles."""
    smooth = moving_mean(profile, width) if width > 1 else profile
    return delayed(smooth, (-ahead - width // 2) % period)


def _spread(demand: Series, level: Series, error: Series, weights: Series, lead: int) -> Series:
    slow, recent = fading_mean(error, DAY / 2), fading_mean(error, HOUR)
    typical = (slow + recent) / 2
    rise = np.maximum(fading_mean(demand, 1.5) - fading_mean(demand, 20), 0)
    daily = seasonal_mean(error, DAY, 4)
    signs = [
        fading_mean(error, 8) - typical,
        recent - typical,
        rise - fading_mean(rise, DAY / 2),
        level - fading_mean(demand, DAY / 2),
        _usual(daily, DAY, 5, lead) - slow,
        _usual(daily, DAY, 61, lead) - slow,
        _usual(seasonal_mean(error, HOUR, 12), HOUR, 1, lead) - slow,
    ]
    correction = _blend(signs, error - delayed(typical, lead), weights, lead)
    return np.maximum(typical + correction, typical / 2) + LEAST_SPREAD


def _blend(proposals: list[Series], outcome: Series, weights: Series, lead: int) -> Series:
    """Mix the proposals by ridge regression, fitted each hour to the hours before it.

    outcome[t] is what the proposals of minute t - lead should have said.
    """
    count = len(proposals)
    inputs = np.array(proposals).T
    inputs[np.isnan(inputs)] = 0
    scale = np.sqrt(weights)
    cases = np.column_stack([delayed(inputs, lead, 0), outcome]) * scale[:, None]
    cases[np.isnan(outcome * scale)] = 0
    hours = in_rows(cases, HOUR)
    moments = fading_sum(hours.transpose(0, 2, 1) @ hours, BACKTEST_HALF_LIFE_HOURS)
    moments = delayed(moments, 1, 0)
    minutes = fading_sum(np.full(len(hours), float(HOUR)), BACKTEST_HALF_LIFE_HOURS)
    scatter = np.trace(moments, axis1=1, axis2=2)
    ridge = PRIOR_MINUTES * moments[:, -1, -1] / minutes + 1e-9 * (1 + scatter)
    normal = moments[:, :-1, :-1] + ridge[:, None, None] * np.eye(count)
    shares = np.linalg.solve(normal, moments[:, :-1, -1:])
    return (in_rows(inputs, HOUR) @ shares).ravel()[: len(outcome)]
