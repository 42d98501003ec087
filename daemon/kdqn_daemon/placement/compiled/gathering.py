"""A table of hosts, from the arrays of a Fleet."""

from typing import Any

import numpy as np

from kdqn_daemon.fleet.roster import COLUMN
from kdqn_daemon.fleet.usage import Rows
from kdqn_daemon.placement.compiled.jit import compiled
from kdqn_daemon.placement.features import ROW
from kdqn_daemon.placement.table import Table

SOURCES = "Tuple((f4[:, ::1], f8[:, ::1], f4[:, ::1], f8[:, ::1], f8[:, ::1], i8, f4[:, ::1]))"


@compiled(f"({SOURCES}, intp[::1])")
def gather(sources: Any, rows: Rows) -> Table:
    """Return a table of those hosts, given table.sources()."""
    blank, used, load, residence, servers, project, others = sources
    table = np.empty((len(blank) + len(others), len(rows)), np.float32)
    own = np.zeros(blank.shape[1])
    for server in range(servers.shape[1] if project else 0):
        if servers[COLUMN.project, server] == project:
            own[int(servers[COLUMN.row, server])] += servers[COLUMN.vcpus, server]
    for number, host in enumerate(rows):
        if not 0 <= host < len(own):
            raise IndexError("no such host")
        for row in range(ROW.excess_load):
            table[row, number] = blank[row, host]
        table[ROW.cpu_used, number] = used[0, host] + used[1, host]
        table[ROW.ram_used, number], table[ROW.disk_used, number] = used[2, host], used[3, host]
        for row in range(len(load)):
            table[ROW.excess_load + row, number] = load[row, host]
        for row in range(residence.shape[1]):
            table[ROW.known_cpu + row, number] = residence[host, row]
        table[ROW.project_cpu, number] = own[host]
        for row in range(len(others)):
            table[len(blank) + row, number] = others[row, host]
    return table
