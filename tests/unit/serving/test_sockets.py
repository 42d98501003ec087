"""Whatever a client sends costs only its own connection."""

import dataclasses
import json
import math
import socket
import struct

import numpy as np
import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.placement import journal
from kdqn_daemon.serving import control, ranking_server
from kdqn_daemon.serving.commands import Commands
from nova_kdqn import client, protocol
from tools import daemon_thread
from tools.daemon_process import wait_for

SIZE = resources.plain(2, 4096, 10)
REQUEST = protocol.Request("server", SIZE, ["u1", "u2"], ["one", "two"], limit=5)
REPORT = {
    "cores": 8,
    "capacity:VCPU": 32,
    "capacity:MEMORY_MB": 16384,
    "capacity:DISK_GB": 100,
    "used:VCPU": 4,
    "used:MEMORY_MB": 2560,
    "instances": 1,
    "busy": math.nan,
}


def message(report=REPORT, **changes):
    columns = {name: [value] * 2 for name, value in report.items()}
    return protocol.encode_request(REQUEST._replace(**changes), columns)


@pytest.fixture
def daemon():
    with daemon_thread.running() as running:
        yield running


def ask(daemon, data):
    return protocol.decode_reply(client.exchange(daemon.socket_path, data, 60), REQUEST)


def connect(daemon):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(daemon.socket_path)
    return connection


def test_keys_and_columns_of_a_later_release_are_ignored(daemon):
    fields, packed = protocol.split_request(message(REPORT | {"temperature": 60})[8:])
    text = json.dumps(fields | {"rack": [1]}).encode()
    assert ask(daemon, protocol.frame(struct.pack("<I", len(text)) + text + packed)).active


