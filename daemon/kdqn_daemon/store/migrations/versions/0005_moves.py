"""Moves of running servers."""

import sqlalchemy as sa
from alembic import op

from kdqn_daemon.store.schema import NAME, SERIAL, TIME, UUID

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    # MariaDB cannot roll a new table back, so each step can be run again after a crash.
    op.create_table(
        "moves",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("planned", TIME, nullable=False),
        sa.Column("origin", sa.String(32), nullable=False),
        sa.Column("server", UUID, nullable=False),
        sa.Column("source", UUID, nullable=False),
        sa.Column("destination", UUID, nullable=False),
        sa.Column("source_name", NAME, nullable=False),
        sa.Column("destination_name", NAME, nullable=False),
        sa.Column("memory_mb", sa.Double, nullable=False),
        sa.Column("purpose", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("sent", TIME),
        sa.Column("ended", TIME),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("last_migration", sa.BigInteger),
        sa.Column("aborted", TIME),
        if_not_exists=True,
    )
    for column in ("planned", "server", "state"):
        op.create_index(f"ix_moves_{column}", "moves", [column], if_not_exists=True)
