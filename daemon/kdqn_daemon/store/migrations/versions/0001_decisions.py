"""Decision records and shared values."""

import sqlalchemy as sa
from alembic import op

from kdqn_daemon.store.schema import NAME, SERIAL, TIME, UUID

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "decisions",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("run", UUID, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("server", UUID, nullable=False, index=True),
        sa.Column("time", TIME, nullable=False, index=True),
        sa.Column("record", sa.JSON, nullable=False),
        sa.UniqueConstraint("run", "sequence", name="uniq_decisions0run0sequence"),
    )
    op.create_table(
        "shared_values",
        sa.Column("name", NAME, primary_key=True),
        sa.Column("value", sa.JSON, nullable=False),
    )