def test_a_custom_class_needs_no_change_to_the_protocol(daemon):
    facts = [
        Host(u, u, 8, resources.plain(32, 16384, 100) | {"CUSTOM_X": 1}) for u in REQUEST.hosts
    ]
    daemon.call("set_hosts", hosts=[dataclasses.asdict(each) for each in facts])
    wanted = {"resources": SIZE | {"CUSTOM_X": 1}, "strategy": "energy"}
    firsts = [ask(daemon, message(server=name, **wanted)).order[0] for name in "ab"]
    assert sorted(firsts) == [0, 1]
    assert [host["used"]["CUSTOM_X"] for host in daemon.call("hosts").values()] == [1, 1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"GET / HTTP/1.1\r\n", "not a kdqn message"),
        (b"KDQ\x01\0\0\0\0", "protocol version 1, but this side speaks 2; upgrade"),
        (b"KDQ\x03\0\0\0\0", "protocol version 3"),
        (b"KDQ\x02\xff\xff\xff\x7f", "over the limit"),
        (b"KDQ\x02\0\0\0\0", "empty"),
        (b"KDQ\x02" + struct.pack("<II", 9004, 9000) + b"[" * 9000, "not JSON"),
        (message(resources={"VCPU": math.nan}), "resources"),
        (message(resources={"MEMORY_MB": 1}), "above 0"),
        (message(numa_nodes=10**9), "numa_nodes"),
        (message(aggregates=[{"name": "a"}]), "aggregates"),
        (message(locations=[{"zone": "", "aggregates": [0]}]), "was not sent"),
        (message(REPORT | {"location": 0}), "not among the locations"),
        (message({f"capacity:CUSTOM_{n}": 1 for n in range(2000)}), "resource classes"),
        (message(hosts=[1, 2]), "hosts"),
        (message(names=["one"]), "differ in number"),
        (message(project="a\nb"), "project"),
        (message(REPORT | {"capacity:VCPU": math.inf}), "not a finite number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(daemon, data, cause):
    with pytest.raises(protocol.ProtocolError, match=cause):
        ask(daemon, data)
    assert sorted(ask(daemon, message()).order) == [0, 1]
    assert daemon.call("status")["counters"]["bad_requests"] == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mangled_requests_are_answered_or_refused_and_poison_nothing(daemon):
    random, refused, replies = np.random.default_rng(0), 0, []
    for _ in range(1500):
        body = bytearray(message()[protocol.HEADER.size :])
        body[random.integers(len(body))] = random.integers(256)
        try:
            daemon.placer.answer(*protocol.decode_request(bytes(body)), replies.append)
        except protocol.ProtocolError:
            refused += 1
    assert 0 < refused < 1500
    assert len(replies) == 1500 - refused
    daemon.now += 1000
    ask(daemon, message())
    json.dumps(daemon.call("explain", server="server"), allow_nan=False)


def test_stalled_clients_are_dropped_oldest_first_and_hold_nobody_up(daemon, monkeypatch):
    monkeypatch.setattr(ranking_server, "MAX_CONNECTIONS", 4)
    monkeypatch.setattr(ranking_server, "IDLE_SECONDS", 600)
    stalled = [connect(daemon) for _ in range(4)]
    stalled[-1].sendall(message()[:30])
    assert ask(daemon, message()).active
    assert b"too many" in stalled[0].recv(999)
    stalled[-1].sendall(message()[30:])
    assert b"order" in stalled[-1].recv(999)
    for connection in stalled:
        connection.close()


def test_a_half_sent_request_times_out(daemon, monkeypatch):
    monkeypatch.setattr(ranking_server, "IDLE_SECONDS", 0.5)
    with connect(daemon) as connection:
        connection.sendall(message()[:30])
        assert connection.recv(9) == b""


def test_a_request_that_nova_gave_up_on_books_nothing(daemon, monkeypatch):
    answer = daemon.placer.answer

    def keep_busy(*request):
        with connect(daemon) as impatient:
            impatient.sendall(message(server="late"))
        return answer(*request)

    monkeypatch.setattr(daemon.placer, "answer", keep_busy)
    ask(daemon, message())
    wait_for(lambda: daemon.call("status")["counters"]["abandoned"], "the late request")
    assert daemon.call("status")["pending"] == 1


def test_novas_socket_takes_no_admin_command(daemon):
    with pytest.raises(protocol.ProtocolError, match="not a kdqn message"):
        ask(daemon, b'{"version": 1, "command": "goal", "arguments": {"free": true}}\n')


@pytest.mark.parametrize("command", ["nothing", "_names", "__init__"])
def test_an_unknown_admin_command_is_named(daemon, command):
    with pytest.raises(KdqnError, match=f"no command '{command}'"):
        daemon.call(command)


def test_an_outcome_settles_the_booking_and_completes_the_record(daemon):
    other = 1 - ask(daemon, message()).order[0]
    landed = {"uuid": "server", "host": REQUEST.hosts[other], "project": "", "started": 0}
    landed["resources"] = resources.plain(2, 4096, 10)
    for _ in range(2):
        daemon.call("servers_placed", servers=[landed])
    assert daemon.call("explain", server="server")["landed"]["host"] == REQUEST.names[other]
    status = daemon.call("status")
    assert (status["pending"], status["servers"]) == (0, 1)
    daemon.call("set_servers", servers=[], before=1)
    assert daemon.call("status")["servers"] == 0


def test_a_reply_larger_than_the_sockets_buffer_arrives_whole(daemon, monkeypatch):
    reply = protocol.Reply(list(range(300_000)), True, 1)
    monkeypatch.setattr(daemon.placer, "answer", lambda request, packed, send: send(reply))
    assert json.loads(client.exchange(daemon.socket_path, message(), 60)) == reply._asdict()


def test_status_gives_the_latency_once_there_is_one(daemon):
    assert daemon.call("status")["latency_ms"] == {}
    ask(daemon, message(server="s"))
    latency = daemon.call("status")["latency_ms"]
    assert 0 < latency["p50"] == latency["p99"]


def test_records_are_bounded_and_read_in_pages(daemon, monkeypatch):
    monkeypatch.setattr(journal, "CAPACITY", 5)
    for number in range(8):
        ask(daemon, message(server=f"s{number}"))
    pages = [daemon.call("records", after=after, limit=3)["records"] for after in (0, 6, 8)]
    sequences = [[json.loads(text)["sequence"] for text in page] for page in pages]
    assert sequences == [[4, 5, 6], [7, 8], []]
    assert daemon.call("explain", server="s0") is None


def test_the_admin_socket_checks_arguments_and_returns_types(daemon):
    odd = protocol.Request("odd", SIZE, ["u1", "u2"], ["\ud800", "two"], limit=5)
    ask(daemon, message(**odd._asdict()))
    record = control.ask(daemon.socket_path, Commands.explain, "odd")
    assert {each.host for each in record.ranking} == {"\ud800", "two"}
    assert (record.vcpus, record.resources, record.landed) == (2, SIZE, None)
    with pytest.raises(KdqnError, match="busy"):
        daemon.call("set_load", busy={"u1": "much"})
