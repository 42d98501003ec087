"""Decision records, from every daemon. docs/reference/formats.md lists their fields."""

import dataclasses
from collections.abc import Sequence

import sqlalchemy as sa

from kdqn_daemon.files import typed_json
from kdqn_daemon.fleet.outcomes import Event
from kdqn_daemon.placement.journal import DecisionRecord, Landing
from kdqn_daemon.store import hosts, servers
from kdqn_daemon.store.schema import METADATA, SERIAL, TIME, UUID

DECISIONS = sa.Table(
    "decisions",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("run", UUID, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("server", UUID, nullable=False, index=True),
    sa.Column("time", TIME, nullable=False, index=True),
    sa.Column("record", sa.JSON, nullable=False),
    sa.UniqueConstraint("run", "sequence", name="uniq_decisions0run0sequence"),
)


def last_sequence(connection: sa.Connection, run: str) -> int:
    highest = sa.select(sa.func.max(DECISIONS.c.sequence)).where(DECISIONS.c.run == run)
    return connection.scalar(highest) or 0


def add(connection: sa.Connection, run: str, records: Sequence[DecisionRecord]) -> None:
    """Store records of one run of a serving process, but not those already stored."""
    last = last_sequence(connection, run)
    rows = [
        {
            "run": run,
            "sequence": record.sequence,
            "server": record.server[:64],
            "time": record.time,
            "record": dataclasses.asdict(record),
        }
        for record in records
        if record.sequence > last
    ]
    if rows:
        connection.execute(DECISIONS.insert(), rows)


def latest(connection: sa.Connection, server: str) -> DecisionRecord | None:
    newest_first = sa.select(DECISIONS.c.record).order_by(DECISIONS.c.time.desc())
    found = connection.scalar(newest_first.where(DECISIONS.c.server == server).limit(1))
    return found and typed_json.parse(DecisionRecord, found)


def since(connection: sa.Connection, time: float, limit: int) -> list[DecisionRecord]:
    """Return the latest records from that time on, oldest first."""
    newest_first = sa.select(DECISIONS.c.record).order_by(DECISIONS.c.time.desc())
    found = connection.scalars(newest_first.where(DECISIONS.c.time >= time).limit(limit))
    return [typed_json.parse(DecisionRecord, each) for each in found][::-1]


def landing(connection: sa.Connection, record: DecisionRecord) -> Event | None:
    """Return where the server went. Joined on reading, since either may be stored first."""
    events = servers.events_of(connection, record.server)
    return next((e for e in events if e.kind == "placed" and e.time >= record.time), None)


def with_landing(connection: sa.Connection, record: DecisionRecord) -> DecisionRecord:
    if not (event := landing(connection, record)):
        return record
    uuids = {host.name: host.uuid for host in hosts.load(connection)}
    return dataclasses.replace(record, landed=Landing(uuids.get(event.node or ""), event.node))


def unranked_boots(connection: sa.Connection, start: float, end: float) -> tuple[int, int]:
    """Return how many servers started in that time have no decision, and how many started."""
    table = servers.SERVERS
    boots = sa.select(sa.func.count()).where(table.c.started.between(start, end), table.c.launched)
    ranked = sa.exists().where(DECISIONS.c.server == table.c.uuid)
    return connection.scalar(boots.where(~ranked)) or 0, connection.scalar(boots) or 0


def prune(connection: sa.Connection, before: float, keep: int) -> None:
    # Counted, since Galera gives out numbers in steps of as many as it has nodes.
    newest_first = sa.select(DECISIONS.c.id).order_by(DECISIONS.c.id.desc())
    if surplus := connection.scalar(newest_first.offset(keep).limit(1)):
        connection.execute(DECISIONS.delete().where(DECISIONS.c.id <= surplus))
    connection.execute(DECISIONS.delete().where(DECISIONS.c.time < before))
