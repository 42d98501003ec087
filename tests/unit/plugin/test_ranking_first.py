"""With KdqnFilter first, Nova's other filters see only the best hosts."""

import collections
import json
import uuid

import pytest
from nova.scheduler import filters

from kdqn_daemon.placement import clustering, refusals
from nova_kdqn import advice
from tests.unit.plugin import site_filters
from tests.unit.plugin.cloud import SMALL, aggregate, enable, host, names, only_ranking_first
from tools.nova_handlers import CONF, Manager, Scheduler, offer, request_spec

pytestmark = only_ranking_first


@pytest.fixture
def seen(monkeypatch):
    stock = filters.all_filters()
    monkeypatch.setattr(filters, "all_filters", lambda: [*stock, *site_filters.all_filters()])
    monkeypatch.setattr(site_filters.Watching, "seen", [], raising=False)
    return site_filters.Watching.seen


@pytest.fixture
def nova(daemon, seen):
    return Scheduler(daemon.socket_path, ["Watching", "AggregateInstanceExtraSpecsFilter"])


def fleet(**counts):
    """Under energy, the "bad" and "odd" hosts rank first."""
    hosts = [
        host(
            f"{kind}{n}", 64, 256 if kind == "good" else 128, (2, 4) if kind == "good" else (48, 96)
        )
        for kind, count in counts.items()
        for n in range(count)
    ]
    for number, each in enumerate(hosts):
        each.uuid, each.cell_uuid = str(uuid.UUID(int=1 + number)), str(uuid.UUID(int=0))
    return offer(hosts, {"VCPU": 2, "MEMORY_MB": 4096})


def test_the_filters_see_a_few_hosts_of_many(nova, seen):
    (selections,) = Manager(nova).select(fleet(good=200), request_spec(SMALL), lambda _: True)
    assert len(selections) == 3
    assert len(set(seen)) <= 7


@pytest.mark.parametrize("mode", ["active", "shadow"])
def test_one_record_names_only_hosts_that_passed_and_the_winner_is_booked(daemon, nova, mode):
    daemon.placer.settings.mode = mode
    spec = request_spec(SMALL, "energy")
    order = nova.order(fleet(good=50, bad=100), spec)
    (record,) = map(json.loads, daemon.call("records", after=0, limit=9)["records"])
    assert [each["host"][:4] for each in record["ranking"]] == ["good"] * 5
    assert (record["candidates"], daemon.call("status")["counters"]["decisions"]) == (150, 1)
    if mode == "active":
        assert [record["ranking"][0]["uuid"]] == [*daemon.placer.fleet.bookings.floors]
        assert record["ranking"][0]["host"] == order[0].host
    else:
        assert names(order) == names(Scheduler(None, ["Watching"]).order(fleet(good=50), spec))


def test_a_record_that_was_copied_before_its_revision_is_followed_by_another(daemon, nova, seen):
    class Copying(list):
        def append(self, _):
            daemon.call("records", after=0, limit=9)

    site_filters.Watching.seen = Copying()
    nova.order(fleet(good=9, bad=3), request_spec(SMALL, "energy"))
    records = map(json.loads, daemon.call("records", after=0, limit=9)["records"])
    assert [each["ranking"][0]["host"][:3] for each in records] == ["bad", "goo"]


def test_with_no_host_that_passes_each_is_filtered_once_and_none_is_ranked(daemon, nova, seen):
    assert nova.order(fleet(bad=100), request_spec(SMALL)) == []
    assert len(seen) == len(set(seen)) == 100
    assert daemon.call("status")["counters"]["requests"] == 0


def test_a_cluster_that_keeps_failing_is_tried_last_for_that_kind_of_request(daemon, nova, seen):
    def refused(**fields):
        seen.clear()
        nova.one_pass(fleet(good=20, bad=150), request_spec(SMALL, "energy", **fields))
        return sum(name.startswith("bad") for name in seen)

    assert refused() == 150
    daemon.placer.lifecycle.use_clusters(clustering.fit(daemon.placer.fleet.hosts))
    first = refused()
    assert refusals.STREAK <= first < 60
    assert [refused(), refused(project_id="other")] == [0, first]
    daemon.now += refusals.REMEMBERED_SECONDS
    assert refused() == first


@pytest.mark.parametrize(("is_bound", "wanted"), [(True, "sla"), (False, "auto")])
def test_an_aggregates_strategy_counts_if_it_has_all_that_pass(daemon, nova, is_bound, wanted):
    hosts, spec = fleet(good=100), request_spec(SMALL)
    aggregate("fast", hosts[:99], disks="ssd", kdqn__strategy="sla")
    if is_bound:
        spec.flavor.extra_specs["aggregate_instance_extra_specs:disks"] = "ssd"
    nova.order(hosts, spec)
    assert daemon.call("explain", server=spec.instance_uuid)["strategy"] == wanted


def test_a_batch_that_loses_the_daemon_still_filters_every_host(daemon, seen):
    nova = Scheduler(daemon.socket_path, ["Licensed", "NumInstancesFilter"])
    CONF.set_override("max_instances_per_host", 2, "filter_scheduler")
    hosts, spec = fleet(good=60), request_spec(SMALL)
    spec.flavor.extra_specs["site:refused"] = "50"
    licensed = [each.host for each in hosts if site_filters.draw(each, "licence") >= 50]
    spec.num_instances = len(licensed)

    def claim(_):
        CONF.set_override("socket_path", daemon.socket_path + ".gone", "kdqn")
        return True

    selections = Manager(nova).select(hosts, spec, claim)
    chosen = collections.Counter(winner.service_host for winner, *_ in selections)
    assert chosen == dict.fromkeys(licensed, 1)
    assert advice.BREAKER.fallbacks == len(licensed) - 1  # the last pass has no host left


def test_a_filter_that_raises_does_so_before_any_claim_or_not_at_all(nova):
    with pytest.raises(RuntimeError, match="no such rack"):
        nova.order(fleet(good=9, odd=1), request_spec(SMALL, "energy"))
    assert len(nova.order(fleet(good=9, odd=1), request_spec(SMALL, "load"))) == 9


def test_a_weigher_after_ours_sees_only_hosts_that_passed(nova):
    listed = CONF.filter_scheduler.weight_classes[::-1]
    CONF.set_override("weight_classes", listed, "filter_scheduler")
    order = enable("weight_classes").one_pass(fleet(good=20, bad=20), request_spec(SMALL, "load"))
    assert sorted(names(order)) == sorted(names(fleet(good=20)))


def test_novas_debug_log_filters_nothing(nova, seen):
    order = nova.one_pass(fleet(good=50), request_spec(SMALL))
    assert "allocation_candidates: 1" in repr(order[-1]) and repr(order)
    assert len(set(seen)) <= 7
