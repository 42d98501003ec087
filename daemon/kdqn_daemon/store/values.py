"""Small JSON values that all daemons share, such as who leads and how far a poll has come."""

from typing import Any

import sqlalchemy as sa

from kdqn_daemon.store.schema import METADATA, NAME

VALUES = sa.Table(
    "shared_values",
    METADATA,
    sa.Column("name", NAME, primary_key=True),
    sa.Column("value", sa.JSON, nullable=False),
)


def get(connection: sa.Connection, name: str, default: Any = None) -> Any:
    value = connection.scalar(sa.select(VALUES.c.value).where(VALUES.c.name == name))
    return default if value is None else value


def put(connection: sa.Connection, name: str, value: Any) -> None:
    connection.execute(VALUES.delete().where(VALUES.c.name == name))
    connection.execute(VALUES.insert().values(name=name, value=value))
