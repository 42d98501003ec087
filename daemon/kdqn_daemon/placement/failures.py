"""Hosts on which builds fail.

Nova's own penalty lasts until a build succeeds there, which a buried host never gets to try. Ours
ends by itself.
"""

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.placement.candidates import FIELD, Floats


class Failures:
    def __init__(self, penalty_seconds: float) -> None:
        self.buried: set[str] = set()  # by Nova's weigher, when last seen
        self._penalty_seconds = penalty_seconds
        self._until: dict[str, float] = {}
        self._counts: dict[str, float] = {}

    def add(self, host: str, now: float) -> None:
        self._until[host] = now + self._penalty_seconds

    def penalised(self, now: float) -> set[str]:
        self._until = {host: until for host, until in self._until.items() if until > now}
        return set(self._until)

    def observe(self, hosts: list[str], reports: Floats, now: float) -> NDArray[np.bool_]:
        """Note each rise in Nova's count. Returns which of these hosts are under our penalty."""
        counts = reports[:, FIELD.failed_builds]
        if self._counts or counts.any():
            earlier = {host: self._counts.pop(host) for host in self._counts.keys() & hosts}
            self.buried -= earlier.keys()
            for place in np.flatnonzero(counts).tolist():
                host = hosts[place]
                self._counts[host] = counts[place]
                if counts[place] > earlier.get(host, 0):
                    self.add(host, now)
                if reports[place, FIELD.buried]:
                    self.buried.add(host)
        if penalised := self.penalised(now):
            return np.array([host in penalised for host in hosts])
        return np.zeros(len(hosts), bool)
