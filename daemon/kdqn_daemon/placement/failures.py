"""Hosts on which builds fail.

Nova's own penalty lasts until a build succeeds there, which a buried host never gets to try. Ours
ends by itself.
"""

from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet.usage import Mask
from kdqn_daemon.placement.candidates import Columns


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

    def observe(self, hosts: Sequence[str], columns: Columns, now: float) -> Mask | None:
        """Note each rise in Nova's count. Returns which of these hosts we penalise, if any."""
        if self._counts or "failed_builds" in columns:
            counts = columns.get("failed_builds", np.zeros(len(hosts)))
            earlier = {host: self._counts.pop(host) for host in self._counts.keys() & hosts}
            self.buried -= earlier.keys()
            for place in np.flatnonzero(counts).tolist():
                host = hosts[place]
                self._counts[host] = counts[place]
                if counts[place] > earlier.get(host, 0):
                    self.add(host, now)
                if "buried" in columns and columns["buried"][place]:
                    self.buried.add(host)
        if penalised := self.penalised(now):
            return np.array([host in penalised for host in hosts])
        return None
