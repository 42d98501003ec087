"""What the commands plan and count on clouds where a careless move would do harm."""

import pytest

from kdqn_daemon.cloud.compute_services import SLEEPING
from kdqn_daemon.store import hosts
from kdqn_daemon.worker.jobs import headroom, rebalancing
from tests.unit.collector.fake_cloud import amount
from tools import daemon_thread

ENERGY = "rebalance", "plan", "--strategy", "energy", "-f", "json"


@pytest.fixture
def pair(cloud, context):
    """Consolidation wants to move the server "s" from a to b."""
    for name in "ab":
        cloud.add_host(name)
    cloud.boot("anchor", "b", locked=True)
    return cloud


def planned(kdqn):
    return [(move["server"], move["destination"]) for move in kdqn(*ENERGY)[0]["moves"]]


def why_it_stays(kdqn, host="a"):
    table, _ = kdqn("drain", host, "--dry-run", "-f", "value", "-c", "note", status=1)
    return table


def test_a_plain_server_moves(pair, kdqn):
    pair.boot("s", "a")
    pair.ports["s"] = "normal"
    assert planned(kdqn) == [("s", "b")]


@pytest.mark.parametrize(
    ("fields", "specs", "words"),
    [
        ({"claims": {"VGPU": 1}}, {}, "vGPU"),
        ({}, {"hw:cpu_realtime": "yes"}, "real-time"),
        ({"image": {"id": "i", "properties": {"hw_tpm_version": "2.0"}}}, {}, "TPM"),
        ({"scheduler_hints": {"different_host": ["anchor"]}}, {}, "hint"),
    ],
)
def test_a_server_that_a_move_would_hurt_stays_and_is_named(pair, kdqn, fields, specs, words):
    for host in "AB":
        pair.inventories[host]["VGPU"] = amount(2)
    pair.add_flavor("odd", specs=specs)
    pair.boot("s", "a", "odd", **fields)
    assert not planned(kdqn) and words in why_it_stays(kdqn)


def test_so_does_one_with_a_direct_port_or_one_that_anothers_hint_names(pair, kdqn):
    for uuid in ("sriov", "named"):
        pair.boot(uuid, "a")
    pair.ports["sriov"] = "direct"
    pair.servers["anchor"]["scheduler_hints"] = {"different_host": ["named"]}
    assert all(words in why_it_stays(kdqn) for words in ("direct port", "hint"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: c.hypervisors["B"].update(hypervisor_version=7002000), "older hypervisor"),
        (lambda c: c.hypervisors["B"].update(cpu_info={"vendor": "AMD"}), "migration domain"),
        (lambda c: c.add_aggregate("x", "b", filter_tenant_id2="other"), "migration domain"),
        (lambda c: c.add_aggregate("x", "b", trait__CUSTOM_X="required"), "migration domain"),
        (lambda c: c.add_aggregate("x", "b", max_instances_per_host="1"), "max_instances"),
    ],
)
def test_no_destination_that_nova_would_refuse(pair, kdqn, change, words):
    pair.boot("s", "a")
    change(pair)
    assert not planned(kdqn) and words in why_it_stays(kdqn)


def test_only_a_drain_tries_a_host_with_fewer_cpu_features(pair, kdqn):
    pair.boot("s", "a")
    for host, features in {"A": ["sse", "avx"], "B": ["sse"]}.items():
        pair.hypervisors[host]["cpu_info"] = {"features": features}
    assert not planned(kdqn)
    assert kdqn("drain", "a", "--dry-run", "-f", "json")[0][0]["destination"] == "b"
    pair.add_aggregate("alike", "ab", kdqn__migration_domain="nehalem")
    assert planned(kdqn) == [("s", "b")]


@pytest.mark.parametrize("cause", ["a ratio", "reported pages", "a server in huge pages"])
def test_no_move_makes_a_host_swap(pair, context, kdqn, cause):
    pair.add_flavor("big", 2, 16)
    pair.boot("s", "a", "big")
    if cause == "a ratio":
        pair.inventories["B"]["MEMORY_MB"] = amount(16384, ratio=4)
    elif cause == "reported pages":
        with context.database.writing() as connection:
            hosts.save_huge_pages(connection, {"b": 48 * 1024})
    else:
        pair.add_flavor("huge", specs={"hw:mem_page_size": "1GB"})
        pair.boot("huge", "b", "huge")
    assert not planned(kdqn) and "real memory" in why_it_stays(kdqn)


def test_no_move_strands_a_gpu(pair, kdqn):
    pair.inventories["B"]["VGPU"] = amount(4)
    pair.boot("s", "a")
    assert not planned(kdqn)


