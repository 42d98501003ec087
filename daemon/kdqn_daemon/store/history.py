"""The History that the leader collected. hosts.py keeps its hosts, and Prometheus its load."""

import collections
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from kdqn_daemon.fleet.history import Allocation, Flavor, History, Rejection, in_order
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.store import hosts, values
from kdqn_daemon.store.schema import METADATA, NAME, TIME, UUID

SUMMARY = "history"  # a shared value
ROWS_AT_ONCE = 500

# A rejection is a row with no host.
ALLOCATIONS = sa.Table(
    "allocations",
    METADATA,
    sa.Column("server", NAME, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("host", UUID, index=True),
    sa.Column("started", TIME, nullable=False),
    sa.Column("ended", TIME),
    sa.Column("details", sa.JSON, nullable=False),  # the Server's fields that are not empty
)


def _details(server: Server) -> dict[str, Any]:
    return {name: value for name, value in server._asdict().items() if value and name != "uuid"}


def _server(uuid: str, details: Mapping[str, Any]) -> Server:
    fields = {"resources": {}, **details, "traits": tuple(details.get("traits", ()))}
    return Server(uuid, **fields)


def _rows(history: History) -> Mapping[str, Sequence[Allocation]]:
    failed = {e.server.uuid: [Allocation(e.server, "", e.time, e.time)] for e in history.rejections}
    return collections.ChainMap(history.by_server, failed)


def save(connection: sa.Connection, history: History, stored: History) -> None:
    """stored is what load() would return, so that only the differences are written."""
    new, old = dict(_rows(history)), dict(_rows(stored))
    changed = [uuid for uuid in new.keys() | old.keys() if new.get(uuid) != old.get(uuid)]
    for first in range(0, len(changed), ROWS_AT_ONCE):
        uuids = changed[first : first + ROWS_AT_ONCE]
        connection.execute(ALLOCATIONS.delete().where(ALLOCATIONS.c.server.in_(uuids)))
        rows = [
            {"server": uuid, "number": number, "host": host or None, "details": _details(server)}
            | {"started": start, "ended": None if end == math.inf else end}
            for uuid in uuids
            for number, (server, host, start, end) in enumerate(new.get(uuid, ()))
        ]
        if rows:
            connection.execute(ALLOCATIONS.insert(), rows)
    hosts.save(connection, history.hosts)
    summary = {name: getattr(history, name) for name in ("since", "now", "gaps", "hazards")}
    listed = [[name, _details(server), unseen] for name, server, unseen in history.flavors]
    values.put(connection, SUMMARY, summary | {"flavors": listed})


def collected_at(connection: sa.Connection) -> float:
    return values.get(connection, SUMMARY, {}).get("now", 0)


def load(
    connection: sa.Connection, since: float = 0, only: Collection[str] | None = None
) -> History:
    """With only, it has just the servers that run on those hosts."""
    query = ALLOCATIONS.select().order_by(ALLOCATIONS.c.number)
    if only is not None:
        query = query.where(ALLOCATIONS.c.host.in_(only), ALLOCATIONS.c.ended.is_(None))
    allocations, rejections = [], []
    for uuid, _, host, start, end, details in connection.execute(query):
        if host and (end is None or end >= since):
            end = math.inf if end is None else end
            allocations.append(Allocation(_server(uuid, details), host, start, end))
        elif not host and start >= since:
            rejections.append(Rejection(_server(uuid, details), start))
    summary = values.get(connection, SUMMARY, {})
    flavors = summary.get("flavors", ())
    return History(
        hosts.load(connection),
        in_order(allocations),
        max(since, summary.get("since", 0)),
        summary.get("now", 0),
        [Flavor(name, _server("", details), tuple(unseen)) for name, details, unseen in flavors],
        summary.get("gaps", []),
        sorted(rejections, key=lambda each: (each.time, each.server.uuid)),
        hazards=summary.get("hazards", []),
    )
