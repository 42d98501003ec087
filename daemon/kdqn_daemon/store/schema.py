"""What all tables share. Released migrations use these types too, so never change one."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

METADATA = sa.MetaData()

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # SQLite counts only in INTEGER
UUID = sa.String(64)
NAME = sa.String(255)
TIME: sa.Double[float] = sa.Double()  # seconds since the epoch
BLOB = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")


def newest(table: sa.Table, limit: int | None, marker: int = 0) -> sa.Select:
    """Select a page of a log, newest first. marker is the last id of the page before it."""
    query = table.select().order_by(table.c.id.desc()).limit(limit)
    return query.where(table.c.id < marker) if marker else query
