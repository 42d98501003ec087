"""Who or what did each thing, when, and why."""

import dataclasses
import enum
import time

import sqlalchemy as sa

from kdqn_daemon.store.schema import METADATA, SERIAL, TIME, UUID, newest

LONGEST_TEXT = 2000
BEGUN, DONE = "begun", "done"  # outcomes

AUDIT = sa.Table(
    "audit",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("time", TIME, nullable=False, index=True),
    sa.Column("via", sa.String(32), nullable=False),
    sa.Column("request_key", UUID),  # by which a repeated request is known
    # JSON is stored as ASCII, so it takes the characters that MariaDB's utf8 refuses.
    sa.Column("details", sa.JSON, nullable=False),
    sa.UniqueConstraint("request_key", name="uniq_audit0request_key"),
)


class Via(enum.StrEnum):
    API = "api"
    COMMAND = "command"
    DAEMON = "daemon"


@dataclasses.dataclass(kw_only=True)
class Entry:
    id: int = 0
    time: float
    actor: str
    actor_id: str = ""  # Keystone's, since two domains may each have a user of one name
    via: Via
    action: str
    subject: str = ""
    reason: str = ""
    outcome: str = ""  # the daemon's steps have none, since each has a history of its own


def _details(entry: Entry) -> dict[str, str]:
    return {k: v[:LONGEST_TEXT] for k, v in vars(entry).items() if k not in AUDIT.c}


def add(connection: sa.Connection, entry: Entry, key: str | None = None) -> None:
    """Also gives the entry its id."""
    row = {"time": entry.time, "via": entry.via, "request_key": key, "details": _details(entry)}
    entry.id = connection.execute(AUDIT.insert().values(row)).lastrowid


def by_daemon(connection: sa.Connection, action: str, subject: str, reason: str) -> None:
    entry = Entry(time=time.time(), actor="kdqn", via=Via.DAEMON, action=action, subject=subject)
    add(connection, dataclasses.replace(entry, reason=reason))


def finish(connection: sa.Connection, entry: Entry, key: str | None) -> None:
    changes = {"details": _details(entry), "request_key": key}
    connection.execute(AUDIT.update().filter_by(id=entry.id).values(changes))


def _entry(row: sa.Row) -> Entry:
    return Entry(id=row.id, time=row.time, via=Via(row.via), **row.details)


def with_key(connection: sa.Connection, key: str) -> Entry | None:
    row = connection.execute(AUDIT.select().filter_by(request_key=key)).first()
    return _entry(row) if row else None


def latest(connection: sa.Connection, limit: int, marker: int, people: bool) -> list[Entry]:
    query = newest(AUDIT, limit, marker).where(*[AUDIT.c.via != Via.DAEMON] * people)
    return list(map(_entry, connection.execute(query)))


def prune(connection: sa.Connection, before: float) -> None:
    connection.execute(AUDIT.delete().where(AUDIT.c.time < before))
