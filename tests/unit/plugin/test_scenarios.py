"""Problems that operators have reported, through Nova's own handlers."""

import collections
import contextlib
import dataclasses

import pytest

from benchmarks import agreement
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.simulation import workload
from nova_kdqn import names as shared_names
from tests.unit.plugin.cloud import SMALL, burst, group, host
from tools import daemon_thread
from tools.nova_handlers import CONF, Scheduler, request_spec


@pytest.mark.parametrize("strategy", ["capacity", "auto", "energy", "cost"])
@pytest.mark.parametrize("memory_mb", [512, 8192])
def test_packing_leaves_room_for_a_larger_flavor(nova, strategy, memory_mb):
    def free_after_two(scheduler):
        hosts = [host("a", 8, 16), host("b", 8, 16)]
        for _ in range(2):
            spec = request_spec(Size(4, memory_mb, 0), strategy)
            scheduler.order(hosts, spec)[0].consume_from_request(spec)
        return sorted(8 - each.vcpus_used for each in hosts)

    assert free_after_two(nova) == [0, 8]
    assert free_after_two(Scheduler()) == [4, 4]


def test_our_penalty_for_a_failed_build_ends(daemon, nova):
    CONF.set_override("build_failure_weight_multiplier", 0, "filter_scheduler")
    hosts = [host("a", failed_builds=1), *(host(name, used=(16, 32)) for name in "bcd")]
    assert "a" not in burst(nova, hosts, 3, "load")
    assert daemon.call("status")["penalised_hosts"] == ["a"]
    daemon.now += daemon.placer.settings.failure_penalty_seconds
    assert burst(nova, hosts, 3, "load") == {"a": 3}


def test_a_host_that_nova_buries_stays_buried_and_is_reported(daemon, nova):
    hosts = [host("a", failed_builds=1), host("b", used=(16, 32))]
    for _ in range(2):
        assert burst(nova, hosts, 1, "load") == {"b": 1}
        daemon.now += 86400
    assert daemon.call("status")["buried_hosts"] == ["a"]
    hosts[0].failed_builds = 0
    assert burst(nova, hosts, 1, "load") == {"a": 1}
    assert daemon.call("status")["buried_hosts"] == []


def test_a_broken_host_does_not_attract_every_build(daemon, nova):
    CONF.set_override("build_failure_weight_multiplier", 0, "filter_scheduler")
    hosts = [host("a", 200, 400), *(host(name, 200, 400, used=(120, 240)) for name in "bc")]
    attempts = 0
    for _ in range(30):
        daemon.now += 30
        if burst(nova, hosts, 1, "load")["a"]:
            attempts += 1
            hosts[0].failed_builds += 1
    assert 1 <= attempts <= 3


def test_controllers_with_a_daemon_each_do_not_pile_up():
    hosts, chosen = [host(f"h{n}") for n in range(6)], collections.Counter()
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            daemon = stack.enter_context(daemon_thread.running())
            chosen += burst(Scheduler(daemon.socket_path), hosts, 4, "load")
    assert max(chosen.values()) <= 3


def nine_boots(nova, strategy, **fields):
    hosts = [host("a"), host("b", used=(8, 16)), host("c", used=(8, 16))]
    return burst(nova, hosts, 9, strategy, **fields)


def test_a_heat_batch_does_not_land_on_one_host(nova):
    assert nine_boots(nova, "load")["a"] <= 6
    assert nine_boots(Scheduler(), "load")["a"] == 9


@pytest.mark.parametrize("strategy", shared_names.STRATEGIES)
def test_soft_anti_affinity_counts_pending_members(nova, strategy):
    spread = nine_boots(nova, strategy, instance_group=group("soft-anti-affinity"))
    assert spread == {"a": 3, "b": 3, "c": 3}


@pytest.mark.parametrize("strategy", shared_names.STRATEGIES)
def test_a_burst_never_overfills_a_host(nova, strategy):
    hosts = [host(name, 8, 16) for name in "abcde"]
    assert set(burst(nova, hosts, 20, strategy).values()) == {4}


def test_the_candidate_limit_hides_no_host_from_the_inventory(daemon, nova):
    facts = [
        Host(f"h{n}", f"h{n}", 32, resources.plain(32, 65536 * (1 + 3 * (n > 9)), 1000))
        for n in range(100)
    ]
    daemon.call("set_hosts", hosts=[dataclasses.asdict(each) for each in facts])
    assert len(nova.order([host(f"h{n}") for n in range(10)], request_spec(SMALL))) == 10
    assert daemon.call("status")["hosts"] == 100


def test_recent_decisions_outweigh_old_telemetry_and_then_expire(daemon, nova):
    hosts = [
        host("a", used=(10, 40), ram_allocation_ratio=1.5),
        host("b", used=(8, 32), ram_allocation_ratio=1.5),
    ]
    burst(nova, hosts, 1, "load")
    daemon.now += 600
    daemon.call("set_load", busy={"a": 0.05, "b": 0.25})
    daemon.now += 60
    assert burst(nova, hosts, 3, "load", Size(4, 16384, 0))["a"] <= 1
    assert daemon.call("status")["pending"] == 3
    daemon.now += daemon.placer.settings.pending_seconds
    assert daemon.call("status")["pending"] == 0


def test_nova_and_the_socket_give_the_simulators_choices():
    case = workload.generate(3, hosts=8, days=0.6, load=0.9, overcommit=3)
    case = dataclasses.replace(case, trace=case.trace.take(slice(500)))
    assert agreement.differing_choices(case, "auto") == 0
