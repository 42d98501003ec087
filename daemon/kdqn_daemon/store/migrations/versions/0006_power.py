"""Changes of hosts' power."""

import sqlalchemy as sa
from alembic import op

from kdqn_daemon.store.schema import NAME, SERIAL, TIME, UUID

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "power_changes",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("time", TIME, nullable=False),
        sa.Column("host", UUID, nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("name", NAME, nullable=False),
        sa.Column("service", NAME, nullable=False),
        sa.Column("heartbeat", NAME, nullable=False),
        if_not_exists=True,
    )
    op.create_index("ix_power_changes_host", "power_changes", ["host"], if_not_exists=True)
