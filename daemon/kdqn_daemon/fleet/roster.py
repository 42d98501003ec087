"""The servers of a fleet as columns of numbers, for work on all of them at once."""

import copy
import math
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from kdqn_daemon.fleet.server import Resident, Server
from kdqn_daemon.fleet.usage import Rows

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
    is_booked: Any


def _group(server: Server) -> int:
    if not server.policy:
        return 0
    number = 1 + hash(server.group) % 2**52
    return -number if server.policy == "affinity" else number


class Roster:
    def __init__(self) -> None:
        self._table = np.zeros((0, len(Columns._fields)))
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
        self._table[:, 0] = moved[self._table[:, 0].astype(int)]

    def add(self, key: Hashable, row: int, resident: Resident, is_booked: bool = False) -> None:
        if not self._vacant:
            count, more = len(self._table), len(self._table) // 8 + 16
            self._table = np.pad(self._table, [(0, more), (0, 0)], constant_values=VACANT)
            self._vacant = list(range(count + more - 1, count - 1, -1))
        server, _, _, size, started, lasting = resident
        if (kind := self._kinds.setdefault(server.kind, len(self.shapes))) == len(self.shapes):
            self.shapes.append(server.shape)
        self._places[key] = place = self._vacant.pop()
        lasting = math.nan if lasting is None else lasting
        self._table[place] = row, *size, lasting, started, kind, _group(server), is_booked

    def remove(self, key: Hashable) -> None:
        self._vacant.append(place := self._places.pop(key))
        self._table[place, 0] = VACANT

    def columns(self, *, with_bookings: bool = False) -> Columns:
        is_kept = self._table[:, 0] != VACANT
        if not with_bookings:
            is_kept &= self._table[:, -1] == 0
        found = Columns(*self._table.compress(is_kept, axis=0).T)
        return found._replace(row=found.row.astype(np.intp), kind=found.kind.astype(np.intp))
