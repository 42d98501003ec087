"""What the daemon knows and publishes about hosts, and the commands that read a whole cloud."""

import csv
import getpass
import re
import shutil
import subprocess
import time
import uuid

import pytest

from kdqn_daemon.collector.reader import Collector
from tests.live import driving
from tests.live.driving import eventually, run, run_json
from tools.cloud import bootstrap, contents, layout, services


def published(cloud):
    found = cloud.compute.aggregates()
    return {each.name: set(each.hosts) for each in found if each.name.startswith("kdqn-")}


def clusters(daemon):
    return {f"kdqn-{each['label']}": set(each["names"]) for each in daemon.call("clusters")}


@pytest.fixture
def remove_spare(cloud):
    def remove():
        services.stop("spare-compute")
        for service in cloud.compute.services(host="spare"):
            cloud.compute.delete_service(service)
        shutil.rmtree(layout.DATA / "spare", ignore_errors=True)

    yield remove
    remove()


@pytest.mark.core
def test_aggregates_follow_the_hosts(cloud, any_daemon, remove_spare):
    daemon = any_daemon
    theirs = cloud.compute.create_aggregate(name="kdqn-made-by-hand")
    cloud.compute.add_host_to_aggregate(theirs, "a1")
    by_hand = {theirs.name: {"a1"}}

    def follow(hosts):
        assert set().union(*clusters(daemon).values()) == set(hosts)
        return published(cloud) == clusters(daemon) | by_hand

    try:
        daemon.restart("[aggregates]\npublish = true\n[cloud]\ninventory_interval = 1\n")
        eventually(lambda: follow(layout.HOSTS))
        listed = {row["Name"]: row for row in run_json("openstack", "aggregate", "list", "--long")}
        assert all(not listed[name]["Properties"] for name in clusters(daemon))
        services.start("spare-compute")
        contents.await_hosts(["spare"])
        bootstrap.nova_manage("cell_v2", "discover_hosts")
        eventually(lambda: follow([*layout.HOSTS, "spare"]))
        assert Collector(cloud).read(time.time()).hosts[-1].zone == "nova"  # the default
        remove_spare()
        eventually(lambda: follow(layout.HOSTS))
    finally:
        daemon.reset()
        run("kdqn", "aggregate", "remove")
        left = published(cloud)
        cloud.compute.remove_host_from_aggregate(theirs, "a1")
        cloud.compute.delete_aggregate(theirs)
    assert left == by_hand


def test_an_aggregate_that_a_flavor_is_bound_to_is_kept(cloud, any_daemon, servers, flavor):
    daemon, options = any_daemon, "[cloud]\ninventory_interval = 1\n[aggregates]\npublish = true\n"
    try:
        daemon.restart(options)
        eventually(lambda: clusters(daemon) and published(cloud) == clusters(daemon))
        before = clusters(daemon)
        (name,) = [name for name, hosts in before.items() if "b2" in hosts]
        bindings = {"size": "big", "kdqn:strategy": "sla"}
        cloud.compute.set_aggregate_metadata(cloud.compute.find_aggregate(name), **bindings)
        bound = flavor(1, 1, specs={"aggregate_instance_extra_specs:size": "big"})
        server = servers.boot(bound)
        assert set(servers.hosts([server])) <= before[name]
        assert run_json("kdqn", "explain", server)["strategy_source"] == f"aggregate {name}"
        room = run_json("kdqn", "capacity", "--by", "cluster", "--flavor", bound)
        assert {f"kdqn-{row['cluster']}" for row in room if row["fits"]} == {name}

        daemon.restart(f"{options}prefix = new-\n")
        eventually(
            lambda: f"{name} is in use" in daemon.call("status")["notes"].get("aggregates", "")
        )
        assert clusters(daemon) == before
        daemon.reset()
        assert "--force" in run("kdqn", "aggregate", "remove").stderr
        assert published(cloud) == {name: before[name]}
    finally:
        daemon.reset()
        run("kdqn", "aggregate", "remove", "--force")
    assert published(cloud) == {}


def test_load_comes_from_prometheus_or_nova_and_is_otherwise_unknown(
    any_daemon, servers, scrape, outage
):
    daemon = any_daemon

    def lacking(count):
        expected = {"performance": f"no measured load for {count} of 6 hosts"}
        return daemon.call("status")["lacking_inputs"] == expected

    services.start("node-exporter")
    scrape(layout.PORTS["node-exporter"], instance="b1.example.org:9100")
    daemon.restart("[hosts]\nload_interval = 1\n")
    eventually(lambda: lacking(5))
    servers.boot()  # b2 runs Nova's CPU monitor, whose figure comes with each request
    eventually(lambda: lacking(4))
    outage("prometheus")
    eventually(lambda: lacking(5))
    eventually(lambda: "No answer from Prometheus" in daemon.notes()["load"])
    services.stop("node-exporter")


