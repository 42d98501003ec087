"""Hosts are read as they really are, through Nova's own handlers."""

import dataclasses

import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Size
from nova_kdqn import names
from tests.unit.plugin.cloud import SMALL, aggregate, burst, host
from tools.nova_handlers import kvm_topology, objects, offer, request_spec


def seen(daemon, name, figure):
    return daemon.call("hosts")[name][figure]


def look_at(daemon, nova, hosts, spec=None):
    daemon.placer.settings.mode = "shadow"  # so that nothing is booked
    nova.order(hosts, spec or request_spec(SMALL))


def list_hosts(daemon, *facts):
    daemon.call("set_hosts", hosts=[dataclasses.asdict(each) for each in facts])


def test_a_default_kvm_host_has_no_dedicated_cpus(daemon, nova):
    hosts = [host(f"h{n}", 64, 256, used=(8 if n else 56, 16)) for n in range(10)]
    assert burst(nova, hosts, 12, "energy", Size(8, 16384, 0))["h0"] <= 1
    assert seen(daemon, "h0", "capacity") == resources.plain(64, 262144, 1000)


def test_with_a_cloud_its_usage_is_novas_less_what_it_reserves(daemon, nova):
    capacity, reserved = resources.plain(62 * 4, 262144 - 512, 1000), resources.plain(2, 512, 0)
    list_hosts(daemon, Host("a", "a", 64, capacity, reserved=reserved))
    look_at(daemon, nova, [host("a", 64, 256, used=(62, 8.5), cpu_allocation_ratio=4)])
    assert seen(daemon, "a", "used") == resources.plain(60, 8192, 0)
    assert seen(daemon, "a", "capacity") == capacity


def test_a_ratio_set_in_placement_changes_the_capacity_and_not_the_usage(daemon, nova):
    list_hosts(daemon, Host("a", "a", 64, resources.plain(64, 524288, 1000)))
    look_at(daemon, nova, [host("a", 64, 512, used=(8, 200000 / 1024), ram_allocation_ratio=1.5)])
    assert [seen(daemon, "a", each)["MEMORY_MB"] for each in ("used", "capacity")] == [
        200000,
        524288,
    ]


def partitioned(name, dedicated, pinned, shared_used):
    topology = kvm_topology(32, 65536, dedicated)
    topology.cells[0].pinned_cpus = set(range(pinned))
    fields = {"numa_topology": topology, "vcpus_total": 32 - dedicated, "cpu_allocation_ratio": 4}
    return host(name, used=(pinned + shared_used, 8), **fields)


@pytest.mark.parametrize(
    ("dedicated", "shared_used", "cpus"),
    [(24, 5, {"VCPU": (32, 5), "PCPU": (24, 4)}), (32, 0, {"PCPU": (32, 4)})],
)
def test_shared_and_dedicated_cpus_are_counted_apart(daemon, nova, dedicated, shared_used, cpus):
    look_at(daemon, nova, [partitioned("a", dedicated, 4, shared_used)])
    capacity, used = seen(daemon, "a", "capacity"), seen(daemon, "a", "used")
    assert {name: (capacity[name], used[name]) for name in capacity if "CPU" in name} == cpus


def test_free_shared_cpus_are_no_room_for_a_burst_of_pinned_servers(nova):
    hosts = [partitioned("tight", 16, 8, 0), partitioned("roomy", 28, 0, 0)]
    offer(hosts, {"PCPU": 4, "MEMORY_MB": 1024})
    assert burst(nova, hosts, 9, "energy") == {"tight": 2, "roomy": 7}


def test_a_burst_of_numa_servers_counts_room_by_cell(nova):
    hosts = [host(name, used=(used, 1)) for name, used in {"a": 2, "b": 1}.items()]
    # A host has room for three, but each of its two cells for one.
    cell = objects.InstanceNUMACell(id=0, memory=1024, cpuset=set(range(10)), pcpuset=set())
    one_cell = {"numa_topology": objects.InstanceNUMATopology(cells=[cell])}
    assert burst(nova, hosts, 4, "energy", Size(10, 1024, 0), **one_cell) == {"a": 2, "b": 2}


