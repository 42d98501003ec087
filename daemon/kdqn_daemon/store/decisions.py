"""Decision records, from every daemon. docs/architecture.md lists their fields."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from kdqn_daemon.store.schema import METADATA, SERIAL, TIME, UUID

Record = dict[str, Any]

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


def add(connection: sa.Connection, run: str, records: Sequence[Record]) -> None:
    """Store records of one run of a serving process, but not those already stored."""
    last = last_sequence(connection, run)
    rows = [
        {
            "run": run,
            "sequence": record["sequence"],
            "server": record["server"][:64],
            "time": record["time"],
            "record": record,
        }
        for record in records
        if record["sequence"] > last
    ]
    if rows:
        connection.execute(DECISIONS.insert(), rows)


def latest(connection: sa.Connection, server: str) -> Record | None:
    newest_first = sa.select(DECISIONS.c.record).order_by(DECISIONS.c.time.desc())
    return connection.scalar(newest_first.where(DECISIONS.c.server == server).limit(1))


def prune(connection: sa.Connection, before: float, keep: int) -> None:
    newest = connection.scalar(sa.select(sa.func.max(DECISIONS.c.id))) or 0
    connection.execute(DECISIONS.delete().where(DECISIONS.c.id <= newest - keep))
    connection.execute(DECISIONS.delete().where(DECISIONS.c.time < before))
