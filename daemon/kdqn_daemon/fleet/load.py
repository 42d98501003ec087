"""The hosts' measured CPU load."""

import copy
from typing import Self

import numpy as np

from kdqn_daemon.fleet.usage import Amounts, Rows

PEAK_HALF_LIFE_SECONDS = 3 * 3600
ASSUMED_BUSY = 0.25  # busy cores for each vCPU, while nothing is measured


class Load:
    """Its arrays are replaced and never changed, so that copies of a fleet can share them."""

    def __init__(self) -> None:
        self.busy = ASSUMED_BUSY  # the fleet's busy cores for each allocated vCPU
        self.is_known = np.zeros(0, bool)
        # Three rows: busy cores above what self.busy predicts, the recent peak of that, and the
        # vCPUs that were in use at the measurement.
        self.table = np.zeros((3, 0), np.float32)
        self._measured_at = 0.0

    def copy(self) -> Self:
        return copy.copy(self)

    def set_hosts(self, count: int, old_rows: Rows, new_rows: Rows) -> None:
        is_known, table = np.zeros(count, bool), np.zeros((3, count), np.float32)
        is_known[new_rows], table[:, new_rows] = self.is_known[old_rows], self.table[:, old_rows]
        self.is_known, self.table = is_known, table

    def measure(self, busy_cores: Amounts, vcpus_used: Amounts, now: float) -> None:
        """Take each host's demand for cores; NaN is unknown."""
        self.is_known = known = np.isfinite(busy_cores)
        used = vcpus_used.astype(np.float32)
        if allocated := float(used[known].sum()):
            self.busy = min(float(busy_cores[known].sum()) / allocated, 1.0)
        excess = np.where(known, busy_cores - self.busy * used, 0)
        keep = 0.5 ** (max(now - self._measured_at, 0) / PEAK_HALF_LIFE_SECONDS)
        peak = np.maximum(np.maximum(excess, 0), self.table[1] * keep)
        self.table, self._measured_at = np.array([excess, peak, used], np.float32), now
