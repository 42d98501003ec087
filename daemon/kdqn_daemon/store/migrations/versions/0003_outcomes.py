"""Servers, their events and usage, and the models trained on them."""

import sqlalchemy as sa
from alembic import op

from kdqn_daemon.store.schema import BLOB, NAME, SERIAL, TIME, UUID

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "servers",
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
    op.create_table(
        "events",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("server", UUID, nullable=False, index=True),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("time", TIME, nullable=False, index=True),
        sa.Column("node", NAME),
    )
    op.create_table(
        "host_usage",
        sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("shares", BLOB, nullable=False),
    )
    op.create_table(
        "models",
        sa.Column("fingerprint", UUID, primary_key=True),
        sa.Column("created", TIME, nullable=False),
        sa.Column("rival", UUID, nullable=False),
        sa.Column("trained_on", sa.Integer, nullable=False),
        sa.Column("judged_on", sa.Integer, nullable=False),
        sa.Column("gain", sa.Double, nullable=False),
        sa.Column("won", sa.Boolean, nullable=False),
        sa.Column("content", BLOB, nullable=False),
    )
