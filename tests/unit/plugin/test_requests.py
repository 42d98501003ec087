"""Each kind of request and host that Nova has."""

import datetime
import uuid

import pytest
from oslo_utils import timeutils

from kdqn_daemon.fleet.resources import Size
from nova_kdqn import advice, describe, loading
from nova_kdqn.filters import KdqnFilter
from nova_kdqn.weighers import KdqnWeigher
from tests.unit.plugin.cloud import (
    SMALL,
    burst,
    group,
    host,
    names,
    only_filtering_first,
    uneven_hosts,
)
from tools.nova_handlers import CONF, objects, offer, request_spec


def asked(daemon):
    return daemon.call("status")["counters"]["requests"]


def offered(count):
    return offer(uneven_hosts(count), {"VCPU": 2, "MEMORY_MB": 4096})


def ranking(daemon, spec):
    return [each["host"] for each in daemon.call("explain", server=spec.instance_uuid)["ranking"]]


def test_stevedore_finds_the_classes():
    assert loading.load_classes("nova_kdqn.filters") == [KdqnFilter]
    assert loading.load_classes("nova_kdqn.weighers") == [KdqnWeigher]
    with pytest.raises(RuntimeError, match="No entry point"):
        loading.load_classes("nova_kdqn.nothing")


def test_one_round_trip_narrows_the_list_and_sets_its_order(daemon, nova, ranks_first):
    spec = request_spec(SMALL, "energy")
    short_list = nova.get_filtered_hosts(offered(200), spec)
    order = [each.obj for each in nova.get_weighed_hosts(short_list, spec)]
    assert len(short_list) == (6 if ranks_first else 28)
    assert order[: len(short_list)] == short_list
    assert len(set(order)) == len(order) == 200
    assert names(order[:5]) == ranking(daemon, spec)
    assert asked(daemon) == 1


def test_a_filter_that_is_listed_twice_drops_nothing(nova):
    enabled = ["KdqnFilter", "ComputeFilter", "KdqnFilter"]
    CONF.set_override("enabled_filters", enabled, "filter_scheduler")
    assert len(KdqnFilter().filter_all(offered(200), request_spec(SMALL))) == 200


def test_the_weigher_works_without_the_filter(daemon, nova):
    spec = request_spec(SMALL, "energy")
    weighed = nova.get_weighed_hosts(uneven_hosts(200), spec)
    assert [each.obj.host for each in weighed[:5]] == ranking(daemon, spec)


def test_a_batch_keeps_a_host_for_each_member_and_books_each_once(daemon, nova):
    hosts = [host(f"h{n}", 2, 4) for n in range(120)]
    spec, chosen = request_spec(SMALL, "capacity", num_instances=50), set()
    for index in range(50):
        spec.instance_uuid = str(uuid.uuid4())
        hosts = nova.order(hosts, spec, index)
        chosen.add(hosts[0].host)
        hosts[0].consume_from_request(spec)
    alternates = nova.order(hosts, spec, 49)
    assert len(chosen) == 50
    assert chosen.isdisjoint(names(alternates[:2]))
    status = daemon.call("status")
    assert (status["pending"], status["counters"]["decisions"]) == (50, 50)


def test_without_our_weigher_the_filter_drops_nothing(nova):
    CONF.set_override("weight_classes", ["nova.scheduler.weights.all_weighers"], "filter_scheduler")
    assert len(KdqnFilter().filter_all(offered(200), request_spec(SMALL))) == 200


def test_on_a_nova_that_takes_no_hosts_back_the_filter_drops_nothing(nova, monkeypatch):
    handler = type(nova.weight_handler)
    stock = handler.get_weighed_objects
    monkeypatch.setattr(handler, "get_weighed_objects", lambda *a: stock(*a)[: len(a[2])])
    assert len(KdqnFilter().filter_all(offered(200), request_spec(SMALL))) == 200


@pytest.mark.parametrize(
    ("policy", "strategy", "wanted"),
    [("soft-affinity", "load", "h2"), ("soft-anti-affinity", "energy", "h0")],
)
def test_a_soft_group_comes_before_the_strategy(nova, policy, strategy, wanted):
    hosts = [host("h0"), host("h1", used=(8, 16)), host("h2", used=(20, 40))]
    hosts[1].instances, hosts[2].instances = {"a": None}, {"b": None, "c": None}
    spec = request_spec(SMALL, strategy, instance_group=group(policy, "abc"))
    assert nova.order(hosts, spec)[0].host == wanted


