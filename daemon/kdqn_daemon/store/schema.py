"""What all tables share. Released migrations use these types too, so never change one."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

METADATA = sa.MetaData()

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")  # SQLite counts only in INTEGER
UUID = sa.String(64)
NAME = sa.String(255)
TIME: sa.Double[float] = sa.Double()  # seconds since the epoch
BLOB = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")
