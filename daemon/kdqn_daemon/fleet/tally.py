"""Sums by project or server group, and then by host."""

from collections.abc import Mapping
from typing import Self


class Tally:
    def __init__(self) -> None:
        self._sums: dict[str, dict[str, float]] = {}

    def copy(self) -> Self:
        twin = type(self)()
        twin._sums = {key: sums.copy() for key, sums in self._sums.items()}
        return twin

    def of(self, key: str) -> Mapping[str, float]:
        """Return the sums that are above 0, by host."""
        return self._sums.get(key, {})

    def add(self, key: str, host: str, amount: float) -> None:
        sums = self._sums.setdefault(key, {})
        sums[host] = sums.get(host, 0) + amount
        if sums[host] < 1e-6:
            del sums[host]
        if not sums:
            del self._sums[key]
