import pytest

from kdqn_daemon.cloud import placement
from kdqn_daemon.collector import hosts
from tests.unit.collector.fake_cloud import amount
from tests.unit.worker_fixtures import make_context


@pytest.fixture
def read(cloud, context):
    for name in "abcd":
        cloud.add_host(name)
    providers = placement.Providers(context.cloud)
    return lambda costs=(), **more: hosts.read(context.cloud, providers, dict(costs), **more)


def test_an_unmapped_node_does_not_end_the_paging(cloud, read):
    cloud.unmapped = {"B"}
    assert [host.name for host in read(page=2).hosts] == list("acd")


def test_only_changed_providers_are_read_again(cloud, read):
    read()
    cloud.inventories["B"]["VCPU"] = amount(16, ratio=2)
    cloud.generations["B"], cloud.calls = 1, []
    assert [host.capacity["VCPU"] for host in read().hosts[:2]] == [16, 32]
    assert sum("inventories" in path for path, _ in cloud.calls) == 1


def test_capacity_is_placements_by_class_and_bare_metal_is_left_out(cloud, read):
    cloud.inventories["A"] = {"CUSTOM_BAREMETAL": amount(1)}
    cloud.inventories["B"] = {"VCPU": amount(10, 2, 4.0), "PCPU": amount(6)}
    cloud.inventories["B"]["MEMORY_MB"] = amount(1001, 100, 1.5)
    host = read().hosts[0]
    assert (host.name, host.cores, host.physical) == ("b", 16, {"MEMORY_MB": 901})
    assert host.capacity == {"VCPU": 32, "PCPU": 6, "MEMORY_MB": 1351}
    assert host.reserved == {"VCPU": 2, "MEMORY_MB": 100}


def test_the_narrowest_aggregate_wins_and_a_bad_value_is_unknown(cloud, read):
    cloud.add_aggregate("gpu", "a", kdqn__idle_watts="400")
    cloud.add_aggregate("all", "ab", kdqn__idle_watts="100")
    cloud.add_aggregate("typo", "b", kdqn__price_per_hour="nan")
    found = read()
    assert [(h.aggregates, h.idle_watts, h.price_per_hour) for h in found.hosts[:2]] == [
        (["all", "gpu"], 400, None),
        (["all", "typo"], 100, None),
    ]
    assert ["typo" in line for line in found.complaints] == [True]


def test_a_bmcs_watts_come_first_and_then_the_first_pattern(read, tmp_path):
    conf = make_context(tmp_path, "[hosts]\nidle_watts = a*:400,*:150\n").conf
    found = read(hosts.patterns(conf), measured=hosts.Measured({"c": 90})).hosts
    assert [host.idle_watts for host in found[:3]] == [400, 150, 90]


@pytest.mark.parametrize(
    ("used", "free", "is_shared"),
    [
        ([100, 300], [880, 680], False),
        ([0, 0], [980, 980], False),
        ([100, 300], [900, 899], True),  # Ceph
        ([100, 100], [300, 300], True),  # NFS
    ],
)
def test_a_shared_disk_shows_in_what_hosts_report(cloud, read, used, free, is_shared):
    for name, *figures in zip("AB", used, free, strict=True):
        reported = zip(("local_gb_used", "disk_available_least"), figures, strict=True)
        cloud.hypervisors[name] |= {"local_gb": 1000, **dict(reported)}
    cloud.add_aggregate("nfs", "cd", kdqn__shared_disk="nfs")
    labels = [host.shared_disk for host in read().hosts]
    assert labels == ["shared-1000" * is_shared] * 2 + ["nfs"] * 2
