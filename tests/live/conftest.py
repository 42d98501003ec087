"""Fixtures for tests on the cloud of "make cloud". Each puts back what it changed."""

import json
import uuid

import prometheus_client
import pytest

from tests.live import driving
from tests.live.patching import Patching
from tools.cloud import contents, layout, network, processes, services


@pytest.fixture(scope="session")
def cloud():
    """An admin's openstacksdk connection."""
    if not layout.READY.exists() or not processes.find("mariadb"):
        pytest.exit("The cloud is down. Run make test-live, or make cloud first.", returncode=1)
    if not network.is_inside():
        pytest.exit("Run the tests in the cloud: python -m tools.cloud run pytest", returncode=1)
    return contents.connect()


@pytest.fixture(scope="session")
def any_daemon(cloud):
    """The cloud's kdqn-daemon as the last test left it, for one that restarts it anyway."""
    first = driving.Daemon("kdqn")
    yield first
    first.restore()


@pytest.fixture
def daemon(any_daemon):
    """The same, running with its usual options. A test may kill it, or restart it with others."""
    any_daemon.restore()
    return any_daemon


@pytest.fixture(scope="module")
def api(cloud):
    """kdqn-api. A test that needs certain options restarts it."""
    yield driving.Api()
    services.stop("kdqn-api")
    services.start("kdqn-api")


@pytest.fixture
def busy_share():
    """A gauge by host, and the port on which it is served."""
    registry = prometheus_client.CollectorRegistry()
    gauge = prometheus_client.Gauge("busy_share", "Of a host's cores.", ["node"], registry=registry)
    server, _ = prometheus_client.start_http_server(0, "127.0.0.1", registry)
    yield gauge, server.server_port
    server.shutdown()


@pytest.fixture
def second_daemon(cloud):
    """As on another controller. The test starts it."""
    second = driving.Daemon("kdqn-2")
    yield second
    second.reset()


@pytest.fixture
def servers(cloud):
    """Boots servers, and deletes them afterwards."""
    fleet = driving.Servers(cloud)
    yield fleet
    fleet.delete_all()


@pytest.fixture
def outage(cloud):
    """outage(name) stops a service. It is started afterwards, unless the test has done so."""
    stopped = []

    def stop(name):
        stopped.append(name)
        services.stop(name)

    yield stop
    services.start(*stopped)


@pytest.fixture
def scrape(cloud):
    """scrape(port, **labels) has Prometheus scrape that port on loopback every second."""
    files = []

    def add(port, **labels):
        files.append(layout.TARGETS / f"{uuid.uuid4().hex}.json")
        draft = files[-1].with_suffix(".draft")
        draft.write_text(json.dumps([{"targets": [f"127.0.0.1:{port}"], "labels": labels}]))
        draft.rename(files[-1])

    yield add
    for file in files:
        file.unlink()


@pytest.fixture
def flavor(cloud):
    """flavor(vcpus, memory_gb, strategy, specs) returns the id of a new flavor, also its name."""
    made = []

    def make(vcpus, memory_gb, strategy=None, specs=()):
        name = uuid.uuid4().hex
        made.append(
            cloud.compute.create_flavor(
                id=name, name=name, vcpus=vcpus, ram=memory_gb * 1024, disk=1
            )
        )
        if specs := dict(specs) | ({"kdqn:strategy": strategy} if strategy else {}):
            cloud.compute.create_flavor_extra_specs(made[-1], specs)
        return made[-1].id

    yield make
    for each in made:
        cloud.compute.delete_flavor(each)


@pytest.fixture
def fast(cloud):
    """The extra specs that bind a flavor to the aggregate "fast", which has a4 and b1."""
    aggregate, hosts = cloud.compute.create_aggregate(name="fast"), ["a4", "b1"]
    cloud.compute.set_aggregate_metadata(aggregate, disks="nvme,ssd")
    for host in hosts:
        cloud.compute.add_host_to_aggregate(aggregate, host)
    yield {"aggregate_instance_extra_specs:disks": "ssd"}
    for host in hosts:
        cloud.compute.remove_host_from_aggregate(aggregate, host)
    cloud.compute.delete_aggregate(aggregate)


@pytest.fixture
def apart(cloud):
    """The scheduler hints that put a server in an anti-affinity group."""
    group = cloud.compute.create_server_group(name="apart", policy="anti-affinity")
    yield {"group": group.id}
    cloud.compute.delete_server_group(group)


@pytest.fixture
def set_service(cloud, servers):
    """set_service(host, status="disabled") or set_service(host, forced_down=True)."""
    changed = set()

    def update(host, **fields):
        changed.add(host)
        (service,) = cloud.compute.services(host=host, binary="nova-compute")
        response = cloud.compute.put(f"/os-services/{service.id}", json=fields, microversion="2.53")
        assert response.ok, response.text

    yield update
    servers.delete_all()  # Nova keeps a host down while a server evacuated from it exists
    for host in sorted(changed):
        update(host, status="enabled", forced_down=False)


@pytest.fixture
def patching(any_daemon, set_service, tmp_path):
    """Afterwards no round is under way, and every fake host is enabled."""
    for host in layout.HOSTS:
        set_service(host, status="enabled")  # so that it is enabled again afterwards
    yield Patching(tmp_path)
    for flag in tmp_path.glob("hold-*"):
        flag.unlink()
    driving.run("kdqn", "maintenance", "cancel", check=False)
    any_daemon.restore()
