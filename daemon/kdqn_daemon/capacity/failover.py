"""What the loss of a host, or of a whole aggregate, would leave without a place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import evacuation
from kdqn_daemon.fleet.evacuation import Failover
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet

TRIES = 12
FEW_HOMES, FEW_SPARE, MOST_KEPT = 2, 1, 8


class Loss(NamedTuple):
    name: str  # of the host or the aggregate
    zone: str
    servers: int
    stranded: list[Server]


class Step(NamedTuple):
    server: Server
    source: str
    destination: str  # empty if it fits nowhere


def _working(history: History) -> Fleet:
    """A sleeping host takes too long to wake, so its room does not count."""
    fleet = history.fleet(with_sleep=True)
    evacuation.allow_for_down_hosts(fleet)
    return fleet


def of_hosts(history: History) -> list[Loss]:
    """Return those that hold servers, the worst first."""
    fleet = _working(history)
    exposed = {row: [e.server for e in left] for row, left in Failover(fleet, TRIES).exposed()}
    losses = [
        Loss(host.name, host.zone, int(fleet.counts[row]), exposed.get(row, []))
        for row, host in enumerate(fleet.hosts)
        if fleet.counts[row]
    ]
    return sorted(losses, key=lambda loss: -len(loss.stranded))


def of_aggregates(history: History) -> list[Loss]:
    fleet, losses = _working(history), []
    failover = Failover(fleet)
    for name in sorted({name for host in fleet.hosts for name in host.aggregates}):
        rows = np.flatnonzero(fleet.having("aggregate", name)).tolist()
        zones = ", ".join(sorted({fleet.hosts[row].zone for row in rows}))
        stranded = [each.server for each in failover.evacuation(rows).stranded]
        losses.append(Loss(name, zones, int(fleet.counts[rows].sum()), stranded))
    return sorted(losses, key=lambda loss: -len(loss.stranded))


def steps(history: History, names: Sequence[str]) -> list[Step]:
    """Return the order in which to evacuate some hosts, and where to."""
    fleet = history.fleet(with_sleep=True)
    rows = [history.row_named(name) for name in names]
    if not fleet.counts[rows].any():
        raise KdqnError(f"No server is on {', '.join(names)}")
    placed, stranded = Failover(fleet, TRIES).evacuation(rows)
    named = {host.uuid: host.name for host in fleet.hosts}
    found = [Step(e.server, named[e.host], fleet.hosts[row].name) for e, row in placed]
    return found + [Step(each.server, named[each.host], "") for each in stranded]


def scarce(history: History) -> tuple[int, list[Server]]:
    """Count the exposed hosts, and return the shapes whose last places keep others safe."""
    fleet, shapes = _working(history), dict[object, Server]()
    failover = Failover(fleet)
    for resident in sorted(fleet.servers.values(), key=lambda each: each.size, reverse=True):
        if (
            len(shapes) < MOST_KEPT
            and 0 < failover.homes(resident) <= FEW_HOMES
            and failover.spare_places(resident) <= FEW_SPARE
        ):
            shape = resident.server.shape._replace(
                zone=fleet.hosts[fleet.row_of[resident.host]].zone
            )
            shapes[shape.kind] = shape
    return sum(1 for _ in failover.exposed()), list(shapes.values())
