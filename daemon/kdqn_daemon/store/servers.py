"""Each server as it was last seen, and a numbered log of what happened to them."""

import collections
import dataclasses
import time
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from kdqn_daemon.fleet import outcomes, resources
from kdqn_daemon.fleet.outcomes import Event, ServerRecord
from kdqn_daemon.fleet.server import Request, Server
from kdqn_daemon.store.schema import METADATA, NAME, SERIAL, TIME, UUID

SERVERS = sa.Table(
    "servers",
    METADATA,
    sa.Column("uuid", UUID, primary_key=True),
    sa.Column("seen", TIME, nullable=False),
    sa.Column("project", NAME, nullable=False),
    sa.Column("resources", sa.JSON, nullable=False),
    sa.Column("node", NAME),
    sa.Column("started", TIME, nullable=False, index=True),
    sa.Column("ended", TIME, index=True),
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("launched", sa.Boolean, nullable=False),
    sa.Column("by_class", sa.Boolean, nullable=False),
)
EVENTS = sa.Table(
    "events",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("server", UUID, nullable=False, index=True),
    sa.Column("kind", sa.String(32), nullable=False),
    sa.Column("time", TIME, nullable=False, index=True),
    sa.Column("node", NAME),
    sa.Column("request", sa.JSON(none_as_null=True)),
)
_RUNNING = SERVERS.c.ended.is_(None)


def record(connection: sa.Connection, reports: Collection[ServerRecord | Event]) -> list[Event]:
    """Store up to a page of reports, and return the events that were not yet known."""
    records = [report for report in reports if isinstance(report, ServerRecord)]
    known = {old.uuid: old for old in find(connection, [new.uuid for new in records])}
    fresh: list[Event] = []
    updated = {}
    for new in records:
        if outcomes.supersedes(new, old := known.get(new.uuid), time.time()):
            fresh += outcomes.changes(new, old)
            known[new.uuid] = updated[new.uuid] = new
    for report in reports:
        if isinstance(report, Event):
            earlier = [*fresh, *events_of(connection, report.server)]
            if not any(outcomes.repeats(report, each) for each in earlier):
                fresh.append(report)
    if updated:
        connection.execute(SERVERS.delete().where(SERVERS.c.uuid.in_(updated)))
        connection.execute(SERVERS.insert(), list(map(dataclasses.asdict, updated.values())))
    if fresh:
        # Numbered here, so that writers on two Galera nodes collide and one of them tries again.
        # With numbers from the server, both would commit, and perhaps the higher one first.
        numbered = enumerate(map(_row, fresh), last_event(connection) + 1)
        connection.execute(EVENTS.insert(), [row | {"id": number} for number, row in numbered])
    return [event for event in fresh if event.kind != "recounted"]


def _row(event: Event) -> dict[str, Any]:
    if not event.request:
        return vars(event).copy()
    request = event.request._asdict()
    server = request.pop("server")
    request |= {"resources": server.resources, "project": server.project, "zone": server.zone}
    return vars(event) | {"request": request}


def _event(row: sa.Row) -> Event:
    if request := row.request:
        asked = request.pop("resources") or {}, request.pop("project"), request.pop("zone")
        request = Request(Server(row.server, *asked), **request)
    return Event(row.server, row.kind, row.time, row.node, request)


def _select(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[ServerRecord]:
    query = sa.select(SERVERS).where(condition).order_by(SERVERS.c.started, SERVERS.c.uuid)
    return [ServerRecord(*row) for row in connection.execute(query)]


def find(connection: sa.Connection, uuids: Iterable[str]) -> list[ServerRecord]:
    return _select(connection, SERVERS.c.uuid.in_(list(uuids)))


def running(connection: sa.Connection) -> list[ServerRecord]:
    return _select(connection, _RUNNING)


def running_since(connection: sa.Connection, since: float) -> list[ServerRecord]:
    """Return the servers that have run at any time since then, oldest first."""
    return _select(connection, SERVERS.c.launched & (_RUNNING | (SERVERS.c.ended >= since)))


def count_boots(connection: sa.Connection, since: float) -> int:
    boots = sa.select(sa.func.count()).where(SERVERS.c.launched, SERVERS.c.started >= since)
    return connection.scalar(boots) or 0


def vcpus_by_node(connection: sa.Connection) -> dict[str, float]:
    totals: dict[str, float] = collections.defaultdict(float)
    claims = sa.select(SERVERS.c.node, SERVERS.c.resources).where(_RUNNING)
    for node, claim in connection.execute(claims):
        totals[node] += resources.size(claim).vcpus
    return dict(totals)


def last_event(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(EVENTS.c.id))) or 0


def events_after(connection: sa.Connection, number: int, limit: int) -> dict[int, Event]:
    """No event can appear later with a lower number."""
    query = sa.select(EVENTS).where(EVENTS.c.id > number).order_by(EVENTS.c.id).limit(limit)
    return {row.id: _event(row) for row in connection.execute(query)}


def events_of(connection: sa.Connection, server: str) -> list[Event]:
    query = sa.select(EVENTS).filter_by(server=server).order_by(EVENTS.c.id)
    return [_event(row) for row in connection.execute(query)]


def rejections_since(connection: sa.Connection, since: float) -> list[Event]:
    query = sa.select(EVENTS).where(EVENTS.c.time >= since, EVENTS.c.kind == "rejected")
    return [_event(row) for row in connection.execute(query.order_by(EVENTS.c.id))]


def prune(connection: sa.Connection, before: float) -> None:
    connection.execute(SERVERS.delete().where(SERVERS.c.ended < before))
    # The last one stays, or its number would be given out again.
    old = (EVENTS.c.time < before) & (EVENTS.c.id < last_event(connection))
    connection.execute(EVENTS.delete().where(old))
