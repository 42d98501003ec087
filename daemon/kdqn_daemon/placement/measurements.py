"""The hosts' load, from Prometheus or else from Nova's CPU monitor."""

from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts

STALE_SECONDS = 600


class Measurements:
    """Each is a host's busy share of its cores, by UUID."""

    def __init__(self) -> None:
        self._queried: dict[str, float] = {}
        self._queried_at = 0.0
        self._monitored: dict[str, tuple[float, float]] = {}  # the share, and when

    def from_prometheus(self, shares: dict[str, float], now: float) -> None:
        self._queried, self._queried_at = shares, now

    def from_nova(self, hosts: Sequence[str], shares: Amounts, now: float) -> None:
        for place in (shares <= 1).nonzero()[0].tolist():  # NaN is unknown
            self._monitored[hosts[place]] = shares[place], now

    def busy_cores(self, fleet: Fleet, now: float) -> Amounts:
        """Return what is still fresh, and NaN for the other hosts."""
        oldest = now - STALE_SECONDS
        self._monitored = {host: seen for host, seen in self._monitored.items() if seen[1] > oldest}
        shares = {host: share for host, (share, _) in self._monitored.items()}
        shares.update(self._queried if self._queried_at > oldest else {})
        busy = np.array([shares.get(host.uuid) for host in fleet.hosts], dtype=np.float64)
        return np.maximum(busy, 0) * fleet.cores


def lacking_inputs(fleet: Fleet) -> dict[str, str]:
    """Return, by objective, what is unknown for how many hosts."""
    unknown = {
        "performance": ("measured load", int((~fleet.load.is_known).sum())),
        "energy": ("watts", sum(None in (h.idle_watts, h.peak_watts) for h in fleet.hosts)),
        "cost": ("price", sum(host.price_per_hour is None for host in fleet.hosts)),
    }
    return {
        objective: f"no {what} for {count} of {len(fleet.hosts)} hosts"
        for objective, (what, count) in unknown.items()
        if count
    }
