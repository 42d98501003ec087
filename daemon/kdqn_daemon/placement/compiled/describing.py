"""The model's inputs for a VM on each host."""

import functools
from typing import Any

import numpy as np

from kdqn_daemon.placement import formulas
from kdqn_daemon.placement.compiled.jit import SECTIONS, compiled, inline, reader, writer
from kdqn_daemon.placement.compiled.room import LOSSES, room_taken
from kdqn_daemon.placement.features import Hosts, RoomTaken, Summary, Vm
from kdqn_daemon.placement.table import Sections, Table

INPUTS = len(formulas.FEATURES)
# LLVM works on several hosts at once only if it sees that no rows overlap. So a block of a fixed
# width holds them all: the fields of Hosts, those of RoomTaken, and the inputs.
BLOCK, LOSSES_AT = 32, len(Hosts._fields)
INPUTS_AT = LOSSES_AT + LOSSES
END = INPUTS_AT + INPUTS
REQUEST = (
    f"Tuple((UniTuple(f8, {len(Vm._fields)}), UniTuple(f8, {len(Summary._fields)}), {SECTIONS}, "
    "f4[::1], f4[:, ::1], f4[:, :, ::1]))"
)


def _and_then(earlier: Any, group: formulas.Group) -> Any:
    names, compiled = formulas.GROUPS[group], inline(group)
    first, write = INPUTS_AT + formulas.FEATURES.index(names[0]), writer(len(names))

    def both(known: Any, inputs: Table, host: int) -> None:
        earlier(known, inputs, host)
        write(compiled(*known), inputs, first, host)

    return inline(both)


@inline
def _copy(source: Any, read_at: int, target: Any, write_at: int, columns: int) -> None:
    for row in range(len(source)):
        for column in range(columns):
            target[row, np.uintp(write_at + column)] = source[row, np.uintp(read_at + column)]


_read, _shares = reader(INPUTS_AT), inline(formulas.shares)
_write = functools.reduce(_and_then, formulas.GROUPS, inline(lambda known, inputs, host: None))


@compiled(f"(f4[:, ::1], {REQUEST})")
def describe(table: Table, request: Any) -> Table:
    """request is inputs.Survey.request()."""
    numbers, summary, sections, needs, usual, weights = request
    vm, pool = Vm(*numbers), Summary(*summary)
    losses = room_taken(table, Sections(*sections), needs, usual, weights)
    inputs, block = np.empty((INPUTS, table.shape[1]), np.float32), np.zeros((END, BLOCK))
    for first in range(0, table.shape[1], BLOCK):
        count = min(BLOCK, table.shape[1] - first)
        _copy(table[:LOSSES_AT], first, block, 0, count)
        _copy(losses, first, block[LOSSES_AT:], 0, count)
        for number in range(BLOCK):
            known = _read(block, number)
            host, lost = Hosts(*known[:LOSSES_AT]), RoomTaken(*known[LOSSES_AT:])
            _write((host, vm, pool, lost, _shares(host, vm)), block, number)
        _copy(block[INPUTS_AT:], 0, inputs, first, count)
    return inputs