@pytest.mark.core
def test_export_and_compare(cloud, servers, tmp_path):
    servers.hosts(deleted := servers.burst(2, "medium"))
    servers.delete_all()
    alive = servers.boot("small")
    run("kdqn", "export", tmp_path)
    trace = {row["vm"]: row for row in csv.DictReader((tmp_path / "trace.csv").open())}
    assert [trace[alive][name] for name in ("end", "vcpus", "memory_mb")] == ["", "2", "4096"]
    assert all(float(trace[vm]["end"]) >= float(trace[vm]["start"]) for vm in deleted)
    first = (tmp_path / "fleet.csv").read_text().splitlines()[1]
    assert first.startswith("a1,16,65536,500,2,120,320,0.8,zone-a,")

    run("kdqn", "export", "--hide-names", "--os-cloud", layout.CLOUD_NAME, tmp_path)
    written = "".join(file.read_text() for file in tmp_path.iterdir())
    assert not [name for name in (alive, cloud.current_project_id, "a1") if name in written]
    files = ["--fleet", tmp_path / "fleet.csv", "--trace", tmp_path / "trace.csv"]
    assert {"kdqn auto", "nova-default"} <= {
        row["policy"] for row in run_json("kdqn", "compare", *files)
    }


@pytest.fixture
def placement(cloud):
    """placement(method, path, body) calls it. Providers and allocations are deleted afterwards."""
    made = []

    def call(method, path, body=None):
        answer = cloud.placement.request(path, method, json=body, microversion="1.27")
        assert answer.ok, answer.text
        if method == "POST" or path.startswith("/allocations"):
            made.append(f"{path}/{body['uuid']}" if method == "POST" else path)
        return answer.json() if answer.content else None

    yield call
    for path in reversed(made):
        cloud.placement.delete(path, microversion="1.27")


@pytest.mark.core
def test_a_hosts_devices_are_summed_from_its_child_providers(cloud, placement):
    collector = Collector(cloud)
    before = {host.name: host for host in collector.read(time.time(), page=4).hosts}
    root, cards = before["b1"].uuid, [str(uuid.uuid4()) for _ in range(2)]
    for card in cards:
        provider = {"uuid": card, "name": card, "parent_provider_uuid": root}
        placement("POST", "/resource_providers", provider)
        stock = {"inventories": {"VGPU": {"total": 4, "reserved": 1}}}
        path = f"/resource_providers/{card}/inventories"
        placement("PUT", path, stock | {"resource_provider_generation": 0})

    def allocate(amounts):
        allocations = {provider: {"resources": each} for provider, each in amounts.items()}
        body = {"allocations": allocations, "project_id": "test", "user_id": "test"}
        placement("PUT", f"/allocations/{uuid.uuid4()}", body)

    allocate({cards[0]: {"VGPU": 1}, cards[1]: {"VGPU": 2}})
    (facts,) = [host for host in collector.read(time.time()).hosts if host.uuid == root]
    assert facts.capacity == {"VCPU": 16, "MEMORY_MB": 32768, "DISK_GB": 250, "VGPU": 6}
    assert (facts.reserved, facts.zone, facts.aggregates) == ({"VGPU": 2}, "zone-b", ["zone-b"])
    assert collector.providers.usage() == {root: {"VGPU": 3}}
    allocate({root: {"MEMORY_MB": 32768}, cards[0]: {"VGPU": 1}})
    collector.read(time.time())
    assert collector.providers.usage() == {root: {"VGPU": 4}}


def test_small_pages_lose_nothing(cloud, servers):
    servers.hosts(booted := servers.burst(5))
    found = Collector(cloud).read(since=time.time() - 5, page=2)
    assert [host.name for host in found.hosts] == list(layout.HOSTS)
    assert found.fleet().servers.keys() >= set(booted)
    assert not [gap for gap in found.gaps if "allocations" in gap]


@pytest.mark.core
def test_doctor_passes_this_cloud_and_reads_it(cloud, daemon, tmp_path):
    doctor = ["doctor", *(f"--nova-config={file}" for file in services.NOVA_FILES)]
    doctor += ["--nova-user", getpass.getuser(), "--nova-python", layout.BIN / "python"]
    # Just after a start, the listener may not have reached the broker yet.
    eventually(lambda: {row["result"] for row in run_json("kdqn", *doctor)} == {"ok"})

    (tmp_path / "low.conf").write_text("[scheduler]\nmax_placement_results = 5\n")
    zone = cloud.compute.find_aggregate("zone-b")
    cloud.compute.set_aggregate_metadata(zone, ram_weight_multiplier="-500")
    done = run("kdqn", *doctor, f"--nova-config={tmp_path}", "-f", "value", check=False)
    cloud.compute.set_aggregate_metadata(zone, ram_weight_multiplier=None)
    assert done.returncode == 1
    assert "at most 5 of the 6 hosts" in done.stdout
    assert "In aggregate 'zone-b'" in done.stdout


def test_prometheus_has_the_metrics_that_the_alerts_use(daemon):
    rules = layout.SOURCE / "etc/prometheus"
    subprocess.run(["promtool", "test", "rules", rules / "kdqn.tests.yml"], check=True)
    used = set(re.findall(r"\bkdqn_\w+", (rules / "kdqn.rules.yml").read_text()))

    def scraped():
        """A count, since a gauge of something that is turned off is NaN."""
        found = driving.prometheus().instant('count by (__name__) ({job="kdqn"})')
        return {sample.labels["__name__"] for sample in found}

    # These need a scaling group and a dead host, so the tests that have those look for them.
    used -= {"kdqn_group_unmet_demand", "kdqn_down_host_servers"}
    assert len(used) > 5
    eventually(lambda: used <= scraped())
