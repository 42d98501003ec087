"""The servers of a fleet as columns of numbers, for work on all of them at once."""

import copy
import itertools
import math
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from kdqn_daemon.fleet.server import Resident, Server
from kdqn_daemon.fleet.usage import Amounts, Rows

VACANT = -1


class Columns(NamedTuple):
    """Each has a value for every server and booking."""

    row: Any
    vcpus: Any
    memory_mb: Any
    disk_gb: Any
    lasting: Any  # NaN where there is no estimate
    started: Any
    kind: Any  # its place in Roster.shapes
    group: Any  # a number for its group if that is binding: above 0 for anti-affinity. Else 0.
    project: Any  # likewise a number, or 0
    is_booked: Any


COLUMN = Columns(*range(len(Columns._fields)))
_SIGNS = {"anti-affinity": 1, "affinity": -1}


def number_of(name: str) -> int:
    """Tenants choose names without end, so no table of them is kept. A float holds this exactly."""
    return 1 + hash(name) % 2**52 if name else 0


class Roster:
    def __init__(self) -> None:
        self.table = np.zeros((len(COLUMN), 0))
        self._places: dict[Hashable, int] = {}
        self._vacant: list[int] = []
        self.shapes: list[Server] = []  # by kind
        self._kinds: dict[Hashable, int] = {}

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({name: part.copy() for name, part in vars(self).items()})
        return twin

    def renumber(self, old_rows: Rows, new_rows: Rows) -> None:
        """No server may be left on any other host."""
        moved = np.full(old_rows.max(initial=0) + 2, VACANT)
        moved[old_rows] = new_rows
        self.table[COLUMN.row] = moved[self.table[COLUMN.row].astype(int)]

    def add(self, key: Hashable, row: int, resident: Resident, is_booked: bool = False) -> None:
        if not self._vacant:
            count, more = len(self._places), len(self._places) // 8 + 16
            self.table = np.pad(self.table, [(0, 0), (0, more)], constant_values=VACANT)
            self._vacant = list(range(count + more - 1, count - 1, -1))
        server, _, _, size, started, lasting = resident
        if (kind := self._kinds.setdefault(server.kind, len(self.shapes))) == len(self.shapes):
            self.shapes.append(server.shape)
        self._places[key] = place = self._vacant.pop()
        lasting = math.nan if lasting is None else lasting
        group = _SIGNS[server.policy] * number_of(server.group) if server.policy else 0
        labels = kind, group, number_of(server.project), is_booked
        self.table[:, place] = row, *size, lasting, started, *labels

    def remove(self, key: Hashable) -> None:
        self._vacant.append(place := self._places.pop(key))
        self.table[COLUMN.row, place] = self.table[COLUMN.project, place] = VACANT

    def of(self, servers: Collection[str]) -> tuple[Rows, Amounts]:
        """Return each one's row and vCPUs. The row of an unknown server is VACANT."""
        places = np.fromiter(
            map(self._places.get, servers, itertools.repeat(VACANT)), np.intp, len(servers)
        )
        padded = np.append(self.table[: COLUMN.vcpus + 1], [[VACANT], [0]], axis=1)
        return padded[COLUMN.row, places].astype(np.intp), padded[COLUMN.vcpus, places]

    def columns(self, *, with_bookings: bool = False) -> Columns:
        is_kept = self.table[COLUMN.row] != VACANT
        if not with_bookings:
            is_kept &= self.table[COLUMN.is_booked] == 0
        found = Columns(*self.table.compress(is_kept, axis=1))
        return found._replace(row=found.row.astype(np.intp), kind=found.kind.astype(np.intp))
