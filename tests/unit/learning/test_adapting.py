import concurrent.futures
import dataclasses
import itertools

import numpy as np
import pytest

from kdqn_daemon.learning import adapting, episodes, judge, tuning
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement import feedback
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import AUTO_ONLY, OBJECTIVES, STRATEGY_GOALS, of_strategy
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case, objects


def cloud(load, overcommit=4):
    case = workload.generate(1, hosts=10, days=2, load=load, overcommit=overcommit)
    return episodes.prepare(case)


def with_busy_jobs(seed):
    """The VMs of four hours are one job. Every third job runs flat out, and the others idle."""
    case = workload.generate(seed, hosts=12, days=1, load=0.5, overcommit=4)
    job = (case.trace.start // (4 * 3600)).astype(int)
    trace = dataclasses.replace(
        case.trace, project=objects([f"job {n}" for n in job]), series=(job % 3 == 0) * 1
    )
    return episodes.prepare(Case(case.fleet, trace, np.array([[0.05, 1]], np.float32)))


def tune_auto(model, steps, overcommit=4):
    pool = Pool([cloud(0.4, overcommit), cloud(1, overcommit)])
    settings = Settings(auto_steps=steps, pairs=4, samples=10)
    with concurrent.futures.ThreadPoolExecutor(1) as workers:
        return adapting.tune_auto(model, pool, np.random.default_rng(0), workers, settings)


@pytest.fixture(scope="module")
def tuned():
    return tune_auto(Model.load(), 60)


def test_tuning_auto_changes_no_choice_of_another_strategy_even_as_it_gives_way(tuned):
    shipped, tight = Model.load(), cloud(1.3)
    assert judge.differing(tuned, shipped) == ["auto"]
    for strategy in STRATEGY_GOALS:
        before, after = (kernel.run(tight, each, strategy) for each in (shipped, tuned))
        assert before.lost_pct > 0
        assert after.placed.tolist() == before.placed.tolist()
    before, after = (kernel.run(tight, each, "auto") for each in (shipped, tuned))
    assert after.placed.tolist() != before.placed.tolist()


def test_tuning_auto_saves_energy(tuned):
    roomy = cloud(0.4)
    before, after = (kernel.run(roomy, each, "auto") for each in (Model.load(), tuned))
    assert after.metrics.kwh < before.metrics.kwh


def test_auto_learns_to_spread_the_jobs_that_would_starve_their_hosts():
    def starved(model, episode):
        return kernel.run(episode, model, "auto").metrics.starved_pct

    pool, shipped = Pool([with_busy_jobs(seed) for seed in range(24)]), Model.load()
    with concurrent.futures.ThreadPoolExecutor(1) as workers:
        settings = Settings(auto_steps=0, samples=10)
        model = adapting.tune_auto(shipped, pool, np.random.default_rng(0), workers, settings)
    assert model.weights["auto"][adapting.SHORTFALL] < 0
    unseen = [with_busy_jobs(seed) for seed in range(24, 36)]
    before, after = (sum(starved(each, episode) for episode in unseen) for each in (shipped, model))
    assert after < 0.7 * before


def test_no_saving_is_bought_with_the_weights_that_keep_a_busy_project_apart():
    shipped, pool = Model.load(), Pool([cloud(0.4)])
    settings = Settings(adapting_steps=9, pairs=4, samples=10)
    with concurrent.futures.ThreadPoolExecutor(1) as workers:
        model = adapting.tune(shipped, pool, np.random.default_rng(0), workers, settings)
    for objective in ("energy", "cost"):
        change = (model.weights["heads"] - shipped.weights["heads"])[OBJECTIVES.index(objective)]
        moved = {name for name, by in zip(FEATURES, change[-1], strict=False) if abs(by) > 1e-5}
        assert moved >= {"empty", "staying_share"}
        assert moved.isdisjoint({"load", "peak_load", "own_load", "heat", "shortfall"})


@pytest.mark.parametrize(("overcommit", "kept"), [(1, [1, 1, 1, 1, 1]), (4, [1, 1, 1, 0.5, 0.5])])
def test_with_overcommit_energy_and_cost_keep_half_of_their_change(monkeypatch, overcommit, kept):
    shipped = Model.load()
    moved = Model(shipped.weights | {"heads": shipped.weights["heads"] + 1})
    monkeypatch.setattr(tuning, "tune", lambda *arguments: moved)
    model = adapting.tune(shipped, Pool([cloud(0.4, overcommit)]), None, None, Settings())
    change = model.weights["heads"] - shipped.weights["heads"]
    assert change.mean(axis=(1, 2)) == pytest.approx(kept)


def test_auto_is_not_tuned_for_a_cloud_without_overcommit():
    assert not judge.differing(tune_auto(Model.load(), 5, overcommit=1), Model.load())


def test_no_other_strategy_ever_has_a_goal_that_is_tuned_for_auto():
    conditions = itertools.product(STRATEGY_GOALS, feedback.STATES, feedback.ROOMS, (False, True))
    assert AUTO_ONLY.isdisjoint(of_strategy(*each) for each in conditions)


@pytest.mark.parametrize(("is_overcommitted", "differs"), [(True, True), (False, False)])
def test_scarce_room_is_tuned_only_with_overcommit(tuned, is_overcommitted, differs):
    goal = of_strategy("auto", "filling", "scarce", is_overcommitted)
    assert (tuned.scorer(goal).linear != Model.load().scorer(goal).linear).any() == differs


def test_a_later_training_goes_on_from_what_an_earlier_one_learned(tuned):
    assert tune_auto(tuned, 0).fingerprint == tuned.fingerprint


def test_what_auto_learned_survives_its_file(tuned, tmp_path):
    tuned.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert not judge.differing(loaded, tuned)
    assert loaded.fingerprint == tuned.fingerprint != Model.load().fingerprint
