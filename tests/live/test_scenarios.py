"""Problems that operators have reported with Nova's scheduler."""

import collections
import re

import pytest

from tests import rogues
from tests.live.driving import DEAF, NO_POLLING, eventually, records_match, recount
from tools.cloud import layout, services

ZONE = {"availability_zone": "zone-a"}


@pytest.fixture(scope="module", autouse=True)
def recounted(cloud):
    recount(cloud)


@pytest.fixture(scope="module", autouse=True, params=["ranks first", "filters first"])
def mode(request, cloud):
    if request.param == "ranks first":  # as the cloud starts
        yield
        return
    file = layout.ETC / "nova.conf"
    usual = file.read_text()
    moved, count = re.subn(r"= KdqnFilter,(.*)", r"= \1,KdqnFilter", usual)
    assert count == 1

    def restart(text):
        services.stop("nova-scheduler")
        file.write_text(text)
        services.start("nova-scheduler")

    restart(moved)
    yield
    restart(usual)


@pytest.fixture
def break_host(any_daemon, servers):
    """break_host(name) fails every build there, until the file that it returns is removed."""
    broken = []

    def fail_builds(host):
        broken.append(layout.BROKEN / host)
        broken[-1].touch()
        return broken[-1]

    yield fail_builds
    for file in broken:
        file.unlink(missing_ok=True)
        servers.boot(host=file.name)  # only a success clears Nova's count
    servers.delete_all()
    any_daemon.stop()  # and so ends the daemon's penalty


def first_choice(daemon, server):
    return daemon.call("explain", server=server)["ranking"][0]["host"]


def occupy(daemon, servers, flavor, *hosts):
    servers.hosts([servers.request(flavor, host=host) for host in hosts])
    eventually(lambda: records_match(daemon, servers))


def test_packing_strands_no_capacity(any_daemon, servers, flavor, set_service):
    for host in ("a3", "a4", "b1", "b2"):
        set_service(host, status="disabled")
    most = flavor(12, 24)  # two of them leave 8 vCPUs
    servers.hosts([servers.request(most, host=host) for host in ("a1", "a1", "a2", "a2")])
    any_daemon.restart("[cloud]\ninventory_interval = 1\n")  # and forgets other tests' flavors
    eventually(lambda: any_daemon.call("status")["hosts"] == 2)
    eventually(lambda: records_match(any_daemon, servers))
    hosts = servers.hosts(
        [servers.boot(flavor(vcpus, 2 * vcpus, "capacity"), **ZONE) for vcpus in (4, 4, 6)]
    )
    assert hosts[0] == hosts[1] != hosts[2]


def test_one_failure_does_not_exile_a_host(any_daemon, servers, flavor, break_host):
    daemon = any_daemon
    # With notifications off, so that the failure has to be found in the server's actions.
    daemon.restart(f"[placement]\nfailure_penalty_seconds = 3\n[cloud]\npoll_interval = 1\n{DEAF}")
    occupy(daemon, servers, "large", "a2", "a3", "a4")
    balanced, breakage = flavor(1, 1, "load"), break_host("a1")
    server = servers.boot(balanced, **ZONE)
    breakage.unlink()
    (alternate,) = servers.hosts([server])
    eventually(
        lambda: set(daemon.events(server)) == {("build_failed", "a1"), ("placed", alternate)}
    )
    eventually(lambda: servers.hosts([servers.boot(balanced, **ZONE)]) == ["a1"], every=3)
    servers.delete_all()
    eventually(lambda: records_match(daemon, servers))


def test_a_broken_host_does_not_attract_every_build(
    daemon, servers, flavor, set_service, break_host
):
    set_service("a4", status="disabled")
    occupy(daemon, servers, flavor(10, 19), "a2", "a2", "a3", "a3")
    break_host("a1")
    balanced, booted = flavor(1, 1, "load"), []
    # The first 24 fit on the two sound hosts; the third is needed for the rest.
    for number in range(15):
        if number == 12:
            set_service("a4", status="enabled")
        booted += servers.burst(2, balanced, **ZONE)
        assert "a1" not in servers.hosts(booted[-2:])
    tried = [server for server in booted if first_choice(daemon, server) == "a1"]
    assert 1 <= len(tried) <= 3
    eventually(lambda: records_match(daemon, servers))
    for server, alternate in zip(tried, servers.hosts(tried), strict=True):
        assert set(daemon.events(server)) == {("build_failed", "a1"), ("placed", alternate)}
        assert daemon.call("explain", server=server)["landed"]["host"] == alternate
    assert daemon.call("status")["penalised_hosts"] == ["a1"]


