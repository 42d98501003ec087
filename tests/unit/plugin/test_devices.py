"""The ranking outvotes Nova's PCI weigher, so it must keep devices usable itself."""

import collections
import random

import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Size
from nova_kdqn import names
from tests.unit.plugin.cloud import burst, enable, host, wanting_devices, with_devices
from tools.nova_handlers import CONF, offer, request_spec

PLAIN, WITH_GPU = Size(4, 16384, 0), Size(8, 32768, 0)


def ten_hosts(seed, **tags):
    hosts = [host(f"h{n}", 64, 256) for n in range(10)]
    for each in hosts[:2]:
        with_devices(each, 4, **tags)
    random.Random(seed).shuffle(hosts)
    return hosts


def boot_one_by_one(daemon, nova, hosts, count, size, strategy, **fields):
    chosen = collections.Counter()
    for _ in range(count):
        spec = request_spec(size, strategy, **fields)
        roomy = [each for each in hosts if each.vcpus_used + size.vcpus <= each.vcpus_total]
        first = nova.order(offer(roomy, resources.plain(*size)), spec)[0]
        first.consume_from_request(spec)
        first.num_io_ops, daemon.now = 0, daemon.now + 600
        chosen[first.host] += 1
    return chosen


@pytest.mark.parametrize("tags", [{}, {"physical_network": "physnet"}], ids=["gpus", "ports"])
@pytest.mark.parametrize(("seed", "strategy"), list(enumerate(names.STRATEGIES)))
def test_plain_servers_leave_room_for_every_device(daemon, nova, seed, strategy, tags):
    nova, hosts = enable("enabled_filters", "PciPassthroughFilter"), ten_hosts(seed, **tags)
    assert not {"h0", "h1"} & set(boot_one_by_one(daemon, nova, hosts, 64, PLAIN, strategy))
    wanted = wanting_devices(1, **tags)
    assert boot_one_by_one(daemon, nova, hosts, 8, WITH_GPU, strategy, **wanted) == {
        "h0": 4,
        "h1": 4,
    }


def test_a_burst_fills_one_hosts_devices_and_no_more_before_the_next(nova):
    nova, hosts = enable("enabled_filters", "PciPassthroughFilter"), ten_hosts(0)
    offer(hosts, resources.plain(*WITH_GPU))
    assert sorted(burst(nova, hosts, 5, "load", **wanting_devices(1)).values()) == [1, 4]


@pytest.mark.parametrize(("tags", "on_plain"), [({}, 15), ({"physical_network": "physnet"}, 10)])
def test_a_burst_would_rather_queue_than_strand_a_gpu_but_not_a_port(nova, tags, on_plain):
    hosts = [with_devices(host("devices"), 4, **tags), host("plain")]
    assert burst(nova, hosts, 15, "energy")["plain"] == on_plain


def test_a_host_whose_devices_are_all_taken_is_a_plain_host_again(nova):
    hosts = [with_devices(host("gpu", used=(16, 32)), 1), host("plain")]
    assert burst(nova, hosts, 1, "energy") == {"plain": 1}
    hosts[0].pci_stats.pools.clear()
    assert burst(nova, hosts, 1, "energy") == {"gpu": 1}


def test_an_operator_who_turned_the_pci_weigher_off_is_obeyed(nova):
    CONF.set_override("pci_weight_multiplier", 0, "filter_scheduler")
    hosts = [with_devices(host("gpu", used=(16, 32)), 1), host("plain")]
    assert burst(nova, hosts, 1, "energy") == {"gpu": 1}


@pytest.mark.parametrize(("taken", "wanted"), [(0, "plain"), (2, "vgpu")])
def test_devices_that_only_placement_knows_are_spared_too(daemon, nova, taken, wanted):
    capacity = resources.plain(32, 65536, 1000)
    facts = [
        Host("vgpu", "vgpu", 32, capacity | {"VGPU": 2}),
        Host("plain", "plain", 32, capacity),
    ]
    daemon.call("set_hosts", hosts=[vars(each) for each in facts])
    daemon.call("set_usage", usage={"vgpu": {"VGPU": taken}})
    assert burst(nova, [host("vgpu", used=(16, 32)), host("plain")], 1, "energy") == {wanted: 1}
