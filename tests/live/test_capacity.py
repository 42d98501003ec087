"""What kdqn says about a cloud with zones, a group and a bound flavor, against what Nova does."""

import csv
import json

import yaml

from kdqn_daemon.words import counted
from tests.live import driving
from tests.live.driving import eventually, run, run_json
from tools.cloud import layout


def rows(path, key):
    with path.open() as stream:
        return {row[key]: row for row in csv.DictReader(stream)}


def fits(flavor, *flags):
    found = run_json("kdqn", "capacity", "--flavor", flavor, *flags)
    return {next(iter(row.values())): row["fits"] for row in found}


def test_a_replay_of_an_export_breaks_no_constraint(cloud, servers, flavor, fast, apart, tmp_path):
    members = [servers.boot("tiny", apart, availability_zone="zone-a") for _ in range(4)]
    fifth = servers.refused("tiny", apart, availability_zone="zone-a")
    pinned = servers.boot("small", availability_zone="zone-b")
    bound, resized = servers.boot(flavor(2, 1, specs=fast)), servers.boot("small")
    (source,) = servers.hosts([resized])
    servers.act(resized, "resize", {"flavorRef": "medium"})
    servers.hosts([resized], "VERIFY_RESIZE")
    servers.act(resized, "confirmResize")
    eventually(lambda: servers.hosts([resized]))
    for gone in (members[0], fifth):  # Nova no longer lists these as members, nor the fault
        cloud.compute.delete_server(gone)
    eventually(lambda: not {members[0], fifth} & set(servers.listing()))

    (tmp_path / "load.conf").write_text(
        '[hosts]\nload_query = label_replace(vector(0.01), "instance", "a1:9100", "", "")\n'
    )
    flags = ["--prometheus", layout.url("prometheus"), "--config-file", tmp_path / "load.conf"]
    shown = run_json("kdqn", "export", tmp_path, *flags)
    assert "Prometheus has 17% of the CPU usage" in shown["remarks"]
    trace = rows(tmp_path / "trace.csv", "vm")
    assert [trace[vm]["host"] for vm in (fifth, f"{resized}~1")] == ["", source]
    assert [trace[vm]["vcpus"] for vm in (f"{resized}~1", resized)] == ["2", "4"]
    assert [trace[vm]["zone"] for vm in (pinned, resized)] == ["zone-b", ""]
    assert {trace[vm]["group"] for vm in [*members, fifth]} == {apart["group"]}

    failed = counted(sum(not row["host"] for row in trace.values()), "boot")  # other tests' too
    for strategy in ("energy", "load"):
        flags = ["--strategy", strategy, "--placements", tmp_path / "out.csv"]
        remarks = run("kdqn", "replay", "--export", tmp_path, *flags).stderr
        assert f"{failed} found no host" in remarks
        host = {vm: row["host"] for vm, row in rows(tmp_path / "out.csv", "vm").items()}
        assert sorted(host[vm] for vm in members) == ["a1", "a2", "a3", "a4"]
        assert (host[fifth], host[pinned][0], host[bound] in ("a4", "b1")) == ("", "b", True)
    assert run_json("kdqn", "explain", fifth, "--export", tmp_path)["rejection"]["kind"] == "group"


def test_exactly_as_many_boot_as_capacity_says(
    daemon, servers, flavor, fast, set_service, tmp_path
):
    bound, wide = flavor(6, 8, specs=fast), flavor(12, 40)
    servers.boot("large", host="a4")
    servers.boot("large", host="a2")
    set_service("a3", status="disabled")
    # b1 has 16 vCPUs to give, but one server may have no more than its 8 cores.
    for name, expected in [(bound, {"zone-a": 4, "zone-b": 2}), (wide, {"zone-a": 2, "zone-b": 5})]:
        run("kdqn", "export", tmp_path)
        assert fits(name) == fits(name, "--export", tmp_path) == expected
        for zone, count in expected.items():
            for _ in range(count):
                servers.boot(name, availability_zone=zone)
        servers.refused(name)
        assert fits(name, "--by", "cloud") == {"all": 0}
    assert fits(wide, "--add", 2, "--like", "b2") == {"zone-a": 0, "zone-b": 10}

    def headroom():
        query = f'kdqn_headroom_servers{{flavor="{wide}"}}'
        return {each.labels["zone"]: each.value for each in driving.prometheus().instant(query)}

    daemon.restart("[cloud]\ninventory_interval = 2\n")
    eventually(lambda: headroom() == {"zone-a": 0, "zone-b": 0})
    hosts = {row["host"]: row for row in run_json("kdqn", "hosts")}
    assert (hosts["a4"]["vcpus_pct"], hosts["a4"]["state"]) == (100, "in use")
    assert (hosts["a3"]["zone"], hosts["a3"]["state"]) == ("zone-a", "disabled or down")
    assert driving.prometheus().instant('kdqn_recent_rejections{request="boot"} >= 2')


def test_an_applications_plan_counts_only_hosts_that_its_flavor_can_use(flavor, fast, tmp_path):
    example = yaml.safe_load((layout.SOURCE / "etc/kdqn/examples/sites.yaml").read_text())
    site = example["sites"]["warsaw"] | {"cloud": layout.CLOUD_NAME, "zone": "zone-b"}
    site["parameters"] = {"flavor": flavor(4, 1, specs=fast)}
    app = {"name": "bound", "type": "web", "replica": {"vcpus": 4}, "replicas": 5}
    (tmp_path / "sites.yaml").write_text(json.dumps({"sites": {"b": site}}))
    (tmp_path / "app.yaml").write_text(json.dumps(app))
    files = tmp_path / "app.yaml", "--sites", tmp_path / "sites.yaml"
    assert "room for 4 of its 5 replicas" in run("kdqn", "app", "plan", *files, check=False).stderr
