"""The audit trail, and plans that wait for approval."""

import sqlalchemy as sa
from alembic import op

from kdqn_daemon.store.schema import SERIAL, TIME, UUID

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("time", TIME, nullable=False),
        sa.Column("via", sa.String(32), nullable=False),
        sa.Column("request_key", UUID),
        sa.Column("details", sa.JSON, nullable=False),
        sa.UniqueConstraint("request_key", name="uniq_audit0request_key"),
        if_not_exists=True,
    )
    op.create_index("ix_audit_time", "audit", ["time"], if_not_exists=True)
    op.create_table(
        "proposals",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("proposed", TIME, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
        if_not_exists=True,
    )