def test_a_soft_policy_that_the_operator_turned_off_is_ignored(nova):
    CONF.set_override("soft_affinity_weight_multiplier", 0, "filter_scheduler")
    hosts = [host("a"), host("b")]
    assert len(burst(nova, hosts, 4, "load", instance_group=group("soft-affinity"))) == 2


def test_a_cross_cell_move_keeps_the_home_cell_in_the_short_list(daemon, nova):
    home = objects.CellMapping(uuid=str(uuid.uuid4()))
    destination = objects.Destination(cell=home, allow_cross_cell_move=True)
    hosts = [*uneven_hosts(100), host("home", cell_uuid=home.uuid)]
    spec = request_spec(SMALL, "energy", requested_destination=destination)
    assert nova.order(hosts, spec)[0].host == "home"
    assert daemon.call("explain", server=spec.instance_uuid)["move"]


def test_a_destination_without_a_cell_is_no_move():
    spec = request_spec(SMALL, requested_destination=objects.Destination(aggregates=["a"]))
    assert not describe.request(spec, uneven_hosts(2), 0).move


def test_a_retried_live_migration_is_booked_on_its_new_host_only(daemon, nova):
    hosts = uneven_hosts(3)
    spec = request_spec(SMALL, requested_destination=objects.Destination(cell=None))
    hosts.remove(nova.order(hosts, spec)[0])
    second = nova.order(hosts, spec)[0]
    assert daemon.call("status")["pending"] == 1  # it books after it answers
    assert list(daemon.placer.fleet.bookings.floors) == [second.uuid]


@pytest.mark.parametrize(
    "fields",
    [
        {"scheduler_hints": {"_nova_check_type": ["rebuild"]}},
        {"force_hosts": ["h1"]},
        {"force_nodes": ["h1"]},
    ],
)
def test_rebuilds_and_forced_hosts_are_not_ours(daemon, nova, fields):
    hosts = offered(50)
    assert KdqnFilter().filter_all(hosts, request_spec(SMALL, **fields)) == hosts
    assert asked(daemon) == 0


def test_bare_metal_and_unreported_nodes_are_not_ours(daemon, nova):
    for odd in (host("ironic", 0, 0), host("new", uuid=None, cpu_allocation_ratio=None)):
        hosts = [*uneven_hosts(50), odd]
        offer(hosts, {"VCPU": 2, "MEMORY_MB": 4096})
        assert KdqnFilter().filter_all(hosts, request_spec(SMALL)) == hosts
    assert asked(daemon) == advice.BREAKER.fallbacks == 0


@only_filtering_first  # Nova's own filters need more
def test_a_spec_with_almost_nothing_set_is_still_ranked(daemon, nova):
    spec = objects.RequestSpec(flavor=objects.Flavor(vcpus=1, memory_mb=512), scheduler_hints=None)
    assert len(KdqnFilter().filter_all(uneven_hosts(50), spec)) == 28


def test_a_volume_takes_no_root_disk_but_swap_counts():
    spec = request_spec(Size(2, 4096, 100), is_bfv=True)
    spec.flavor.swap, spec.flavor.ephemeral_gb = 512, 10
    assert describe.request(spec, uneven_hosts(1), 0).resources["DISK_GB"] == 11


def test_the_size_is_what_placement_would_claim():
    claims = {"root": {"PCPU": 6, "MEMORY_MB": 1024}, "shared-storage": {"DISK_GB": 7}}
    candidate = {"allocations": {name: {"resources": r} for name, r in claims.items()}}
    request = describe.request(
        request_spec(SMALL), [host("a", allocation_candidates=[candidate])], 0
    )
    assert request.resources == {"PCPU": 6, "MEMORY_MB": 1024, "DISK_GB": 7}


def test_a_shared_storage_pool_does_not_sway_the_choice(nova):
    hosts = [host(name, total_usable_disk_gb=500_000, free_disk_mb=0) for name in "abc"]
    assert set(burst(nova, hosts, 9, "load", Size(2, 4096, 400)).values()) == {3}


@pytest.mark.parametrize(("age", "lacks_load"), [(30, False), (3600, True)])
def test_novas_cpu_monitor_counts_while_it_is_fresh(daemon, nova, age, lacks_load):
    when = timeutils.utcnow() - datetime.timedelta(seconds=age)
    metric = objects.MonitorMetric(name="cpu.percent", value=40, timestamp=when)
    metrics = objects.MonitorMetricList(objects=[metric])
    nova.order([host("a", used=(8, 8), metrics=metrics)], request_spec(SMALL))
    daemon.call("set_load", busy={})
    assert ("performance" in daemon.call("status")["lacking_inputs"]) == lacks_load
