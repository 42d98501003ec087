"""What the daemon knows and publishes about hosts, and the commands that read a whole cloud."""

import csv
import getpass
import re
import shutil
import subprocess
import time

import pytest

from kdqn_daemon.cloud import history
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
        remove_spare()
        eventually(lambda: follow(layout.HOSTS))
    finally:
        daemon.reset()
        run("kdqn", "aggregate", "remove")
        left = published(cloud)
        cloud.compute.remove_host_from_aggregate(theirs, "a1")
        cloud.compute.delete_aggregate(theirs)
    assert left == by_hand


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
    assert (tmp_path / "fleet.csv").read_text().splitlines()[1] == "a1,16,65536,500,2,120,320,0.8"

    run("kdqn", "export", "--hide-names", "--os-cloud", layout.CLOUD_NAME, tmp_path)
    written = "".join(file.read_text() for file in tmp_path.iterdir())
    assert not [name for name in (alive, cloud.current_project_id, "a1") if name in written]
    files = ["--fleet", tmp_path / "fleet.csv", "--trace", tmp_path / "trace.csv"]
    assert {"kdqn auto", "nova-default"} <= {
        row["policy"] for row in run_json("kdqn", "compare", *files)
    }


def test_small_pages_lose_nothing(cloud, servers):
    servers.hosts(booted := servers.burst(5))
    found = history.read(cloud, since=time.time() - 5, page=2)
    assert [host.name for host in found.fleet] == list(layout.HOSTS)
    assert {server.uuid for server in found.servers if server.ended is None} >= set(booted)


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
        return {
            sample.labels["__name__"] for sample in driving.prometheus().instant('{job="kdqn"}')
        }

    assert len(used) > 5
    eventually(lambda: used <= scraped())
