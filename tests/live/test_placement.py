"""Rankings take effect, and what Nova then does reaches the records."""

import collections
import queue

import oslo_messaging
import pytest
from oslo_config import cfg

from kdqn_daemon import conf
from tests.live.driving import (
    DEAF,
    NO_POLLING,
    NODE,
    eventually,
    records_match,
    recount,
    run,
    run_json,
)
from tools.cloud import layout

EQUAL_HOSTS = ["a1", "a2", "a3", "a4"]


def landed(daemon, server):
    record = run_json("kdqn", "explain", server, config_file=daemon.config_file)
    return record["landed"] and record["landed"]["host"]


@pytest.mark.core
def test_a_server_lands_where_the_daemon_said(daemon, servers):
    for flavor in ("small", "large"):
        create = ["server", "create", "--flavor", flavor, "--image", layout.IMAGE, "--no-network"]
        servers.ids.append(run_json("openstack", *create, "by-hand")["id"])
    for server, host in zip(servers.ids, servers.hosts(servers.ids), strict=True):
        assert daemon.call("explain", server=server)["ranking"][0]["host"] == host
    assert eventually(lambda: landed(daemon, server)) == host
    assert host in run("kdqn", "explain", server).stdout


def test_a_burst_spreads_evenly_where_stock_nova_herds(cloud, daemon, servers, flavor, capsys):
    recount(cloud)
    balanced = flavor(1, 2, "load")

    def spread():
        counts = collections.Counter(
            servers.hosts(servers.burst(30, balanced, availability_zone="zone-a"))
        )
        return sorted((counts[host] for host in EQUAL_HOSTS), reverse=True)

    ours = spread()
    servers.delete_all()
    daemon.restart("[DEFAULT]\nmode = shadow\n")
    stock = spread()
    with capsys.disabled():
        print(f"\n30 boots at once on 4 equal hosts: {ours} with kdqn, {stock} by stock Nova")
    assert 6 <= min(ours) <= max(ours) <= 9  # within one server of 7 or 8
    # Shadow mode learns the outcomes too.
    eventually(lambda: records_match(daemon, servers))
    assert daemon.call("explain", server=servers.ids[0])["mode"] == "shadow"


@pytest.fixture
def recounted_afterwards(cloud):
    yield
    recount(cloud)


@pytest.mark.usefixtures("recounted_afterwards")
def test_notifications_alone_follow_a_server_through_its_life(any_daemon, servers, set_service):
    daemon = any_daemon
    daemon.restart(NO_POLLING)
    eventually(lambda: "poll" in daemon.notes())
    server = servers.boot("small", availability_zone="zone-a")
    expected = []

    def arrives(status="ACTIVE"):
        eventually(lambda: servers.listing()[server]["status"] == status)
        (host,) = servers.hosts([server], status)
        expected.append(("placed", host))
        eventually(lambda: daemon.events(server) == expected)
        return host

    def moves(action, arguments, status="ACTIVE"):
        source = expected[-1][1]
        servers.act(server, action, arguments)
        eventually(lambda: servers.listing()[server][NODE] != source)
        host = arrives(status)
        assert daemon.call("explain", server=server)["ranking"][0]["host"] == host
        return host

    first = arrives()
    moves("resize", {"flavorRef": "medium"}, "VERIFY_RESIZE")
    servers.act(server, "revertResize")
    assert arrives() == first
    moves("migrate", None, "VERIFY_RESIZE")
    servers.act(server, "confirmResize")
    eventually(lambda: servers.listing()[server]["status"] == "ACTIVE")
    host = moves("os-migrateLive", {"host": None, "block_migration": "auto"})
    servers.act(server, "shelve")
    expected.append(("gone", None))
    eventually(lambda: daemon.events(server) == expected)
    servers.settled([server])
    servers.act(server, "unshelve")
    host = arrives()
    set_service(host, forced_down=True)
    host = moves("evacuate", {})
    assert landed(daemon, server) == host
    eventually(lambda: records_match(daemon, servers))
    servers.delete_all()
    eventually(lambda: daemon.events(server) == [*expected, ("gone", None)])
    eventually(lambda: records_match(daemon, servers))


@pytest.mark.core
def test_no_valid_host_is_recorded_and_other_consumers_lose_nothing(daemon, servers, flavor):
    heard = queue.SimpleQueue()

    class Ceilometer:
        def info(self, ctxt, publisher_id, event_type, payload, metadata):
            if event_type == "instance.create.end":
                heard.put(payload["nova_object.data"]["uuid"])

    (url,) = conf.load([f"--config-file={daemon.config_file}"]).notifications.transport_url
    transport = oslo_messaging.get_notification_transport(cfg.ConfigOpts(), url)
    target = oslo_messaging.Target(exchange="nova", topic="versioned_notifications")
    listener = oslo_messaging.get_notification_listener(transport, [target], [Ceilometer()])
    listener.start()
    try:
        missing = set(servers.burst(4))
        while missing:
            missing.discard(heard.get(timeout=240))
    finally:
        listener.stop()
        listener.wait()
        transport.cleanup()
    too_big = servers.request(flavor(999, 1))
    eventually(lambda: daemon.events(too_big) == [("rejected", None)])


@pytest.mark.core
def test_a_rejection_says_what_was_asked_for(cloud, any_daemon, servers, flavor):
    daemon, too_big = any_daemon, flavor(999, 1)
    wanted = {"VCPU": 999, "MEMORY_MB": 1024, "DISK_GB": 1}

    def asked(server):
        return [
            (r.server.resources, r.server.zone, r.count, r.move) for r in daemon.rejections(server)
        ]

    daemon.restart(NO_POLLING)
    eventually(lambda: "poll" in daemon.notes())
    first = servers.request(too_big, availability_zone="zone-b", min_count=2, max_count=2)
    eventually(lambda: asked(first) == [(wanted, "zone-b", 2, False)])
    eventually(lambda: len(servers.listing()) == 2)
    servers.ids = list(servers.listing())

    running = servers.boot()
    for count in (1, 2):
        servers.act(running, "resize", {"flavorRef": too_big})
        eventually(lambda count=count: asked(running) == [(wanted, "", 1, True)] * count)
        servers.settled([running])
    assert {each.server.project for each in daemon.rejections(running)} == {
        cloud.current_project_id
    }

    daemon.restart(f"[cloud]\npoll_interval = 1\n{DEAF}")
    polled = servers.request(too_big, availability_zone="zone-a")
    eventually(lambda: asked(polled) == [(wanted, "zone-a", 1, False)])
    assert len(asked(first)) == 1
    assert "feed" not in daemon.notes()
