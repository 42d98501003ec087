import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic import autogenerate
from alembic.runtime import migration

from kdqn_daemon import store
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import schema, values
from kdqn_daemon.store.database import Database
from tests.unit.worker_fixtures import make_context


def test_the_migrations_build_the_declared_tables(tmp_path):
    for module in pkgutil.iter_modules(store.__path__):
        importlib.import_module(f"{store.__name__}.{module.name}")
    with make_context(tmp_path).database.reading() as connection:
        context = migration.MigrationContext.configure(connection)
        assert autogenerate.compare_metadata(context, schema.METADATA) == []


def test_writers_take_turns(tmp_path):
    database = make_context(tmp_path).database

    def count(_):
        with database.writing() as connection:
            values.put(connection, "count", values.get(connection, "count", 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    with database.reading() as connection:
        assert values.get(connection, "count") == 40


def test_a_command_creates_no_database(tmp_path):
    database = Database(make_context(tmp_path).conf)
    with pytest.raises(KdqnError, match="kdqn-daemon creates it"), database.reading():
        pass
    assert not (tmp_path / "kdqn.db").exists()


def test_a_newer_schema_is_left_alone(tmp_path):
    with make_context(tmp_path).database.writing() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(KdqnError, match="newer release"), make_context(tmp_path).database.reading():
        pass


def test_a_failure_names_the_database_but_not_its_password(tmp_path):
    url = f"mysql+pymysql://kdqn:hunter2@localhost/kdqn?unix_socket={tmp_path}/absent"
    database = make_context(tmp_path, f"[database]\nconnection = {url}").database
    with pytest.raises(KdqnError, match="localhost/kdqn") as raised, database.reading():
        pass
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("pattern", ["kdqn.db", "kdqn.db*"])
def test_a_deleted_file_is_written_again_with_all_that_it_held(tmp_path, pattern):
    context = make_context(tmp_path)
    for number in (1, 2):
        with context.database.writing() as connection:
            values.put(connection, f"before {number}", number)
        for file in tmp_path.glob(pattern):
            file.unlink()
    with context.database.writing() as connection:
        values.put(connection, "after", 3)
    with Database(context.conf).reading() as connection:  # as a kdqn command opens it
        assert [values.get(connection, key) for key in ("before 1", "before 2", "after")] == [
            1,
            2,
            3,
        ]
