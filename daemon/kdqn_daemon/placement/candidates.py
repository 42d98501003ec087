"""What Nova reports of the candidates in a request, as arrays."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Rows
from nova_kdqn import protocol

Columns = Mapping[str, Amounts]  # a value for each candidate


class Candidates(NamedTuple):
    rows: Rows
    columns: Columns  # as the protocol names them
    used: Columns  # by resource class, without what each host reserves


def server_of(request: protocol.Request, fleet: Fleet, rows: Rows) -> Server:
    """Nova may not enforce a limit, or we may not know who meets it. Then it is left out."""

    def if_met(kind: str, name: str) -> str:
        is_forbidden = name.startswith("!")
        is_met = (fleet.having(kind, name[is_forbidden:])[rows] != is_forbidden).all()
        return name if is_met else ""

    return Server(
        request.server,
        request.resources,
        request.project,
        zone=request.zone and if_met("zone", request.zone),
        aggregate=request.aggregate and if_met("aggregate", request.aggregate),
        numa_nodes=request.numa_nodes,
        group=request.group,
        traits=tuple([trait for trait in request.traits if if_met("trait", trait)]),
    )


def read_columns(request: protocol.Request, packed: bytes) -> dict[str, Amounts]:
    """Raises ProtocolError."""
    table = np.frombuffer(packed, "<f4").reshape(len(request.columns), -1)
    table = np.maximum(table, 0).astype(np.float64)
    columns = {name: table[row] for row, name in enumerate(request.columns)}
    if not table.max() < 1e12:  # only a host's load may be NaN, for unknown
        highest = dict(zip(request.columns, table.max(axis=1).tolist(), strict=True))
        if not all(value < 1e12 for name, value in highest.items() if name != "busy"):
            raise protocol.ProtocolError("a host report is not a finite number")
    if "location" in columns and columns["location"].max() >= len(request.locations):
        raise protocol.ProtocolError("a host's location is not among the locations")
    return columns
