import dataclasses
import time

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kdqn_daemon.fleet.outcomes import Event, ServerRecord
from kdqn_daemon.store import servers

BOOTED = ServerRecord("vm", 10, "project", {"VCPU": 2, "CUSTOM_FPGA": 1}, "a", started=5)
LIFE = [
    BOOTED,
    dataclasses.replace(BOOTED, seen=20, node="b", resources={"PCPU": 4}),
    dataclasses.replace(BOOTED, seen=30, node=None, ended=30),
    dataclasses.replace(BOOTED, seen=40, node="c"),
    # By a host whose clock is behind.
    dataclasses.replace(BOOTED, seen=39, node="c", ended=39, deleted=True),
]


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


def test_retention_keeps_running_servers_and_never_reuses_a_number(connection):
    servers.record(connection, [dataclasses.replace(BOOTED, uuid="old but alive"), *LIFE])
    last = servers.last_event(connection)
    servers.prune(connection, before=1000)
    assert [each.uuid for each in servers.running_since(connection, 0)] == ["old but alive"]
    assert list(servers.events_after(connection, 0, 100)) == [last]


def test_a_move_is_recorded_after_the_clocks_were_set_back(connection):
    servers.record(connection, [dataclasses.replace(BOOTED, seen=time.time() + 3600)])
    news = servers.record(connection, [dataclasses.replace(BOOTED, seen=time.time(), node="b")])
    assert [(event.kind, event.node) for event in news] == [("placed", "b")]
