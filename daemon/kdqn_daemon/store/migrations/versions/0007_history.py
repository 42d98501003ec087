"""The host that a failed move is blamed on."""

import sqlalchemy as sa
from alembic import op

from kdqn_daemon.store.schema import UUID

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # MariaDB cannot undo a change of tables, so a step may be there from a run that was cut short.
    if "blamed" not in {each["name"] for each in sa.inspect(op.get_bind()).get_columns("moves")}:
        op.add_column("moves", sa.Column("blamed", UUID))
    op.execute("UPDATE moves SET blamed = destination WHERE state = 'failed'")
