"""What only a real MariaDB can show."""

import uuid

import pytest
import sqlalchemy as sa

from kdqn_daemon.fleet.outcomes import Event
from kdqn_daemon.store import servers
from kdqn_daemon.store.database import DatabaseError
from tests.unit.store import test_migrations
from tests.unit.worker_fixtures import make_context
from tools.cloud import layout

pytestmark = pytest.mark.core
PASSWORD = "a/b#c?d@e:f%20"


@pytest.fixture
def new_context(cloud, tmp_path):
    """new_context() gives a worker's context on one empty database, with an awkward password."""
    name = f"kdqn_{uuid.uuid4().hex[:8]}"
    root = sa.create_engine(f"mysql+pymysql:///?unix_socket={layout.ROOT}/kdqn-mariadb.sock")
    url = sa.URL.create("mysql+pymysql", name, PASSWORD, "127.0.0.1", layout.PORTS["kdqn-mariadb"])
    option = url.set(database=name).render_as_string(hide_password=False)
    with root.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        grant = f"GRANT ALL ON {name}.* TO {name}@'127.0.0.1' IDENTIFIED BY %s"
        connection.exec_driver_sql(grant, (PASSWORD,))
        yield lambda: make_context(tmp_path, f"[database]\nconnection = {option}\n")
        connection.exec_driver_sql(f"DROP DATABASE {name}")
        connection.exec_driver_sql(f"DROP USER {name}@'127.0.0.1'")
    root.dispose()


def test_the_first_releases_database_is_upgraded(new_context):
    test_migrations.check_upgrade(new_context().database)


def test_one_daemon_is_elected_whatever_the_password(new_context):
    first, second = new_context().leadership, new_context().leadership
    assert first.campaign().startswith("this daemon")
    assert second.campaign().startswith("another daemon")
    first.resign()
    assert second.campaign().startswith("this daemon")
    second.resign()


def test_an_event_cannot_overtake_one_that_is_not_yet_committed(new_context):
    """reading() waits for no other writer, as is the case between Galera nodes."""
    database = new_context().database
    with database.reading() as slow:
        servers.record(slow, [Event("first", "rejected", 1)])
        with pytest.raises(DatabaseError), database.reading() as quick:
            quick.exec_driver_sql("SET innodb_lock_wait_timeout = 0")
            servers.record(quick, [Event("second", "rejected", 2)])
    with database.writing() as connection:
        servers.record(connection, [Event("second", "rejected", 2)])
        events = servers.events_after(connection, 0, limit=10)
    assert {number: event.server for number, event in events.items()} == {1: "first", 2: "second"}
