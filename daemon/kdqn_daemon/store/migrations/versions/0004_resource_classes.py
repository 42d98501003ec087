"""Resources by class for servers and hosts, and what a rejected request asked for."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

CLASSES = {"vcpus": "VCPU", "memory_mb": "MEMORY_MB", "disk_gb": "DISK_GB"}


def upgrade() -> None:
    # MariaDB cannot roll a change of a table back, so each step can be run again after a crash.
    _add("events", sa.Column("request", sa.JSON))
    _add("servers", sa.Column("resources", sa.JSON))
    _add("servers", sa.Column("by_class", sa.Boolean))
    if _columns("servers") >= set(CLASSES):
        pairs = ", ".join(f"'{name}', {column}" for column, name in CLASSES.items())
        op.execute(f"UPDATE servers SET resources = json_object({pairs}), by_class = 0")
    with op.batch_alter_table("servers") as servers:
        servers.alter_column("resources", existing_type=sa.JSON, nullable=False)
        servers.alter_column("by_class", existing_type=sa.Boolean, nullable=False)
        for column in _columns("servers") & set(CLASSES):
            servers.drop_column(column)
    _convert_hosts()


def _columns(table: str) -> set[str]:
    return {column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)}


def _add(table: str, column: sa.Column) -> None:
    if column.name not in _columns(table):
        op.add_column(table, column)


def _convert_hosts() -> None:
    values = sa.table("shared_values", sa.column("name"), sa.column("value", sa.JSON))
    stored = values.c.name == "hosts"
    if hosts := op.get_bind().scalar(sa.select(values.c.value).where(stored)):
        for facts in (host["facts"] for host in hosts):
            facts["capacity"] = {name: facts.pop(field) for field, name in CLASSES.items()}
        op.execute(values.update().where(stored).values(value=hosts))
