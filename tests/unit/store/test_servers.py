import dataclasses

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kdqn_daemon.fleet.outcomes import Event, Sighting
from kdqn_daemon.store import decisions, servers
from tests.unit.worker_fixtures import make_context

BOOTED = Sighting("vm", 10, "project", {"VCPU": 2, "CUSTOM_FPGA": 1}, "a", started=5)
LIFE = [
    BOOTED,
    dataclasses.replace(BOOTED, seen=20, node="b", resources={"PCPU": 4}),
    dataclasses.replace(BOOTED, seen=30, node=None, ended=30),
    dataclasses.replace(BOOTED, seen=40, node="c"),
    # By a host whose clock is behind.
    dataclasses.replace(BOOTED, seen=39, node="c", ended=39, deleted=True),
]


@pytest.fixture
def connection(tmp_path):
    with make_context(tmp_path).database.writing() as connection:
        yield connection


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.lists(st.sampled_from(LIFE), min_size=1, max_size=3), min_size=1, max_size=6))
def test_the_latest_report_holds_whatever_is_lost_repeated_or_late(connection, pages):
    connection.execute(servers.SERVERS.delete())
    for page in pages:
        servers.record(connection, page)
    heard = [report for page in pages for report in page]
    assert servers.find(connection, ["vm"]) == [max(heard, key=LIFE.index)]
    assert servers.record(connection, heard) == []


def test_each_change_is_one_event(connection):
    failure = Event("vm", "build_failed", 8, "z")
    polled_again = dataclasses.replace(BOOTED, seen=15)
    for report in [failure, dataclasses.replace(failure, time=9), BOOTED, polled_again, *LIFE]:
        servers.record(connection, [report])
    assert [(event.kind, event.node) for event in servers.events_of(connection, "vm")] == [
        ("build_failed", "z"),
        ("placed", "a"),
        ("placed", "b"),
        ("gone", None),
        ("placed", "c"),
        ("gone", None),
    ]


def test_a_decision_lands_where_the_server_next_arrived(connection):
    servers.record(connection, LIFE[:2])
    for time, host in [(8, "a"), (15, "b"), (25, None)]:
        record = decisions.with_landing(connection, {"server": "vm", "time": time, "landed": None})
        assert (record["landed"] or {}).get("host") == host


def test_retention_keeps_running_servers_and_never_reuses_a_number(connection):
    servers.record(connection, [dataclasses.replace(BOOTED, uuid="old but alive"), *LIFE])
    last = servers.last_event(connection)
    servers.prune(connection, before=1000)
    assert [each.uuid for each in servers.running_since(connection, 0)] == ["old but alive"]
    assert list(servers.events_after(connection, 0, 100)) == [last]


def test_decisions_are_stored_once_and_bounded_by_age_and_count(connection):
    records = [{"sequence": n, "server": f"vm-{n}", "time": n} for n in range(1, 11)]
    decisions.add(connection, "run", records[:6])
    decisions.add(connection, "run", records)

    def kept():
        return [row.sequence for row in connection.execute(decisions.DECISIONS.select())]

    decisions.prune(connection, before=3, keep=100)
    assert kept() == list(range(3, 11))
    decisions.prune(connection, before=3, keep=2)
    assert kept() == [9, 10]


def test_boots_without_a_decision_are_counted(connection):
    servers.record(connection, [BOOTED, dataclasses.replace(BOOTED, uuid="unranked")])
    decisions.add(connection, "run", [{"sequence": 1, "server": "vm", "time": 6}])
    assert decisions.unranked_boots(connection, 0, 100) == (1, 2)
