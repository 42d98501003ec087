import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay, rules, varied, workload
from kdqn_daemon.simulation.cases import REJECTED, Case, Trace, objects


def learned(case, strategy):
    return replay.replay(case, replay.Learned(case, Model.load(), strategy))


def test_the_metrics_of_a_worked_case():
    fleet = workload.fleet_of([Host("", "", 4, resources.plain(8, 8192, 0), 100, 300, 6.0)], 2)
    trace = Trace(
        names=np.array(["a", "too big", "b"], dtype=object),
        start=np.array([0.0, 10, 600]),
        end=np.array([600, np.inf, np.inf]),
        size=np.array([[8.0, 4096, 0], [10, 1, 0], [2, 2048, 0]]),
        project=np.array([""] * 3, dtype=object),
        series=np.zeros(3, int),
    )
    case = Case(fleet, trace)
    outcome = replay.replay(case, rules.Fixed(case, "first-fit"))
    assert outcome.placed.tolist() == [0, REJECTED, 0]
    # Two ticks on one host: 8 busy vCPUs on 4 cores at 300 W, then 2 at 200 W.
    assert outcome.metrics == pytest.approx([50, 62.5, 0.5 / 12, 1, (0.375 + 0.125) / 2, 40])


@pytest.mark.parametrize("seed", range(3))
def test_the_generator_is_seeded_and_meets_its_load(seed):
    case, again = (workload.generate(seed, hosts=12, days=1, load=0.8) for _ in range(2))
    assert case.fleet == again.fleet
    assert (case.trace.end == again.trace.end).all()
    assert (np.diff(case.trace.start) >= 0).all()
    assert workload.hosts_needed(case.trace, case.fleet, 0.8) == pytest.approx(12, rel=0.25)


@pytest.mark.parametrize("hosts", [1, 2, 3])
def test_the_generator_makes_tiny_clouds(hosts):
    for seed in range(10):
        case = workload.generate(seed, hosts=hosts, days=0.5, overcommit=2)
        assert len(case.fleet) == hosts and len(case.trace)


def test_a_vm_larger_than_any_host_changes_no_later_choice():
    case = workload.generate(2, hosts=10, days=0.5, load=0.3)
    trace = case.trace.take(slice(400))
    giant = dataclasses.replace(trace.take(slice(1)), size=np.array([[999.0, 1024, 0]]))
    plain, after_giant = (
        learned(Case(case.fleet, each), "auto") for each in (trace, Trace.merged([giant, trace]))
    )
    assert after_giant.placed.tolist() == [REJECTED, *plain.placed]


def test_no_decision_depends_on_the_future():
    case = workload.generate(5, hosts=8, days=1, overcommit=3)
    past = case.trace.take(slice(min(len(case.trace) // 2, 800)))
    now = past.start[-1]
    usage = case.usage.copy()
    usage[int(now // 300) + 1 :] = 1
    blind = dataclasses.replace(past, end=np.where(past.end > now, np.inf, past.end))
    whole = learned(dataclasses.replace(case, trace=case.trace.take(slice(1600))), "auto")
    cut = learned(Case(case.fleet, blind, usage), "auto")
    assert (cut.placed == whole.placed[: len(past)]).all()


def test_the_goal_moves_the_outcome_its_way_with_no_retraining():
    case = workload.generate(1, hosts=20, days=1.5, load=0.7)
    stock = replay.replay(case, rules.Fixed(case, rules.STOCK)).metrics
    energy, cost, load, mixed = (
        learned(case, goal).metrics
        for goal in ("energy", "cost", "load", Goal(balance=0.5, energy=0.5))
    )
    assert energy.kwh < min(stock.kwh, mixed.kwh) and mixed.kwh < load.kwh
    assert cost.cost < min(stock.cost, load.cost)
    assert load.imbalance < min(stock.imbalance, mixed.imbalance)
    assert mixed.imbalance < energy.imbalance


class KeepingAll(replay.Learned):
    def inherited(self, server, row, now, stays):
        super().inherited(server, row, now, True)


@pytest.mark.parametrize("seed", range(3))
def test_servers_that_end_before_the_takeover_need_not_enter_the_fleet(seed):
    case = workload.generate(seed, hosts=10, days=0.6, load=0.8, overcommit=2)
    case = varied.with_numa_nodes(case, 0.8, np.random.default_rng(seed))
    stock = replay.replay(case, rules.Fixed(case, rules.STOCK)).placed
    hosts = objects(["" if row == REJECTED else case.fleet[row].name for row in stock])
    takeover = float(np.median(case.trace.start))
    case = Case(case.fleet, dataclasses.replace(case.trace, host=hosts), case.usage, takeover)
    assert (case.trace.end < takeover).sum() > 20

    quick, whole = (
        replay.replay(case, each(case, Model.load(), "auto"))
        for each in (replay.Learned, KeepingAll)
    )
    assert quick.actions == whole.actions
    assert quick.fleet.servers == whole.fleet.servers
    assert quick.fleet.load.table == pytest.approx(whole.fleet.load.table)
