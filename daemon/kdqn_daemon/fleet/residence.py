"""How much of each host's load is likely to stay."""

import copy
import itertools
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.usage import Rows

SHORT_LIFE_SECONDS = 3600
MATURE_SECONDS = 86400
AGEING_SECONDS = 900
TERMS = 6


def terms(cpu: Any, ram: Any, lasting: Any, age: Any) -> tuple[Any, ...]:
    """Return a VM's part in the sums. The older it is, the surer it is to stay.

    These are the model's inputs, and the compiled replay runs this very function.
    """
    short_survival = (SHORT_LIFE_SECONDS / (SHORT_LIFE_SECONDS + age)) ** 2
    stay = lasting / (lasting + (1 - lasting) * short_survival)
    maturity = age / (age + MATURE_SECONDS)
    return (
        cpu * 1.0,
        cpu * (1 - stay),
        ram * (1 - stay),
        cpu * (1 - maturity),
        stay * stay * stay,
        maturity * maturity * maturity,
    )


class Residence:
    """For each host, the sums of terms() over the servers whose lifetime has an estimate."""

    def __init__(self) -> None:
        self.sums = np.zeros((0, TERMS))  # double precision, so that a removal leaves no residue
        # Plain numbers, since all are read at each ageing: row, vCPUs, memory, lasting, started.
        self._figures: dict[Hashable, tuple[int, float, float, float, float]] = {}
        self._aged_at = 0.0

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.sums, twin._figures = self.sums.copy(), self._figures.copy()
        return twin

    def set_hosts(self, count: int, old_rows: Rows, new_rows: Rows) -> None:
        old, self.sums = self.sums, np.zeros((count, TERMS))
        self.sums[new_rows] = old[old_rows]
        if (old_rows != new_rows).any():
            moved = dict(zip(old_rows.tolist(), new_rows.tolist(), strict=True))
            self._figures = {key: (moved[old[0]], *old[1:]) for key, old in self._figures.items()}

    def add(self, key: Hashable, row: int, resident: Resident) -> None:
        if resident.lasting is not None:
            cpu, ram, _ = resident.size
            self._figures[key] = row, cpu, ram, resident.lasting, resident.started
            self._apply(np.add, *self._figures[key])

    def remove(self, key: Hashable) -> None:
        if figures := self._figures.pop(key, None):
            self._apply(np.subtract, *figures)

    def _apply(
        self, operation: np.ufunc, row: int, cpu: float, ram: float, lasting: float, started: float
    ) -> None:
        sums = self.sums[row]
        operation(sums, terms(cpu, ram, lasting, max(self._aged_at - started, 0)), out=sums)

    def age(self, now: float) -> None:
        """Revise, every AGEING_SECONDS, how likely each server is to stay."""
        moment = now // AGEING_SECONDS * AGEING_SECONDS
        if moment == self._aged_at:
            return
        self._aged_at = moment
        flat = np.fromiter(itertools.chain.from_iterable(self._figures.values()), float)
        rows, cpu, ram, lasting, started = flat.reshape(-1, 5).T
        parts = terms(cpu, ram, lasting, np.maximum(moment - started, 0))
        self.sums.T[:] = [np.bincount(rows.astype(int), part, len(self.sums)) for part in parts]
