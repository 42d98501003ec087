"""Which hosts sleep and wake."""

import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet.demand import Demand
from kdqn_daemon.power import changes, reserve
from kdqn_daemon.power.changes import Change, PowerState
from kdqn_daemon.power.forecast import Forecast
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.power.planner import Planner
from tests.unit.export_fixtures import DAY, NOW, fleet_of, history, host, server, stay
from tests.unit.rebalancing.clouds import random_cloud

NAMES = "abcdef"
HOSTS = [host(name, idle_watts=100 + 10 * n, peak_watts=300) for n, name in enumerate(NAMES)]
NO_SPARE = Limits(spare_hosts=0)


def bursts(flavor, count, days=7, every=DAY / 4):
    """So many come at once, and stay for an hour."""
    demand = Demand(NOW - days * DAY)
    for when in np.arange(demand.since + 7200, NOW - 3 * 3600, every).tolist():
        for _ in range(count):
            demand.requested(flavor, when)
            demand.deleted(flavor, when + 3600)
    return demand


def asleep(names, state=PowerState.ASLEEP):
    return [Change(NOW - 5 * DAY, name, state) for name in names]


def plan(demand, past=(), limits=NO_SPARE, fleet=None, marked=NAMES):
    found = Planner(demand, limits).plan(fleet or fleet_of(HOSTS), past, set(marked), NOW)
    return "".join(found.wake), "".join(found.sleep)


def test_the_least_efficient_sleep_and_the_most_efficient_wake():
    demand = bursts(server(4, 4), 3)
    assert plan(demand) == ("", "fedc")
    assert plan(demand, asleep("cdef")) == ("", "")
    assert plan(demand, asleep(NAMES)) == ("ab", "")
    assert plan(demand, marked="ac") == ("", "ca")


def test_hosts_of_one_kind_take_turns_to_wake():
    fleet, demand = (
        fleet_of([host(name, idle_watts=100) for name in NAMES]),
        bursts(server(4, 4), 1),
    )
    cycle = [Change(NOW - 7200, "a", PowerState.AWAKE), Change(NOW - 60, "a", PowerState.ASLEEP)]
    assert plan(demand, asleep(NAMES), fleet=fleet)[0] == "a"
    assert plan(demand, asleep(NAMES) + cycle, fleet=fleet)[0] == "b"


def test_the_more_may_be_rejected_the_more_sleep():
    demand = bursts(server(1, 1), 30)
    sleeping = [len(plan(demand, limits=Limits(p, spare_hosts=0))[1]) for p in (0.1, 20, 50)]
    assert sleeping == sorted(sleeping) and sleeping[0] < sleeping[-1]


def test_room_is_kept_in_the_zone_and_on_the_kind_of_host_that_is_asked_for():
    hosts = [dataclasses.replace(each, zone="east") for each in HOSTS[:4]]
    hosts += [host("e", extras={"VGPU": 4}, zone="east", idle_watts=900), host("f", zone="west")]
    assert "e" not in plan(bursts(server(1, 1, extras={"VGPU": 1}), 2), fleet=fleet_of(hosts))[1]
    assert "f" not in plan(bursts(server(1, 1, zone="west"), 2), fleet=fleet_of(hosts))[1]
    quiet = Demand(NOW - 7 * DAY)
    assert set(NAMES) - set(plan(quiet, limits=Limits(), fleet=fleet_of(hosts))[1]) == {"a", "f"}


def test_a_cluster_with_devices_has_its_own_spare_and_the_reserve_says_so():
    """Placement shows no device here, as with plain PCI passthrough."""
    labels = ["balanced", "balanced", "memory-rich", "memory-rich", "pci-balanced", "pci-balanced"]
    fleet, planner = fleet_of(HOSTS, a=server(1, 1)), Planner(Demand(NOW - 7 * DAY), Limits())
    assert list(planner.plan(fleet, [], set(NAMES), NOW).sleep) == list("fedc")
    planner.clusters = dict(zip(NAMES, labels, strict=True))
    woken = planner.plan(fleet, asleep("cdef"), set(NAMES), NOW).wake
    assert woken == {"e": "the cloud needs a spare pci host"}
    found = planner.plan(fleet, past := asleep("cdf"), set(NAMES), NOW)
    assert reserve.by_cluster(fleet, planner.clusters, changes.latest(past), found.kept) == [
        ("", "balanced", 2, 1, 1, 0, "1: the cloud needs a spare host"),
        ("", "memory-rich", 2, 0, 0, 2, ""),
        ("", "pci-balanced", 2, 0, 1, 1, "1: the cloud needs a spare pci host"),
    ]


def test_a_burst_of_memory_heavy_servers_leaves_its_spare_cpus_to_small_ones():
    """Each takes all of a host's memory but 2 GiB, and so 6 of its 8 places for a small one."""
    hosts = [host(name, memory_gb=8) for name in NAMES]
    demand = bursts(server(1, 6), 4)
    demand.requested(server(1, 1), NOW - 60)
    found = Forecast(fleet_of(hosts), demand, [], Limits(rejected_percent=0), NOW)
    large, small = found.reserve
    assert large == pytest.approx(4, rel=0.05) and small == pytest.approx(6 * large)


def test_nothing_sleeps_on_a_short_history():
    assert plan(bursts(server(1, 1), 1, days=0.9)) == ("", "")


