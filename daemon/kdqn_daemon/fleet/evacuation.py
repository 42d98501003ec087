"""Where the servers of a lost host would go."""

from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.resources import MEMORY_MB
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Mask

RESERVED = "its host is down, and this room is kept for its evacuation"


def evacuate(fleet: Fleet, rows: Sequence[int], near: Mask | None = None) -> list[Server]:
    """Disable those hosts, place their servers elsewhere, and return those that fit nowhere.

    The largest go first, each to the emptiest host that it fits, and to one of near if it can.
    """
    fleet.disabled |= {fleet.hosts[row].uuid for row in rows}
    leaving = [resident for row in rows for resident in fleet.servers_on(row)]
    for resident in leaving:  # all at once, or an affinity group would hold itself back
        fleet.remove(resident.server.uuid)
    homeless = []
    for server, _, _, _, started, lasting in sorted(leaving, key=lambda e: e.size, reverse=True):
        fitting = fit.hosts(fleet, server)
        if near is not None and (fitting & near).any():
            fitting = fitting & near
        if fitting.any():
            row = int(np.where(fitting, fleet.usage.free(MEMORY_MB), -1).argmax())
            fleet.place(server._replace(held=RESERVED), row, started, lasting)
        else:
            homeless.append(server)
    return homeless


def allow_for_down_hosts(fleet: Fleet) -> list[Server]:
    """A dead host's servers will need room, so no figure and no plan may count it as free."""
    down = [row for row, host in enumerate(fleet.hosts) if host.is_down]
    is_awake = np.array([host.status == "up" for host in fleet.hosts], bool)
    return evacuate(fleet, down, near=is_awake)
