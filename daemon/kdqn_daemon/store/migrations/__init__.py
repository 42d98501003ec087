"""The schema's history, run by alembic."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command, config, script
from alembic.runtime import migration

from kdqn_daemon.errors import KdqnError

LOCK_SECONDS = 50


def _config() -> config.Config:
    settings = config.Config()
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return settings


def _is_current(connection: sa.Connection) -> bool:
    revision = migration.MigrationContext.configure(connection).get_current_revision()
    known = [
        step.revision for step in script.ScriptDirectory.from_config(_config()).walk_revisions()
    ]
    if revision is not None and revision not in known:
        raise KdqnError(f"The database is at revision {revision}, of a newer release; upgrade")
    return revision == known[0]


def require_current(engine: sa.Engine) -> None:
    with engine.begin() as connection:
        if not _is_current(connection):
            raise KdqnError("The database lacks this release's tables; restart kdqn-daemon")


def upgrade(engine: sa.Engine) -> None:
    """Bring the schema up to date. Daemons that start together take turns."""
    with engine.connect() as connection:
        # MariaDB cannot change tables inside a transaction, so it needs a lock of another kind.
        shared = connection.dialect.name != "sqlite"
        if shared and not connection.scalar(
            sa.select(sa.func.get_lock("kdqn-schema", LOCK_SECONDS))
        ):
            raise KdqnError("Another daemon is still upgrading the database")
        try:
            if not _is_current(connection):
                settings = _config()
                settings.attributes["connection"] = connection
                command.upgrade(settings, "head")
            connection.commit()
        finally:
            if shared:
                connection.scalar(sa.select(sa.func.release_lock("kdqn-schema")))
