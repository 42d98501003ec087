"""Each server as it was last seen, and a numbered log of what happened to them."""

import dataclasses
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from kdqn_daemon.fleet import outcomes
from kdqn_daemon.fleet.outcomes import Event, Sighting
from kdqn_daemon.store.schema import METADATA, NAME, SERIAL, TIME, UUID

SERVERS = sa.Table(
    "servers",
    METADATA,
    sa.Column("uuid", UUID, primary_key=True),
    sa.Column("seen", TIME, nullable=False),
    sa.Column("project", NAME, nullable=False),
    sa.Column("vcpus", sa.Double, nullable=False),
    sa.Column("memory_mb", sa.Double, nullable=False),
    sa.Column("disk_gb", sa.Double, nullable=False),
    sa.Column("node", NAME),
    sa.Column("started", TIME, nullable=False, index=True),
    sa.Column("ended", TIME, index=True),
    sa.Column("deleted", sa.Boolean, nullable=False),
    sa.Column("launched", sa.Boolean, nullable=False),
)
EVENTS = sa.Table(
    "events",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("server", UUID, nullable=False, index=True),
    sa.Column("kind", sa.String(32), nullable=False),
    sa.Column("time", TIME, nullable=False, index=True),
    sa.Column("node", NAME),
)
_RUNNING = SERVERS.c.ended.is_(None)


def record(connection: sa.Connection, reports: Collection[Sighting | Event]) -> list[Event]:
    """Store up to a page of reports, and return the events that were news."""
    sightings = [report for report in reports if isinstance(report, Sighting)]
    known = {old.uuid: old for old in find(connection, [new.uuid for new in sightings])}
    news: list[Event] = []
    updated = {}
    for new in sightings:
        if outcomes.supersedes(new, old := known.get(new.uuid)):
            news += outcomes.changes(new, old)
            known[new.uuid] = updated[new.uuid] = new
    for report in reports:
        if isinstance(report, Event) and report not in news and not _is_known(connection, report):
            news.append(report)
    if updated:
        connection.execute(SERVERS.delete().where(SERVERS.c.uuid.in_(updated)))
        connection.execute(SERVERS.insert(), list(map(dataclasses.asdict, updated.values())))
    if news:
        connection.execute(EVENTS.insert(), list(map(dataclasses.asdict, news)))
    return news


def _is_known(connection: sa.Connection, event: Event) -> bool:
    """Not by time, which a notification and a poll give differently."""
    same = sa.select(EVENTS.c.id).filter_by(server=event.server, kind=event.kind, node=event.node)
    return connection.scalar(same.limit(1)) is not None


def _select(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Sighting]:
    query = sa.select(SERVERS).where(condition).order_by(SERVERS.c.started, SERVERS.c.uuid)
    return [Sighting(*row) for row in connection.execute(query)]


def find(connection: sa.Connection, uuids: Iterable[str]) -> list[Sighting]:
    return _select(connection, SERVERS.c.uuid.in_(list(uuids)))


def running(connection: sa.Connection) -> list[Sighting]:
    return _select(connection, _RUNNING)


def running_since(connection: sa.Connection, since: float) -> list[Sighting]:
    """Return the servers that have run at any time since then, oldest first."""
    return _select(connection, SERVERS.c.launched & (_RUNNING | (SERVERS.c.ended >= since)))


def count_boots(connection: sa.Connection, since: float) -> int:
    boots = sa.select(sa.func.count()).where(SERVERS.c.launched, SERVERS.c.started >= since)
    return connection.scalar(boots) or 0


def vcpus_by_node(connection: sa.Connection) -> dict[str, float]:
    totals = sa.select(SERVERS.c.node, sa.func.sum(SERVERS.c.vcpus)).where(_RUNNING)
    return {row[0]: row[1] for row in connection.execute(totals.group_by(SERVERS.c.node))}


def last_event(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(EVENTS.c.id))) or 0


def events_after(connection: sa.Connection, number: int, limit: int) -> dict[int, Event]:
    """Writers take turns, so no event can appear later with a lower number."""
    query = sa.select(EVENTS).where(EVENTS.c.id > number).order_by(EVENTS.c.id).limit(limit)
    return {row.id: Event(*row[1:]) for row in connection.execute(query)}


def events_of(connection: sa.Connection, server: str) -> list[Event]:
    query = sa.select(EVENTS).filter_by(server=server).order_by(EVENTS.c.id)
    return [Event(*row[1:]) for row in connection.execute(query)]


def prune(connection: sa.Connection, before: float) -> None:
    connection.execute(SERVERS.delete().where(SERVERS.c.ended < before))
    # The last one stays, or SQLite would give out its number again.
    old = (EVENTS.c.time < before) & (EVENTS.c.id < last_event(connection))
    connection.execute(EVENTS.delete().where(old))