def test_wrong_answers_leave_the_choice_to_nova(any_daemon, servers, flavor, set_service):
    any_daemon.stop()
    set_service("a4", status="disabled")
    most = flavor(16, 60)
    servers.hosts([servers.request(most, host=host) for host in ("a1", "a3")])
    path, faults = layout.ROOT / "kdqn.sock", ["no hosts", "unknown hosts", "nan", "short list"]
    for fault in faults:
        path.unlink(missing_ok=True)
        with rogues.serving(str(path), rogues.REPLIES[fault]) as connections:
            assert servers.hosts([servers.request(**ZONE)]) == ["a2"]  # the emptiest
            assert connections() == 1
    path.unlink()
    with rogues.serving(str(path), rogues.REPLIES["silent"]) as connections:
        expected = len(servers.ids) + 3
        servers.request(min_count=3, max_count=3, **ZONE)
        eventually(lambda: len(servers.listing()) == expected)
        servers.ids = list(servers.listing())
        servers.hosts(servers.ids)
        assert connections() == 1  # the whole batch pays for one timeout
    any_daemon.restart()
    servers.boot()
    assert any_daemon.call("status")["counters"]["fallbacks"] >= len(faults) + 3


def test_a_batch_does_not_land_on_one_host(cloud, daemon, servers, flavor, set_service):
    set_service("a4", status="disabled")
    occupy(daemon, servers, "large", "a2", "a3")
    counts = collections.Counter(servers.hosts(servers.burst(9, flavor(2, 4, "load"), **ZONE)))
    assert counts["a1"] <= 6
    group = cloud.compute.create_server_group(name="apart", policy="soft-anti-affinity")
    members = servers.burst(9, flavor(1, 1, "energy"), hints={"group": group.id}, **ZONE)
    counts = collections.Counter(servers.hosts(members))
    cloud.compute.delete_server_group(group)
    assert counts == {"a1": 3, "a2": 3, "a3": 3}


@pytest.fixture
def second_controller(cloud, second_daemon):
    """Three forked scheduler workers, to which Placement offers four hosts at most."""
    services.start("nova-scheduler-2")
    second_daemon.restart()
    eventually(lambda: list(cloud.compute.services(host="controller-2")))
    yield second_daemon
    services.stop("nova-scheduler-2")
    for service in cloud.compute.services(host="controller-2"):
        cloud.compute.delete_service(service)


def test_two_controllers_neither_pile_up_nor_lose_sight_of_hosts(
    daemon, second_controller, servers, flavor
):
    def decided_there():
        return second_controller.call("explain", server=servers.boot())

    assert eventually(decided_there, every=0)["candidates"] == 4
    eventually(lambda: second_controller.call("status")["hosts"] == len(layout.HOSTS))
    servers.delete_all()
    booted = servers.burst(12, flavor(2, 4, "load"), **ZONE)
    assert max(collections.Counter(servers.hosts(booted)).values()) <= 4  # one above the mean
    for each in (daemon, second_controller):
        assert any(each.call("explain", server=server) for server in booted)


def test_recent_decisions_outweigh_old_telemetry(any_daemon, servers, flavor, set_service):
    daemon = any_daemon
    for host in ("a3", "a4"):
        set_service(host, status="disabled")
    held = {"a1": flavor(10, 20), "a2": flavor(8, 16)}
    servers.hosts([servers.request(size, host=host) for host, size in held.items()])
    daemon.restart(f"[placement]\npending_seconds = 5\n{NO_POLLING}{DEAF}")  # no outcome comes
    eventually(lambda: records_match(daemon, servers) and {"load", "poll"} <= set(daemon.notes()))
    clusters = eventually(lambda: daemon.call("clusters"))
    uuid = {n: u for c in clusters for n, u in zip(c["names"], c["hosts"], strict=True)}
    daemon.call("set_load", busy={uuid["a1"]: 0.05, uuid["a2"]: 0.25})
    assert servers.hosts(servers.burst(3, flavor(4, 8, "load"), **ZONE)).count("a1") <= 1
    eventually(lambda: daemon.call("status")["counters"]["expired"] == 3)
    assert daemon.call("status")["pending"] == 0
