"""Demand a boot time ahead, and how wrong that figure is likely to be.

Each simple forecaster proposes a correction to the recent level, and a running backtest blends
the proposals. A second blend, over the errors of the first, gives the spread. Neither learns from
an outlier, and neither is waited for when the same surprise has come on two days running.
"""

from typing import NamedTuple

import numpy as np

from kdqn_daemon.scaling.blend import Blend
from kdqn_daemon.scaling.grey import Grey
from kdqn_daemon.scaling.series import DAY, HOUR, WEEK, Delay, FadingMean, Season, Series
from kdqn_daemon.scaling.surprises import OutlierFilter, Recurrence

LEVEL_MINUTES = 5
REACTIVE_MINUTES = 2 * HOUR  # with fewer measurements, the forecast is the last of them
REACTIVE_SPREAD = 0.05
LEAST_SPREAD = 1e-3


class Forecast(NamedTuple):
    """Element t is what was known at minute t about minute t + lead."""

    mean: Series
    spread: Series  # the expected absolute error


def _reactive(demand: Series) -> Forecast:
    return Forecast(demand, REACTIVE_SPREAD * demand + LEAST_SPREAD)


class Forecaster:
    """A filter from demand to Forecast. kind is one of policy.FORECASTERS."""

    def __init__(self, lead: int, kind: str = "auto") -> None:
        self._kind = kind
        self._measured = 0
        self._level, self._earlier_level = FadingMean(LEVEL_MINUTES), Delay(lead)
        self._recent_change, self._daily_change = FadingMean(30), FadingMean(DAY)
        # Together, the gaps between fast and slow levels describe a trend and its reversal.
        self._other_levels = [FadingMean(half_life) for half_life in (1.5, 20, 90)]
        # A sharp profile catches a job that starts on the minute; a smooth one, the morning's rise.
        self._seasons = [
            _Seasonal(Season(HOUR, 12), lead, widths=[1]),
            _Seasonal(Season(DAY, 4), lead, widths=[1, 31]),
            _Seasonal(Season(WEEK, 2), lead, widths=[3, 31]),
        ]
        self._grey = Grey(lead)
        self._blend = Blend(lead)
        self._earlier_mean = Delay(lead)
        self._spread = _Spread(lead)
        self._outliers, self._previous = OutlierFilter(), Delay(1)
        self._recurrence = Recurrence(lead)

    def __call__(self, demand: Series) -> Forecast:
        if self._kind == "reactive" or not len(demand):
            return _reactive(demand)
        is_outlier = self._outliers(demand)
        mean, spread = self._learned(np.where(is_outlier, np.nan, demand), demand)
        # From its second minute an outlying level is served, though it is not yet learned.
        held = _reactive(np.fmin(demand, self._previous(demand)))
        return Forecast(
            np.where(is_outlier, np.fmax(mean, held.mean), mean),
            np.where(is_outlier, np.fmax(spread, held.spread), spread),
        )

    def _learned(self, demand: Series, with_outliers: Series) -> Forecast:
        measured = self._measured + np.cumsum(~np.isnan(demand))
        self._measured = int(measured[-1])
        young = measured < REACTIVE_MINUTES
        level = self._level(demand)
        earlier_level = self._earlier_level(level)
        change = demand - earlier_level
        # Without these weights, the busiest hour of the week would decide the whole backtest.
        unrest = self._recent_change(abs(change)) + 0.3 * self._daily_change(abs(change))
        weights = 1 / (unrest + LEAST_SPREAD)
        if self._kind == "grey":
            mean = self._grey(demand)
        else:
            mean = level + self._blend(self._proposals(demand, level), change, weights)
        mean = np.where(young, demand, np.maximum(mean, 0))
        spread = self._spread(demand, level, abs(demand - self._earlier_mean(mean)), weights)
        if self._kind in ("auto", "seasonal"):
            mean = np.fmax(mean, level + self._recurrence(with_outliers - earlier_level, spread))
        return Forecast(mean, np.where(young | np.isnan(spread), _reactive(demand).spread, spread))

    def _proposals(self, demand: Series, level: Series) -> list[Series]:
        proposals = [demand - level, *(other(demand) - level for other in self._other_levels)]
        if self._kind != "trend":
            proposals += [each for season in self._seasons for each in season(demand, level)]
        if self._kind == "auto":
            proposals.append(np.minimum(self._grey(demand), 2 * level) - level)
        return proposals


class _Seasonal:
    """Proposes the change that usually follows this minute, and a return to the usual level."""

    def __init__(self, season: Season, lead: int, widths: list[int]) -> None:
        self._season, self._lead = season, lead
        self._levels = {width: FadingMean(LEVEL_MINUTES) for width in widths}

    def __call__(self, demand: Series, level: Series) -> list[Series]:
        self._season.add(demand)
        proposals = []
        for width, usual_level in self._levels.items():
            usual = usual_level(self._season.usual(0, width))
            proposals.append(self._season.usual(self._lead, width) - usual)
        return [*proposals, usual - level]


class _Spread:
    """Errors are larger after large errors, in a rise, at high load, and at certain times."""

    def __init__(self, lead: int) -> None:
        self._lead = lead
        self._errors = [FadingMean(half_life) for half_life in (8, HOUR, DAY / 2)]
        self._levels = [FadingMean(half_life) for half_life in (1.5, 20, DAY / 2)]
        self._usual_rise = FadingMean(DAY / 2)
        self._hourly, self._daily = Season(HOUR, 12), Season(DAY, 4)
        self._earlier_typical = Delay(lead)
        self._blend = Blend(lead)

    def __call__(self, demand: Series, level: Series, error: Series, weights: Series) -> Series:
        latest, recent, slow = (mean(error) for mean in self._errors)
        fast_level, slow_level, day_level = (mean(demand) for mean in self._levels)
        rise = np.maximum(fast_level - slow_level, 0)
        self._hourly.add(error)
        self._daily.add(error)
        typical = (slow + recent) / 2
        signs = [
            latest - typical,
            recent - typical,
            rise - self._usual_rise(rise),
            level - day_level,
            self._hourly.usual(self._lead) - slow,
            self._daily.usual(self._lead, 5) - slow,
            self._daily.usual(self._lead, 61) - slow,
        ]
        correction = self._blend(signs, error - self._earlier_typical(typical), weights)
        return np.maximum(typical + correction, typical / 2) + LEAST_SPREAD
