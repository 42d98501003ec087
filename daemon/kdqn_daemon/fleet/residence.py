"""How much of each host's load is likely to stay."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from kdqn_daemon.fleet.facts import Resident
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
        self._aged_at = 0.0

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.sums = self.sums.copy()
        return twin

    def set_hosts(self, count: int, old_rows: Rows, new_rows: Rows) -> None:
        old, self.sums = self.sums, np.zeros((count, TERMS))
        self.sums[new_rows] = old[old_rows]

    def change(self, row: int, resident: Resident, sign: int) -> None:
        if resident.lasting is not None:
            age = max(self._aged_at - resident.started, 0)
            parts = terms(resident.size.vcpus, resident.size.memory_mb, resident.lasting, age)
            self.sums[row] += parts if sign > 0 else [-part for part in parts]

    def age(self, now: float, residents: Iterable[Resident], row_of: Mapping[str, int]) -> None:
        """Revise the sums, at most once in AGEING_SECONDS."""
        moment = now // AGEING_SECONDS * AGEING_SECONDS
        if moment == self._aged_at:
            return
        self._aged_at = moment
        self.sums[:] = 0
        if known := [resident for resident in residents if resident.lasting is not None]:
            _, hosts, _, sizes, started, lasting = zip(*known, strict=True)
            cpu, ram, _ = map(np.array, zip(*sizes, strict=True))
            parts = terms(cpu, ram, np.array(lasting), np.maximum(moment - np.array(started), 0))
            rows = np.array(list(map(row_of.__getitem__, hosts)))
            self.sums.T[:] = [np.bincount(rows, part, len(self.sums)) for part in parts]
