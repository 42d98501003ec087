import dataclasses
import json

import sqlalchemy as sa
from alembic import command

from kdqn_daemon.fleet.history import Allocation
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.outcomes import Event, ServerRecord
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.store import history, hosts, migrations, servers
from tests.unit.worker_fixtures import make_context

FACTS = {"uuid": "u", "name": "a", "cores": 8, "vcpus": 32, "memory_mb": 1024, "disk_gb": 50}
HOST = {"facts": FACTS | {"idle_watts": 90}, "service": "a", "address": "", "usable": True}
ROWS = [
    f"INSERT INTO shared_values VALUES ('hosts', '{json.dumps([HOST])}')",
    "INSERT INTO servers VALUES ('vm', 10, 'ours', 2, 512, 20, 'a', 5, NULL, 0, 1)",
    "INSERT INTO events VALUES (1, 'vm', 'placed', 10, 'a'), (2, 'huge', 'rejected', 11, NULL)",
]


def check_upgrade(database):
    """tests/live runs this on MariaDB too."""
    with sa.create_engine(database.url, poolclass=sa.NullPool).begin() as connection:
        settings = migrations._config()
        settings.attributes["connection"] = connection
        command.upgrade(settings, "0003")
        for statement in ROWS:
            connection.exec_driver_sql(statement)
    with database.writing() as connection:
        facts = Host("u", "a", 8, {"VCPU": 32, "MEMORY_MB": 1024, "DISK_GB": 50}, 90)
        assert hosts.load(connection) == [dataclasses.replace(facts, service="a")]
        asked = Server("vm", {"VCPU": 2, "MEMORY_MB": 512, "DISK_GB": 20}, "ours")
        assert history.load(connection).allocations == [Allocation(asked, "u", 5)]
        assert servers.events_of(connection, "huge") == [Event("huge", "rejected", 11)]
        (old,) = servers.running(connection)
        assert old.resources == {"VCPU": 2, "MEMORY_MB": 512, "DISK_GB": 20}

        pinned = ServerRecord("vm", 20, "ours", {"PCPU": 3, "MEMORY_MB": 512}, "a", started=5)
        assert servers.record(connection, [pinned]) == []
        assert servers.running(connection) == [pinned]
        servers.record(connection, [dataclasses.replace(pinned, seen=30, resources={"VCPU": 3})])
        kinds = [event.kind for event in servers.events_of(connection, "vm")]
        assert kinds == ["placed", "recounted", "placed"]


def test_the_first_releases_records_survive_and_a_pinned_server_is_not_placed_again(tmp_path):
    check_upgrade(make_context(tmp_path).database)