def test_a_local_disk_makes_a_move_dearer(pair, kdqn):
    pair.add_flavor("deep", disk=900)
    pair.boot("s", "a", "deep")
    pair.boot("t", "a", "deep")
    pair.inventories["B"]["DISK_GB"] = amount(4000)
    assert not planned(kdqn)
    pair.add_aggregate("ceph", "ab", kdqn__shared_disk="ceph")
    assert len(planned(kdqn)) == 2


def test_capacity_counts_a_shared_disk_once(pair, kdqn):
    pair.add_flavor("deep", disk=300)
    pair.add_aggregate("ceph", "ab", kdqn__shared_disk="ceph")
    (row,) = kdqn("capacity", "--flavor", "deep", "-f", "json")[0]
    assert (row["fits"], row["limited_by"]) == (3, "DISK_GB")


def test_a_drain_and_a_plan_for_room_use_a_sleeping_host(pair, kdqn):
    pair.add_flavor("half", 8, 8)
    pair.add_flavor("whole", 16, 8)
    pair.boot("s", "a", "half")
    pair.boot("t", "b", "half", locked=True)
    pair.add_host("c", cores=8)
    pair.services["c"] |= {"status": "disabled", "state": "down", "disabled_reason": SLEEPING}
    assert kdqn("drain", "a", "--dry-run", "-f", "json")[0][0]["destination"] == "c"
    (move,) = kdqn("rebalance", "plan", "--room-for", 1, "whole", "-f", "json")[0]["moves"]
    assert (move["server"], move["destination"]) == ("s", "c")


@pytest.fixture
def daemon(context):
    with daemon_thread.running() as running:
        context.conf.set_override("socket_path", running.socket_path)
        context.conf.set_override("mode", "move", "rebalancing")
        running.placer.settings.strategy = "energy"
        yield running


def test_a_dead_hosts_servers_count_and_are_not_live_migrated(pair, context, daemon, kdqn):
    for uuid in "stu":
        pair.boot(uuid, "a")
    pair.services["a"]["state"] = "down"
    (row,), said = kdqn("capacity", "--flavor", "small", "-f", "json")
    assert row["fits"] == 4 and "hold 3 servers" in said
    assert not planned(kdqn)
    assert "kdqn failover a" in kdqn("drain", "a", "--dry-run", status=1)[1]

    context.hosts = context.collection.history().hosts
    headroom.measure(context)
    (down,) = [each for each in context.zone_metrics if each.name == "kdqn_down_host_servers"]
    assert [(each.labels["host"], each.value) for each in down.samples] == [("a", 3)]


@pytest.mark.parametrize(
    ("mode", "listed", "spares", "state"),
    [
        ("off", "a", 0, "idle"),
        ("sleep", "b", 0, "idle"),
        ("sleep", "a", 1, "idle"),
        ("sleep", "a", 0, "moving"),
    ],
)
def test_the_daemon_empties_only_a_host_that_can_then_sleep(
    pair, context, daemon, tmp_path, mode, listed, spares, state
):
    pair.boot("s", "a")
    entry = "{address: 127.0.0.1, username: u, password: p}"
    (file := tmp_path / "bmcs.yaml").write_text(f"hosts:\n  {listed}: {entry}\n")
    file.chmod(0o600)
    for option, value in {"mode": mode, "bmc_file": file, "spare_hosts": spares}.items():
        context.conf.set_override(option, value, "power")
    assert rebalancing.Planning(context)().startswith(state)


def test_without_neutron_the_daemon_is_blind_and_a_command_warns(pair, context, daemon, kdqn):
    pair.boot("s", "a")
    pair.broken = {"ports"}
    with pytest.raises(Exception, match="Neutron cannot be read"):
        rebalancing.Planning(context)()
    assert "Neutron cannot be read" in kdqn(*ENERGY)[1]


def test_an_excluded_project_that_cannot_be_found_stops_the_daemons_moves(
    pair, context, daemon, kdqn, tmp_path
):
    """This cloud has no Keystone. tests/live has a name that is found."""
    pair.boot("s", "a")
    context.conf.set_override("excluded_projects", ["bank"], "rebalancing")
    with pytest.raises(Exception, match="excluded_projects has 'bank'"):
        rebalancing.Planning(context)()
    with open(tmp_path / "kdqn.conf", "a") as file:
        print("[rebalancing]\nexcluded_projects = bank", file=file)
    assert "excluded_projects has 'bank'" in kdqn(*ENERGY)[1]


def test_a_note_names_the_flavor_that_it_is_about_once(pair, kdqn):
    pair.add_flavor("odd", specs={"capabilities:cpu_info:arch": "none"})
    pair.boot(refused := "00000000-0000-4000-8000-000000000001", None, "odd", days_ago=1)
    assert "checked" not in kdqn("capacity", "--flavor", "small")[1]
    assert "The flavor odd has capabilities:cpu_info:arch" in kdqn("capacity")[1]
    told = "".join(kdqn("explain", refused, "-f", "value"))
    assert told.count("flavor odd has") == told.count("check") == 1
