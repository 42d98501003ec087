"""The grey model GM(1,1), as Deng published it in 1982."""

import numpy as np

from kdqn_daemon.scaling.series import Series

WINDOW = 10
MAX_GROWTH = 0.5  # a step; on a series with zeros the fitted rate can reach 2


def fit(samples: Series) -> tuple[Series, Series]:
    """Least squares for a and b in x(k) + a z(k) = b. Time runs along the first axis.

    z(k) is the mean of the running totals at k - 1 and k. Where z does not vary, the published
    model is undefined; a is then 0, which forecasts the mean.
    """
    x = samples[1:]
    z = np.cumsum(samples, axis=0)[1:] - x / 2
    z_mean = z.mean(axis=0)
    z -= z_mean
    variance = np.einsum("k...,k...->...", z, z)
    a = -np.einsum("k...,k...->...", z, x) / np.where(variance > 1e-12, variance, np.inf)
    return a, x.mean(axis=0) + a * z_mean


def predict(samples: Series, ahead: int) -> Series:
    """The highest value that the model gives for the next `ahead` steps."""
    a, b = fit(samples)
    a = np.clip(a, -MAX_GROWTH, MAX_GROWTH)
    a = np.where(np.abs(a) < 1e-9, 1e-9, a)
    step = len(samples) - 1 + np.where(a < 0, ahead, 1)  # the curve is monotonic
    return np.maximum((b - a * samples[0]) * np.expm1(a) / a * np.exp(-a * step), 0)


class Grey:
    """A filter: for each minute, the forecast from the last WINDOW measurements."""

    def __init__(self, ahead: int) -> None:
        self._ahead = ahead
        self._window = np.full(WINDOW, np.nan)

    def __call__(self, values: Series) -> Series:
        known = ~np.isnan(values)
        samples = np.concatenate([self._window, values[known]])
        self._window = samples[-WINDOW:].copy()
        windows = np.lib.stride_tricks.sliding_window_view(samples, WINDOW).T
        return predict(windows, self._ahead)[known.cumsum()]
