import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.resources import GPU, MEMORY_MB, VCPU, Extras
from kdqn_daemon.learning import episodes
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.placement.goals import AUTO_GOALS, STRATEGY_GOALS, Goal
from kdqn_daemon.placement.history import LONG_LIFE_SECONDS
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay, varied, workload
from kdqn_daemon.simulation.cases import REJECTED, Case

CAPACITY, ENERGY = STRATEGY_GOALS["capacity"], STRATEGY_GOALS["energy"]


@pytest.fixture(scope="module")
def case():
    return workload.generate(1, hosts=12, days=0.5, load=0.3)


def unlike(case):
    """No two hosts alike, so that rounding has no ties to break."""

    def grown(host, by):
        larger = {name: host.capacity[name] * (1 + by / 97) for name in (VCPU, MEMORY_MB)}
        return dataclasses.replace(host, capacity={**host.capacity, **larger})

    return dataclasses.replace(case, fleet=[grown(h, n) for n, h in enumerate(case.fleet)])


def both_ways(case, model, goal):
    policy = replay.Learned(case, model, goal or "auto")
    served = replay.replay(case, policy)
    compiled = kernel.run(episodes.prepare(case), model, goal or "auto")
    assert compiled.placed.tolist() == served.placed.tolist()
    return served, compiled, policy


@pytest.mark.parametrize(("seed", "overcommit"), [(0, 1), (3, 4)])
@pytest.mark.parametrize("goal", [ENERGY, AUTO_GOALS["slack"]])
def test_the_compiled_replay_makes_the_daemons_choices(seed, overcommit, goal):
    case = workload.generate(seed, hosts=20, days=0.5, load=0.5, overcommit=overcommit)
    trace = case.trace.take(slice(None, None, len(case.trace) // 600 + 1))
    served, compiled, _ = both_ways(
        unlike(dataclasses.replace(case, trace=trace)), Model.load(), goal
    )
    assert compiled.metrics == pytest.approx(served.metrics, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(
    "names", ["gpus", "numa_nodes", "zones groups", "gpus numa_nodes zones groups"]
)
def test_it_does_so_with_devices_cells_zones_and_groups(names):
    case, random = workload.generate(5, hosts=20, days=0.4, load=0.5), np.random.default_rng(0)
    case = dataclasses.replace(case, trace=case.trace.take(slice(500)))
    for name in names.split():
        case = getattr(varied, f"with_{name}")(case, 0.5, random)
    both_ways(unlike(case), Model.load(), CAPACITY)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("strategy", ["auto", "capacity", "energy", "load"])
def test_it_goes_on_doing_so_after_rejections(strategy, seed):
    case = workload.generate(seed, hosts=8, days=1, load=1.3)
    served, compiled, _ = both_ways(unlike(case), Model.load(), strategy)
    rejections = case.trace.start[served.placed == REJECTED]
    assert len(rejections) > 10 and rejections[0] < case.trace.start[-1] - 2 * LONG_LIFE_SECONDS
    assert compiled.metrics == pytest.approx(served.metrics, rel=1e-4, abs=1e-6)


def test_load_yields_on_a_tight_cloud():
    episode = episodes.prepare(workload.generate(3, hosts=8, days=1, load=1.2))
    strategy, fixed = (
        kernel.run(episode, Model.load(), aim) for aim in ("load", Goal(balance=1.0))
    )
    assert (strategy.placed != fixed.placed).any()


def test_it_moves_the_goal_as_the_daemon_does():
    case = unlike(workload.generate(5, hosts=8, days=1, load=0.9, overcommit=4))
    assert len(set(both_ways(case, Model.load(), None)[2].goals)) >= 2


def test_risk_tells_packing_from_spreading_before_anything_is_rejected(case):
    host, size = case.fleet[0], case.trace.size.copy()
    size[::200] = *host.size[:2], 0
    end = np.where(size[:, 0] == host.size.vcpus, case.trace.start + 1, case.trace.end)
    trace = dataclasses.replace(case.trace, size=size, end=end)
    episode = episodes.prepare(Case(workload.fleet_of([host], 60), trace))
    packed, spread = (kernel.run(episode, Model.load(), g) for g in (ENERGY, Goal(balance=1)))
    assert packed.metrics.rejected_pct == 0
    assert 0 < packed.risk_pct < spread.risk_pct / 2


@pytest.mark.parametrize(("projects", "crowded_pct"), [("aaaa", 50), ("aaab", 25), ("aabb", 0)])
def test_crowding_is_a_projects_vcpus_above_the_cores(case, projects, crowded_pct):
    host = dataclasses.replace(case.fleet[0], cores=8, capacity=resources.plain(32, 65536, 100))
    trace = dataclasses.replace(
        case.trace.take(slice(5)),
        start=np.array([0, 1, 2, 3, 1000.0]),
        end=np.full(5, np.inf),
        size=np.tile([4.0, 1024, 0], (5, 1)),
        project=np.array([*projects, ""], object),
    )
    episode = episodes.prepare(Case([host], trace))
    run = kernel.run(episode, Model.load(), ENERGY)
    assert run.crowded_pct == pytest.approx(crowded_pct)


def test_a_lost_gpu_counts_as_its_share_of_the_cloud(case):
    host = dataclasses.replace(case.fleet[0], capacity=resources.plain(100, 1e6, 0) | {GPU: 1})
    trace = case.trace.take(slice(3))
    trace = dataclasses.replace(trace, end=np.full(3, np.inf), size=np.tile([1.0, 1, 0], (3, 1)))
    trace.needs[:2] = [trace.needs[0]._replace(resources=Extras({GPU: 1}))] * 2
    run = kernel.run(episodes.prepare(Case([host], trace)), Model.load(), CAPACITY)
    assert (run.metrics.rejected_pct, run.lost_pct) == pytest.approx((100 / 3, 100 * 100 / 201))
