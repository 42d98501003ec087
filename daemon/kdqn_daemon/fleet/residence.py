"""How much of each host's load is likely to stay."""

import copy
from typing import Any, Self

import numpy as np

from kdqn_daemon.fleet.roster import Roster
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
        self._aged_at = 0.0

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.sums = self.sums.copy()
        return twin

    def set_hosts(self, count: int, old_rows: Rows, new_rows: Rows) -> None:
        old, self.sums = self.sums, np.zeros((count, TERMS))
        self.sums[new_rows] = old[old_rows]

    def count(self, row: int, resident: Resident, sign: int) -> None:
        _, _, _, (cpu, ram, _), started, lasting = resident
        if lasting is not None:
            sums = self.sums[row].data  # on single numbers, much quicker than numpy
            for place, term in enumerate(terms(cpu, ram, lasting, max(self._aged_at - started, 0))):
                sums[place] += sign * term

    def age(self, roster: Roster, now: float) -> None:
        """Revise, every AGEING_SECONDS, how likely each server is to stay."""
        moment = now // AGEING_SECONDS * AGEING_SECONDS
        if moment == self._aged_at:
            return
        self._aged_at, each = moment, roster.columns(with_bookings=True)
        parts = terms(
            each.vcpus, each.memory_mb, each.lasting, np.maximum(moment - each.started, 0)
        )
        known = np.isfinite(each.lasting)
        self.sums.T[:] = [np.bincount(each.row[known], x[known], len(self.sums)) for x in parts]
