"""The model's inputs for a VM on each host."""

import functools
from typing import Any

import numpy as np

from kdqn_daemon.placement import formulas
from kdqn_daemon.placement.compiled.jit import SECTIONS, compiled, inline, read_host, reader, writer
from kdqn_daemon.placement.compiled.room import LOSSES, room_taken
from kdqn_daemon.placement.features import Hosts, RoomTaken, Summary, Vm
from kdqn_daemon.placement.table import Sections, Table

INPUTS = len(formulas.FEATURES)
REQUEST = (
    f"Tuple((UniTuple(f8, {len(Vm._fields)}), UniTuple(f8, {len(Summary._fields)}), {SECTIONS}, "
    "f4[::1], f4[:, ::1], f4[:, :, ::1]))"
)


def _and_then(earlier: Any, group: formulas.Group) -> Any:
    names, compiled = formulas.GROUPS[group], inline(group)
    first, write = formulas.FEATURES.index(names[0]), writer(len(names))

    def both(known: Any, inputs: Table, host: int) -> None:
        earlier(known, inputs, host)
        write(compiled(*known), inputs, first, host)

    return inline(both)


_read_losses, _shares = reader(LOSSES), inline(formulas.shares)
_write = functools.reduce(_and_then, formulas.GROUPS, inline(lambda known, inputs, host: None))


@compiled(f"(f4[:, ::1], {REQUEST})")
def describe(table: Table, request: Any) -> Table:
    """request is inputs.Survey.request()."""
    numbers, summary, sections, needs, usual, weights = request
    vm, pool = Vm(*numbers), Summary(*summary)
    losses = room_taken(table, Sections(*sections), needs, usual, weights)
    inputs = np.empty((INPUTS, table.shape[1]), np.float32)
    for number in range(table.shape[1]):
        host, lost = Hosts(*read_host(table, number)), RoomTaken(*_read_losses(losses, number))
        _write((host, vm, pool, lost, _shares(host, vm)), inputs, number)
    return inputs
