"""Sums under two keys, such as a group's members on each host."""

from collections.abc import Mapping
from typing import Self


class Tally:
    def __init__(self) -> None:
        self._sums: dict[str, dict[str, float]] = {}

    def copy(self) -> Self:
        twin = type(self)()
        twin._sums = self._sums.copy()
        return twin

    def of(self, key: str) -> Mapping[str, float]:
        """Return the sums that are above 0."""
        return self._sums.get(key, {})

    def add(self, key: str, part: str, amount: float) -> None:
        sums = self._sums[key] = self._sums.get(key, {}).copy()  # copies share the old one
        sums[part] = total = sums.get(part, 0) + amount
        if total < 1e-6:
            del sums[part]
            if not sums:
                del self._sums[key]
