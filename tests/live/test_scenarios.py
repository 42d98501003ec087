"""Problems that operators have reported with Nova's scheduler."""

import collections

import pytest

from tests.live.driving import DEAF, eventually, records_match
from tools.cloud import layout

ZONE = {"availability_zone": "zone-a"}


@pytest.fixture
def break_host(daemon, servers):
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
    daemon.stop()  # and so ends the daemon's penalty


def first_choice(daemon, server):
    return daemon.call("explain", server=server)["ranking"][0]["host"]


def occupy(daemon, servers, flavor, *hosts):
    servers.hosts([servers.request(flavor, host=host) for host in hosts])
    eventually(lambda: records_match(daemon, servers))


def test_packing_strands_no_capacity(daemon, servers, flavor, set_service):
    for host in ("a3", "a4"):
        set_service(host, status="disabled")
    occupy(daemon, servers, flavor(12, 24), "a1", "a1", "a2", "a2")  # 8 vCPUs are left on each
    hosts = servers.hosts(
        [servers.boot(flavor(vcpus, 2 * vcpus, "capacity"), **ZONE) for vcpus in (4, 4, 6)]
    )
    assert hosts[0] == hosts[1] != hosts[2]


def test_one_failure_does_not_exile_a_host(daemon, servers, flavor, break_host):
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
