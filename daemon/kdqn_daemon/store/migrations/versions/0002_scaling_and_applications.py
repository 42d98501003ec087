"""Autoscaled groups, and applications."""

import sqlalchemy as sa
from alembic import op

from kdqn_daemon.store.schema import BLOB, NAME, SERIAL, TIME

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "scaling_groups",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("state", sa.JSON, nullable=False),
        sa.Column("status", sa.JSON, nullable=False),
    )
    op.create_table(
        "scaling_demand",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("hour", sa.BigInteger, primary_key=True, autoincrement=False, index=True),
        sa.Column("minutes", BLOB, nullable=False),
    )
    op.create_table(
        "scaling_decisions",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("name", NAME, nullable=False, index=True),
        sa.Column("time", TIME, nullable=False, index=True),
        sa.Column("record", sa.JSON, nullable=False),
    )
    op.create_table(
        "applications",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("record", sa.JSON, nullable=False),
    )
    op.create_table(
        "application_choices",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("time", TIME, nullable=False, index=True),
        sa.Column("project", NAME, nullable=False),
        sa.Column("type", NAME, nullable=False),
        sa.Column("record", sa.JSON, nullable=False),
    )
