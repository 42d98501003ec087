"""A running backtest that decides how far to believe each of several proposals."""

import numpy as np
from scipy import signal

from kdqn_daemon.scaling.series import HOUR, WEEK, Delay, Series

KEPT_EACH_HOUR = 0.5 ** (HOUR / WEEK)
PRIOR_MINUTES = 20  # evidence that a proposal needs before it gets half of its weight


class Blend:
    """A filter: ridge regression of outcomes on earlier proposals, fitted again each hour."""

    def __init__(self, lead: int) -> None:
        self._lead = lead
        self._minute = 0
        self._shares: Series
        self._moments: Series

    def __call__(self, proposals: list[Series], outcome: Series, weights: Series) -> Series:
        """Return the mix. outcome[t] is what the proposals of minute t - lead should have said."""
        inputs = np.column_stack(proposals)
        inputs[np.isnan(inputs)] = 0
        if not self._minute:
            self._start(len(proposals))
        cases = np.column_stack([self._earlier(inputs), outcome]) * np.sqrt(weights)[:, None]
        cases[np.isnan(cases[:, -1])] = 0
        first = self._minute % HOUR
        hour = (first + np.arange(len(outcome))) // HOUR
        by_hour = np.zeros((hour[-1] + 2, HOUR, cases.shape[1]))
        by_hour.reshape(-1, cases.shape[1])[first : first + len(cases)] = cases
        moments = by_hour.transpose(0, 2, 1) @ by_hour
        moments[0] += self._moments
        shares = self._shares[None]
        if ended := (first + len(outcome)) // HOUR:
            faded = signal.lfilter([KEPT_EACH_HOUR], [1, -KEPT_EACH_HOUR], moments[:ended], axis=0)
            shares = np.vstack([shares, _fit(faded, self._minute // HOUR + 1 + np.arange(ended))])
            moments[ended] += faded[-1]
        self._moments, self._shares = moments[ended].copy(), shares[-1].copy()
        self._minute += len(outcome)
        return np.einsum("tp,tp->t", inputs, shares[hour])

    def _start(self, count: int) -> None:
        self._earlier = Delay(self._lead, np.zeros(count))
        self._shares = np.zeros(count)
        self._moments = np.zeros((count + 1, count + 1))


def _fit(moments: Series, hours: np.ndarray) -> Series:
    """Return the shares after each of those hours. Weeks of them are solved in one call."""
    evidence = HOUR * KEPT_EACH_HOUR * (1 - KEPT_EACH_HOUR**hours) / (1 - KEPT_EACH_HOUR)
    ridge = PRIOR_MINUTES * moments[:, -1, -1] / evidence
    ridge += 1e-9 * (1 + moments.trace(axis1=1, axis2=2))  # a constant load has no moments at all
    normal = moments[:, :-1, :-1] + ridge[:, None, None] * np.eye(moments.shape[1] - 1)
    return np.linalg.solve(normal, moments[:, :-1, -1:])[..., 0]
