"""From Nova's reports, through the database, to the commands that the serving process gets."""

import datetime
import time

import pytest

from kdqn_daemon.cloud import notifications
from kdqn_daemon.cloud import servers as nova
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.fleet.outcomes import ServerRecord
from kdqn_daemon.fleet.server import Request, Server
from kdqn_daemon.serving.messages import Lifetime
from kdqn_daemon.store import hosts, servers
from kdqn_daemon.worker.jobs.feed import Feeder
from tests.unit.cloud import payloads
from tests.unit.cloud.test_servers import LISTED
from tests.unit.worker_fixtures import make_context

SMALL = {"VCPU": 1, "MEMORY_MB": 512, "VGPU": 1}
BOOT, MOVE = "compute_task.build_instances.error", "compute_task.migrate_server.error"


def now():
    return datetime.datetime.now(datetime.UTC).isoformat()


def host(name, usable=True):
    status = Status.UP if usable else Status.DISABLED
    return Host(name, name, 8, {"VCPU": 8, "MEMORY_MB": 1024}, service=name, status=status)


class Feed:
    def __init__(self, directory):
        self._context, self._sent = make_context(directory), []
        self._context.daemon = lambda call, **given: self._sent.append((call.__name__, given))
        self._feeder = Feeder(self._context)

    def store(self, function, *arguments):
        with self._context.database.writing() as connection:
            function(connection, *arguments)

    def notify(self, event_type, payload, request_id):
        outcome = notifications.parse(event_type, "conductor:a", payload, now(), request_id)
        self.store(servers.record, [outcome])

    def commands(self):
        self._sent.clear()
        self._feeder()
        return self._sent


@pytest.fixture
def feed(tmp_path):
    made = Feed(tmp_path)
    made.store(hosts.save, [host("a")])
    made.commands()
    return made


def test_a_rejected_boot_is_sent_once_with_what_it_asked_for(feed):
    pinned = {"hw:cpu_policy": "dedicated"}
    payload = payloads.no_valid_host(8, pinned, availability_zone="east", num_instances=3)
    feed.notify(BOOT, payload, "req-1")
    fault = {"status": "ERROR", "fault": {"message": "No valid host was found."}}
    polled = LISTED | fault | {"id": payloads.SERVER, "OS-SRV-USG:launched_at": None}
    feed.store(servers.record, nova.outcomes([polled | {"updated": now()}]))
    asked = Server(payloads.SERVER, {"PCPU": 8, "MEMORY_MB": 4096, "DISK_GB": 20}, "ours", "east")
    assert feed.commands() == [("rejected", {"request": Request(asked, 3, "req-1")})]


def test_each_refused_move_is_sent_with_the_size_that_it_wanted(feed):
    feed.store(servers.record, [ServerRecord(payloads.SERVER, 1, "ours", SMALL, "a", started=1)])
    resize = payloads.no_valid_host(16, image=None, num_instances=5)
    for request_id, payload in [("req-1", resize)] * 2 + [("req-2", payloads.no_valid_host())]:
        feed.notify(MOVE, payload, request_id)
    sent = [each["request"] for command, each in feed.commands() if command == "rejected"]
    assert [(e.server.resources, e.server.project, e.count, e.move) for e in sent] == [
        ({"VCPU": 16, "MEMORY_MB": 4096}, "ours", 1, True),
        (SMALL, "ours", 1, True),
    ]


def test_usage_follows_the_servers_and_is_sent_only_when_it_or_the_hosts_change(feed):
    feed.store(servers.record, [ServerRecord("vm", 1, "ours", SMALL, "a", started=1)])
    feed.store(hosts.save_usage, {"a": {"VGPU": 1}})
    (_, placed), usage = feed.commands()
    assert placed["servers"][0].resources == SMALL
    assert usage == ("set_usage", {"usage": {"a": {"VGPU": 1}}})
    feed.store(hosts.save_usage, {"a": {"VGPU": 1}})
    assert feed.commands() == []
    feed.store(hosts.save, [host("a"), host("b")])
    assert feed.commands()[-1] == usage


def test_lifetimes_name_their_servers_so_that_a_new_worker_counts_none_twice(tmp_path):
    feed, started = Feed(tmp_path), time.time() - 9000
    feed.store(hosts.save, [host("a")])
    feed.store(servers.record, [ServerRecord("vm", 1, "ours", SMALL, "a", started)])
    assert dict(feed.commands())["remember"]["servers"] == [
        Lifetime("vm", SMALL, "ours", started, None)
    ]
