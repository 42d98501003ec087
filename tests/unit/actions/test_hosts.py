"""kdqn hosts, and the metrics that come from the same list."""

import dataclasses
import time

import pytest

from kdqn_daemon.fleet.host import Status
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.store import hosts, power
from kdqn_daemon.worker.jobs import headroom
from tests.unit.export_fixtures import host, server
from tests.unit.worker_fixtures import make_context
from tools import daemon_thread

WATTS = {"idle_watts": 100, "peak_watts": 300}
HOSTS = [
    host("busy", extras={"VGPU": 4}, zone="east", **WATTS),
    host("empty", zone="east", **WATTS),
    host("unmeasured", zone="west", **WATTS),
]


@pytest.fixture
def context(tmp_path):
    with daemon_thread.running() as daemon:
        daemon.call("set_hosts", hosts=list(map(dataclasses.asdict, HOSTS)))
        taken = {"resources": server(2, 8).resources, "project": "", "started": 0}
        placed = [taken | {"uuid": name, "host": name} for name in ("busy", "unmeasured")]
        daemon.call("servers_placed", servers=placed)
        daemon.call("set_load", busy={"busy": 0.25})
        cloud = "[cloud]\nos_cloud = never-called"
        yield make_context(tmp_path, f"socket_path = {daemon.socket_path}\n{cloud}")


def test_each_host_is_listed_and_what_is_not_measured_is_unknown(context, kdqn):
    with context.database.writing() as connection:
        hosts.save(connection, [host("off", zone="west", status=Status.DISABLED)])
    rows, _ = kdqn("hosts", *context.argv, "-f", "json")
    columns = "host", "zone", "servers", "memory_pct", "load_pct", "watts", "state"
    assert [tuple(map(row.get, columns)) for row in rows] == [
        ("busy", "east", 1, 50, 25, 150, "in use"),
        ("empty", "east", 0, 0, None, 100, "empty"),
        ("off", "west", 0, 0, None, None, "disabled or down"),
        ("unmeasured", "west", 1, 50, None, None, "in use"),
    ]
    table, _ = kdqn("hosts", *context.argv, "--sort-column", "watts")
    assert "0 of 4 VGPU" in table and "unknown" in table


def test_a_zone_with_no_known_watts_has_no_sample_of_them(context):
    headroom.measure(context)
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for metric in context.zone_metrics
        for sample in metric.samples
    }
    assert (found["kdqn_watts", "east"], found["kdqn_empty_hosts", "east"]) == (250, 1)
    assert ("kdqn_watts", "west") not in found and found["kdqn_hosts_without_watts", "west"] == 1
    assert found["kdqn_free_ratio", "east", "MEMORY_MB"] == 0.75


def test_a_sleeping_host_is_shown_as_such_and_a_bmc_has_the_last_word_on_watts(context, kdqn):
    with context.database.writing() as connection:
        power.add(connection, changes.Change(0, "empty", PowerState.ASLEEP, name="empty"))
        power.save_watts(connection, {"busy": 222}, time.time())
    rows, _ = kdqn("hosts", *context.argv, "-f", "json")
    assert [(row["watts"], row["state"]) for row in rows[:2]] == [(222, "in use"), (None, "asleep")]
    assert "power wake --all" in kdqn("power", "status", *context.argv, status=1)[1]