def test_zones_and_aggregates_are_known_and_followed_without_a_cloud(daemon, nova):
    hosts = [host("a"), host("b")]
    look_at(daemon, nova, hosts)
    aggregate("rack", hosts[:1], availability_zone="north")
    aggregate("ssd", hosts)
    look_at(daemon, nova, hosts)
    places = [(each["zone"], each["aggregates"]) for each in daemon.call("hosts").values()]
    assert places == [("north", ["rack", "ssd"]), ("nova", ["ssd"])]


@pytest.mark.parametrize("strategy", names.STRATEGIES)
def test_no_host_builds_more_than_ten_at_once(nova, strategy):
    hosts = [host(f"h{n}", 64, 256, cpu_allocation_ratio=4) for n in range(10)]
    assert max(burst(nova, hosts, 40, strategy).values()) <= 10


@pytest.mark.parametrize(
    ("limit", "under_way", "counts"),
    [(10, 7, [3, 10]), (0, 7, [13, 0]), (4, 0, [8, 5])],  # past the limit, hosts take turns
)
def test_builds_that_nova_shows_count_toward_the_limit(daemon, nova, limit, under_way, counts):
    daemon.placer.settings.max_concurrent_builds = limit
    hosts = [host("a", 256, 512, used=(40, 80), num_io_ops=under_way), host("b", 256, 512)]
    chosen = burst(nova, hosts, 13, "energy")
    assert [chosen["a"], chosen["b"]] == counts


def with_huge_pages(state, gib, used_gib):
    for cell in state.numa_topology.cells:
        cell.mempages[0].total -= gib // 2 * 2**18
        huge = {"size_kb": 2**20, "total": gib // 2, "used": used_gib // 2, "reserved": 0}
        cell.mempages = [*cell.mempages, objects.NUMAPagesTopology(**huge)]
    return state


@pytest.mark.parametrize("strategy", names.STRATEGIES)
def test_plain_servers_get_only_the_small_pages(nova, strategy):
    huge = with_huge_pages(host("huge", 64, 256, used=(16, 64)), 240, 64)
    hosts = [huge, host("a", 64, 256), host("b", 64, 256)]
    assert burst(nova, hosts, 8, strategy, Size(2, 8192, 0))["huge"] <= 2


def test_servers_in_huge_pages_are_not_kept_off_by_a_lack_of_small_ones(nova):
    hosts = [
        with_huge_pages(host("tight", 64, 256, used=(16, 240)), 240, 224),
        with_huge_pages(host("empty", 64, 256), 240, 0),
    ]
    cell = objects.InstanceNUMACell(id=0, memory=8192, cpuset={0}, pcpuset=set(), pagesize=-2)
    fields = {"numa_topology": objects.InstanceNUMATopology(cells=[cell])}
    assert burst(nova, hosts, 4, "energy", Size(1, 8192, 0), **fields) == {"tight": 2, "empty": 2}


@pytest.mark.parametrize(
    ("ratio", "size"),
    [("ram_allocation_ratio", Size(1, 16384, 1)), ("disk_allocation_ratio", Size(1, 512, 250))],
)
def test_no_host_is_overcommitted_while_another_has_real_room(nova, ratio, size):
    """Each really holds four. Past that they take turns, as with stock Nova."""
    hosts = [host(name, **{ratio: 2.0}) for name in "abc"]
    assert set(burst(nova, hosts, 12, "energy", size).values()) == {4}
    assert set(burst(nova, hosts, 6, "energy", size).values()) == {2}


def test_a_disk_that_other_files_have_filled_is_avoided(daemon, nova):
    hosts = [host("a", used=(16, 32), free_disk_mb=5 * 1024), host("b")]
    assert burst(nova, hosts, 2, "energy", Size(1, 512, 20)) == {"b": 2}
    assert burst(nova, hosts, 1, "energy", Size(1, 512, 0)) == {"a": 1}  # from a volume
