import dataclasses

import numpy as np
import pytest

from kdqn_daemon.placement import formulas, inputs, room, table
from kdqn_daemon.placement.expected import Expected
from kdqn_daemon.placement.features import (
    CAPACITY,
    LEAVING,
    ROW,
    USED,
    Hosts,
    RoomTaken,
    Summary,
    Vm,
    nearly,
    weights,
    whole,
)
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay, varied, workload


def busy_cloud(seed, overcommit=1, traits=()):
    """Return the lifecycle of a cloud that has run for a while."""
    case = workload.generate(seed, hosts=10, days=0.3, load=0.6, overcommit=overcommit)
    case = dataclasses.replace(case, trace=case.trace.take(slice(300)))
    for trait in traits:
        case = trait(case, 0.6, np.random.default_rng(seed))
    policy = replay.Learned(case, Model.load(), "energy")
    replay.replay(case, policy)
    return policy.lifecycle


def room_taken(table, vm, pool):
    """RoomTaken, from the whole-array rules that the survey and the rewards use."""
    at, (usual, worth) = pool.sections, pool.usual
    before = room.Free.of(table, at)
    after, leaving = before.less(vm), np.zeros_like(before.amounts)
    leaving[:2] = table[LEAVING]
    old, new = (room.multiples(each.amounts + leaving, usual) for each in (before, after))
    now = room.free_slots(before, usual) - room.free_slots(after, usual)
    later, near = whole(old) - whole(new), nearly(old) - nearly(new)
    by_demand, scarce, last = worth.transpose(0, 2, 1) @ table[at.scopes :]
    weighed = [by_demand * now, *(w * x for w in (scarce, last) for x in (now, later, near))]
    per_device = table[at.per_device : at.numa_nodes]
    return RoomTaken(
        *(each.sum(axis=0) for each in (*weighed, scarce / usual[:, room.CPU, None])),
        *((each.amounts[2:] * per_device).max(axis=0, initial=0) for each in (before, after)),
        after.numa_nodes[:, 0].max(axis=0, initial=0),
    )


@pytest.mark.parametrize("overcommit", [1, 4])
@pytest.mark.parametrize("traits", [(), (varied.with_gpus,), (varied.with_numa_nodes,)])
def test_compiling_changes_no_input(overcommit, traits):
    lifecycle = busy_cloud(0, overcommit, traits)
    fleet, mix = lifecycle.fleet, lifecycle.history.demand.mix
    layout, pool, _ = lifecycle.ranker.survey(fleet, mix)
    hosts = table.filled(table.blank(fleet.hosts), fleet, layout, "")
    for flavor in mix.flavors:
        vm, needs = Vm(flavor.vcpus, flavor.memory_mb, 10, 0.4, 2), layout.needs(flavor)
        host, lost = Hosts(*hosts[: len(ROW)]), room_taken(hosts, needs, pool)
        known = host, vm, pool.summary, lost, formulas.shares(host, vm)
        expected = np.array([row for group in formulas.GROUPS for row in group(*known)])
        assert pool.describe(hosts, vm, needs) == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("traits", [(), (varied.with_gpus,), (varied.with_numa_nodes,)])
def test_the_survey_sums_up_the_pool(traits):
    lifecycle = busy_cloud(1, 1, traits)
    fleet, mix = lifecycle.fleet, lifecycle.history.demand.mix
    layout = lifecycle.ranker.survey(fleet, mix).layout
    hosts, at = table.filled(table.blank(fleet.hosts), fleet, layout, ""), layout.sections
    needs = np.array([layout.needs(flavor) for flavor in mix.flavors])
    needs = needs[~needs[:, room.EXTRAS :].any(axis=1)]  # so that each is worth its vCPUs
    share = np.full(len(needs), 1 / len(needs))
    pool = inputs.survey(hosts, at, 0.3, Expected(needs, share[:, None], 2))
    places, cpus = room.free_slots(room.Free.of(hosts, at), needs).sum(axis=1), hosts[0].sum()
    *expected, risk = weights(share, share, needs[:, room.CPU], places, cpus)
    assert pool.usual.weights[:, 0] == pytest.approx(np.array(expected), rel=1e-3)
    cpu, ram = hosts[USED][:2] / hosts[CAPACITY][:2]
    assert pool.summary[:2] == pytest.approx((cpu.mean(), ram.mean()))
    assert pool.summary.empty_share == (cpu == 0).mean()
    assert (pool.summary.spread, pool.summary.risk) == pytest.approx(
        (cpu.std(), risk[:2].sum()), rel=1e-3
    )


@pytest.mark.parametrize(
    ("own", "excess_load", "lacking"),
    [
        (0, 0, 0),
        (12, 0, 0.25),  # 16 vCPUs of the project, beside a load of 4
        (0, 10, 0.125),  # the neighbours are busy
        (28, 0, 1),
    ],
)
def test_shortfall_is_the_share_of_cores_that_a_busy_project_would_lack(own, excess_load, lacking):
    assert shortfall(64, 28, own, excess_load) == pytest.approx(10 * lacking)


def test_there_is_no_shortfall_while_every_vcpu_has_a_core():
    for used, own, excess_load in np.random.default_rng(0).uniform(0, 12, (50, 3)):
        assert shortfall(16, used, min(own, used), excess_load) == 0


def shortfall(vcpus, used, own, excess_load):
    """For a VM of 4 vCPUs on a host of 16 cores, in a pool that is an eighth busy."""
    host = Hosts._make([0] * len(ROW))._replace(
        cpu_capacity=vcpus, cpu_used=used, cores=16, project_cpu=own, excess_load=excess_load
    )
    pool = Summary._make([0] * len(Summary._fields))._replace(busy=0.125)
    return formulas.rush(host, Vm(4, 1024, 0, 0, 0), pool, None, None)[0]
