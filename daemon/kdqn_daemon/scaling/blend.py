"""A running backtest that decides how far to believe each of several proposals."""

import numpy as np

from kdqn_daemon.scaling.series import HOUR, WEEK, Delay, Series

KEPT_EACH_HOUR = 0.5 ** (HOUR / WEEK)
PRIOR_MINUTES = 20  # evidence that a proposal needs before it gets half of its weight


class Blend:
    """A filter: ridge regression of outcomes on earlier proposals, fitted again each hour."""

    def __init__(self, lead: int) -> None:
        self._lead = lead
        self._minute = 0

    def __call__(self, proposals: list[Series], outcome: Series, weights: Series) -> Series:
        """Return the mix. outcome[t] is what the proposals of minute t - lead should have said."""
        inputs = np.column_stack(proposals)
        inputs[np.isnan(inputs)] = 0
        if not self._minute:
            self._start(len(proposals))
        cases = np.column_stack([self._earlier(inputs), outcome]) * np.sqrt(weights)[:, None]
        cases[np.isnan(cases[:, -1])] = 0
        mixed = np.empty(len(outcome))
        start = 0
        while start < len(outcome):
            part = slice(start, min(start + HOUR - self._minute % HOUR, len(outcome)))
            mixed[part] = inputs[part] @ self._shares
            self._moments += cases[part].T @ cases[part]
            self._minute += part.stop - start
            start = part.stop
            if self._minute % HOUR == 0:
                self._fit()
        return mixed

    def _start(self, count: int) -> None:
        self._earlier = Delay(self._lead, np.zeros(count))
        self._shares = np.zeros(count)
        self._moments = np.zeros((count + 1, count + 1))
        self._evidence = 0.0

    def _fit(self) -> None:
        self._moments *= KEPT_EACH_HOUR
        self._evidence = (self._evidence + HOUR) * KEPT_EACH_HOUR
        ridge = PRIOR_MINUTES * self._moments[-1, -1] / self._evidence
        ridge += 1e-9 * (1 + self._moments.trace())  # a constant load has no moments at all
        normal = self._moments[:-1, :-1] + ridge * np.eye(len(self._shares))
        self._shares = np.linalg.solve(normal, self._moments[:-1, -1])
