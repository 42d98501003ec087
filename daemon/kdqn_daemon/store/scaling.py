"""The autoscaler's groups, their demand, and its decisions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from kdqn_daemon.scaling.series import HOUR, Series
from kdqn_daemon.store.schema import BLOB, METADATA, NAME, SERIAL, TIME, newest

Record = dict[str, Any]
STORED = np.dtype("<f4")
FILE_FAULT = "scaling_file_fault"  # a shared value: why the groups file cannot be read

GROUPS = sa.Table(
    "scaling_groups",
    METADATA,
    sa.Column("name", NAME, primary_key=True),
    sa.Column("paused", sa.Boolean, nullable=False),
    sa.Column("state", sa.JSON, nullable=False),  # what the next leader needs
    sa.Column("status", sa.JSON, nullable=False),  # what the operator is shown
)
# A row holds an hour, with NaN for a gap: a row a minute would be ten million for 500 groups.
DEMAND = sa.Table(
    "scaling_demand",
    METADATA,
    sa.Column("name", NAME, primary_key=True),
    sa.Column("hour", sa.BigInteger, primary_key=True, autoincrement=False, index=True),
    sa.Column("minutes", BLOB, nullable=False),
)
DECISIONS = sa.Table(
    "scaling_decisions",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("name", NAME, nullable=False, index=True),
    sa.Column("time", TIME, nullable=False, index=True),
    sa.Column("record", sa.JSON, nullable=False),
)


def groups(connection: sa.Connection) -> dict[str, sa.Row]:
    return {row.name: row for row in connection.execute(GROUPS.select().order_by(GROUPS.c.name))}


def keep_groups(connection: sa.Connection, names: Collection[str]) -> None:
    """Give each name a row, and drop the rows of other groups."""
    stored = set(connection.scalars(sa.select(GROUPS.c.name)))
    connection.execute(GROUPS.delete().where(GROUPS.c.name.in_(stored.difference(names))))
    for name in set(names) - stored:
        connection.execute(GROUPS.insert().values(name=name, paused=False, state={}, status={}))


def update(connection: sa.Connection, name: str, **columns: Any) -> None:
    connection.execute(GROUPS.update().where(GROUPS.c.name == name).values(**columns))


def is_paused(connection: sa.Connection, name: str) -> bool:
    return bool(connection.scalar(sa.select(GROUPS.c.paused).where(GROUPS.c.name == name)))


def read_demand(connection: sa.Connection, name: str, start: int, end: int) -> Series:
    """Demand in each minute from start up to end, which count from the epoch."""
    first, last = start // HOUR, end // HOUR
    hours = np.full((last - first + 1, HOUR), np.nan)
    wanted = DEMAND.select().where(DEMAND.c.name == name, DEMAND.c.hour.between(first, last))
    for row in connection.execute(wanted):
        hours[row.hour - first] = np.frombuffer(row.minutes, STORED)
    return hours.ravel()[start - first * HOUR : end - first * HOUR]


def replace_demand(connection: sa.Connection, name: str, start: int, demand: Series) -> None:
    before, after = start % HOUR, -(start + len(demand)) % HOUR
    hours = np.pad(demand, (before, after), constant_values=np.nan).reshape(-1, HOUR)
    connection.execute(DEMAND.delete().where(DEMAND.c.name == name))
    _insert_hours(connection, [(name, start // HOUR + n, hour) for n, hour in enumerate(hours)])


def add_demand(connection: sa.Connection, minute: int, demand: Mapping[str, float]) -> None:
    this_hour = DEMAND.c.hour == minute // HOUR
    hours = {
        row.name: np.frombuffer(row.minutes, STORED).astype(float)
        for row in connection.execute(DEMAND.select().where(this_hour))
    }
    for name, value in demand.items():
        hours.setdefault(name, np.full(HOUR, np.nan))[minute % HOUR] = value
    connection.execute(DEMAND.delete().where(this_hour))
    _insert_hours(connection, [(name, minute // HOUR, hour) for name, hour in hours.items()])


def _insert_hours(connection: sa.Connection, hours: Sequence[tuple[str, int, Series]]) -> None:
    rows = [
        {"name": name, "hour": hour, "minutes": minutes.astype(STORED).tobytes()}
        for name, hour, minutes in hours
        if not np.isnan(minutes).all()
    ]
    if rows:
        connection.execute(DEMAND.insert(), rows)


def add_decision(connection: sa.Connection, name: str, record: Record) -> None:
    connection.execute(DECISIONS.insert().values(name=name, time=record["time"], record=record))


def decisions(
    connection: sa.Connection, name: str | None, limit: int, marker: int = 0
) -> list[sa.Row]:
    """The latest decisions, of one group or of all, oldest first."""
    query = newest(DECISIONS, limit, marker)
    return list(connection.execute(query.filter_by(name=name) if name else query))[::-1]


def prune(connection: sa.Connection, first_minute: int, decided_before: float) -> None:
    connection.execute(DEMAND.delete().where(DEMAND.c.hour < first_minute // HOUR))
    connection.execute(DECISIONS.delete().where(DECISIONS.c.time < decided_before))