def test_room_that_was_just_freed_stays_awake():
    demand = Demand(NOW - 7 * DAY)
    demand.requested(server(8, 8), demand.since)
    for minutes, expected in ((30, 5), (90, 6)):
        demand.left.forget(np.inf)
        demand.deleted(server(8, 8), NOW - 60 * minutes)
        assert len(plan(demand)[1]) == expected


def test_a_rejection_wakes_a_host_that_is_ours_unless_one_is_on_its_way():
    demand, fleet = Demand(NOW - 7 * DAY), fleet_of(HOSTS, a=server(8, 8))
    demand.rejected(server(2, 2), NOW - 5)
    fleet.disabled = {"b"}
    past = asleep("c", PowerState.FAILED) + asleep("d", PowerState.RELEASED) + asleep("bef")
    fleet.disabled |= {"d"}
    assert plan(demand, past, fleet=fleet) == ("e", "")
    assert plan(demand, past + asleep("e", PowerState.STARTING), fleet=fleet) == ("", "")


def test_repeated_misses_widen_the_reserve():
    def sleeping(misses):
        demand, past = bursts(server(1, 1), 20), asleep("f")
        for day in range(misses, 0, -1):
            demand.rejected(server(1, 1), NOW - day * DAY)
        return len(plan(demand, past)[1])

    assert sleeping(0) == sleeping(1) > sleeping(3)


def test_a_host_rests_between_cycles():
    def may_sleep(*hours_ago):
        past = [Change(NOW - 3600 * hours, "f", PowerState.AWAKE) for hours in hours_ago]
        return "f" in plan(Demand(NOW - 7 * DAY), past)[1]

    assert may_sleep(2) and may_sleep(25, 9, 5, 2)
    assert not may_sleep(0.5) and not may_sleep(23, 9, 5, 2)


@pytest.mark.parametrize("seed", range(30))
def test_only_empty_marked_hosts_sleep_and_a_steady_cloud_comes_to_rest(seed):
    (fleet, _), random = random_cloud(seed), np.random.default_rng(seed)
    for row in random.choice(12, 6, replace=False).tolist():
        for resident in fleet.servers_on(row):
            fleet.remove(resident.server.uuid)
    fleet.report(np.array([row]), {"VCPU": np.array([1.0])})  # an allocation of no known server
    marked = {each.uuid for each in fleet.hosts if random.random() < 0.8}
    flavor = server(4, 8, zone=str(random.choice(["", "a"])))
    demand, past = bursts(flavor, int(random.integers(12))), []
    planner = Planner(demand, Limits(spare_hosts=seed % 2))
    first = planner.plan(fleet, past, marked, NOW)
    assert first.sleep.keys() | first.for_sleep.surplus <= marked - fleet.disabled
    assert not fleet.usage.used[:, fleet.rows_of(list(first.sleep))].any()
    past += [Change(NOW, each, PowerState.ASLEEP) for each in first.sleep]
    assert planner.plan(fleet, past, marked, NOW + 60)[:2] == ({}, {})


def test_a_later_read_of_the_cloud_counts_no_request_twice():
    stays = [stay(server(1, 1, "old"), "a", 20), stay(server(1, 1, "gone"), "a", 5, 1)]
    stays += [stay(server(1, 1, "new"), "a", 0.5), stay(server(2, 2, "failed"), "", 0.2)]
    (demand := Demand()).read(history(HOSTS, stays, days=28))
    assert demand.since == NOW - 4 * DAY, "Nova may have archived what was deleted before"
    stays[2] = stay(server(1, 1, "new"), "a", 0.5, 0.4)
    demand.read(history(HOSTS, stays, days=6))
    assert [len(each.since(0)[0]) for each in (demand.came, demand.left)] == [3, 2]
    assert len(demand.refused) == 1


def test_no_room_is_kept_where_every_rejection_is_allowed():
    fleet, demand = fleet_of([host(name) for name in NAMES]), bursts(server(1, 1), 4)
    kept = [Forecast(fleet, demand, [], Limits(rejected_percent=n), NOW) for n in (1, 100)]
    assert kept[0].reserve.sum() > 3 and kept[1].reserve.sum() == 0


def test_placement_is_told_of_the_flavor_whose_reserve_takes_the_most_hosts():
    demand = bursts(large := server(4, 4), 3)
    demand.requested(server(1, 1), NOW - 3 * 3600)
    found = Planner(demand, NO_SPARE).plan(fleet_of(HOSTS), [], set(NAMES), NOW)
    assert [each.resources for each in found.for_sleep.reserved] == [large.resources]


def test_no_host_sleeps_that_anothers_evacuation_needs():
    hosts = [host("large", 64, 256), host("spare", 64, 256), host("small", idle_watts=1)]
    hosts[1] = dataclasses.replace(hosts[1], idle_watts=999)
    fleet = fleet_of(hosts, large=server(32, 32))
    found = Planner(Demand(NOW - 7 * DAY), Limits()).plan(fleet, [], {"spare", "small"}, NOW)
    assert list(found.sleep) == ["small"] and "evacuated" in found.kept["spare"]
    found = Planner(Demand(NOW - 7 * DAY), Limits()).plan(fleet, asleep(["spare"]), set(), NOW)
    assert list(found.wake) == ["spare"] and "evacuated" in found.wake["spare"]
