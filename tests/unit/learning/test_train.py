import concurrent.futures
import dataclasses

import numpy as np
import pytest
import torch

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.learning import (
    adapting,
    curriculum,
    dqn,
    episodes,
    evolution,
    kernel,
    kernel_scoring,
    recipes,
    train,
    validation,
)
from kdqn_daemon.placement.features import CONTEXT, FEATURES
from kdqn_daemon.placement.goals import AUTO_GOALS, STRATEGY_GOALS, Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay, workload
from kdqn_daemon.simulation.cases import Case

ENERGY = STRATEGY_GOALS["energy"]
QUICK = train.Settings(effort=0.04, dqn_settings=dqn.Settings(samples=20, updates=3))


@pytest.fixture(scope="module")
def case():
    return workload.generate(1, hosts=12, days=1.5, load=0.8)


@pytest.mark.parametrize(("seed", "overcommit"), [(0, 1), (3, 4)])
@pytest.mark.parametrize(
    ("goal", "places"),
    [
        (ENERGY, None),
        (AUTO_GOALS["slack"], None),
        (ENERGY, kernel_scoring.PLAIN),  # the quick way
        (ENERGY, range(len(FEATURES))),  # no hidden unit either, yet not plain
    ],
)
def test_the_compiled_simulator_makes_the_daemons_choices(seed, overcommit, goal, places):
    case = workload.generate(seed, hosts=20, days=0.5, load=0.5, overcommit=overcommit)
    # No two hosts alike, so that rounding has no ties to break.
    fleet = [
        dataclasses.replace(h, capacity={**h.capacity, "VCPU": h.size.vcpus + n})
        for n, h in enumerate(case.fleet)
    ]
    trace = case.trace.take(slice(None, None, len(case.trace) // 600 + 1))
    case, model = dataclasses.replace(case, fleet=fleet, trace=trace), Model.load()
    if places:
        head = model.weights["heads"][adapting.ENERGY, -1]
        head[np.delete(np.arange(len(head)), places)] = 0
    served = replay.replay(case, replay.Learned(case, model, goal))
    compiled = kernel.run(episodes.prepare(case), model.scorer(goal))
    assert (compiled.placed == served.placed).all()
    assert compiled.metrics == pytest.approx(served.metrics, rel=1e-4, abs=1e-6)


def test_the_compiled_simulator_moves_the_goal_as_the_daemon_does():
    case = workload.generate(3, hosts=8, days=1, load=0.9, overcommit=4)
    fleet = [
        dataclasses.replace(h, capacity={**h.capacity, "VCPU": h.size.vcpus + n})
        for n, h in enumerate(case.fleet)
    ]
    case, model = dataclasses.replace(case, fleet=fleet), Model.load()
    policy = replay.Learned(case, model, "auto")
    served = replay.replay(case, policy)
    assert len(set(policy.goals)) >= 3
    scorers = [model.scorer(goal) for goal in AUTO_GOALS.values()]
    assert (kernel.run(episodes.prepare(case), scorers).placed == served.placed).all()


def test_risk_tells_packing_from_spreading_before_anything_is_rejected():
    case = workload.generate(1, hosts=12, days=0.5, load=0.3)
    host, size = case.fleet[0], case.trace.size.copy()
    size[0] = *host.size[:2], 0
    trace = dataclasses.replace(case.trace, size=size)
    plain = episodes.prepare(Case(workload.fleet_of([host], 20), trace, None))
    model, episode = Model.load(), episodes.with_risk(plain)
    packed, spread = (kernel.run(episode, model.scorer(g)) for g in (ENERGY, Goal(balance=1)))
    assert packed.metrics.rejected_pct == spread.metrics.rejected_pct == 0
    assert 0 < packed.risk_pct < spread.risk_pct / 2
    assert kernel.run(plain, model.scorer(ENERGY)).risk_pct == 0


@pytest.mark.parametrize(("projects", "crowded_pct"), [("aaaa", 50), ("aaab", 25), ("aabb", 0)])
def test_crowding_is_a_projects_vcpus_above_the_cores(case, projects, crowded_pct):
    host = dataclasses.replace(case.fleet[0], cores=8, vcpus=32)
    trace = dataclasses.replace(
        case.trace.take(slice(5)),
        start=np.array([0, 1, 2, 3, 1000.0]),
        end=np.full(5, np.inf),
        size=np.tile([4.0, 1024, 0], (5, 1)),
        project=np.array([*projects, ""], object),
    )
    run = kernel.run(episodes.prepare(Case([host], trace, None)), Model.load().scorer(ENERGY))
    assert run.crowded_pct == pytest.approx(crowded_pct)


@pytest.mark.parametrize("last_arrival", [0, 3000, 3001])
def test_every_snapshot_is_taken(case, last_arrival):
    trace = case.trace.take(slice(50))
    start = np.linspace(0, last_arrival, 50)
    short = dataclasses.replace(case, trace=dataclasses.replace(trace, start=start, end=start + 99))
    run = kernel.run(episodes.prepare(short), Model.load().scorer(ENERGY), np.zeros(0))
    assert len(run.snapshots) == {0: 0, 3000: 9, 3001: 10}[last_arrival]
    assert (run.snapshots[:, 0] > 0).all()


def test_torch_and_numpy_predict_the_same():
    random, model, goal = np.random.default_rng(0), Model.load(), AUTO_GOALS["starved"]
    inputs = random.normal(size=(len(FEATURES), 6)).astype(np.float32)
    context = random.normal(size=len(CONTEXT)).astype(np.float32)
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    shared = torch.tensor([[*context.tolist(), *goal, 1.0]])
    trained = dqn.predict(weights, torch.tensor(inputs.T)[None], shared)[0].numpy()
    assert trained == pytest.approx(model.predict(inputs, context, goal, np.arange(6)), abs=1e-3)


def test_the_dqn_alone_learns_to_save_energy(case):
    episode, start = episodes.prepare(case), Model.untrained(0)
    model = dqn.fit(start, [episode], range(4), np.random.default_rng(0), dqn.Settings())
    kwh = {
        name: kernel.run(episode, model.scorer(STRATEGY_GOALS[name])).metrics.kwh
        for name in ("energy", "load")
    }
    assert kwh["energy"] < 0.95 * kwh["load"]


def test_fitting_the_forecasts_leaves_the_ranking_alone(case):
    start, settings = Model.load(), dqn.Settings(forecasts_only=True, updates=3)
    model = dqn.fit(start, [episodes.prepare(case)], range(1), np.random.default_rng(0), settings)
    assert model.fingerprint != start.fingerprint
    for ours, theirs in zip(*(m.scorer(AUTO_GOALS["slack"]) for m in (model, start)), strict=True):
        assert (ours == theirs).all()


def test_training_improves_an_unseen_cloud_and_repeats_by_seed(case):
    start = Model.untrained(0)
    result = train.train(case, start, QUICK)
    assert sum(result.after.values()) < sum(result.before.values())
    unseen = workload.generate(8, hosts=12, days=1, load=0.8)
    assert validation.judge(result.model, unseen, 0) < validation.judge(start, unseen, 0)
    again = train.train(case, start, dataclasses.replace(QUICK, threads=1))
    assert again.model.fingerprint == result.model.fingerprint


def test_a_search_from_zero_finds_a_plain_head_that_saves_energy(case):
    start, trial = Model.untrained(1), (episodes.prepare(case), ENERGY)
    blank = adapting.with_blank_head(start, adapting.ENERGY)
    noise = evolution.head_noise(adapting.ENERGY, kernel_scoring.PLAIN, 0.12)
    random, settings = np.random.default_rng(0), evolution.Settings(rate=1)
    with concurrent.futures.ThreadPoolExecutor(2) as workers:
        *_, found = evolution.tune(
            blank, noise, lambda count: [trial] * count, 20, iter, random, workers, settings
        )
    unseen = episodes.prepare(workload.generate(1, hosts=16, days=1, load=0.6))
    models = start, blank, found
    *before, after = (kernel.run(unseen, m.scorer(ENERGY)).metrics.kwh for m in models)
    assert after < 0.97 * min(before)
    changed = np.argwhere(found.weights["heads"] != start.weights["heads"])
    assert {(objective, horizon) for objective, horizon, _ in changed} == {(3, 2)}
    assert kernel_scoring.is_plain(found.scorer(ENERGY))


def test_a_compromise_changes_only_goals_that_mix_energy_with_utilisation():
    model = Model.load()
    other = adapting.with_compromise(model, Model.untrained(0))
    changed = {
        name
        for name, goal in (STRATEGY_GOALS | AUTO_GOALS | {"own": Goal(0.5, energy=0.5)}).items()
        if (other.scorer(goal).linear != model.scorer(goal).linear).any()
    }
    assert changed == {"slack", "filling", "starved"}


def test_an_unblended_model_adds_up_the_pure_scores_and_a_copy_keeps_them():
    random, model = np.random.default_rng(0), Model.load()
    seen = [random.normal(size=size).astype(np.float32) for size in ((40, 6), len(CONTEXT))]
    pure = np.array([model.scorer(Goal(*row)).score(*seen) for row in np.eye(5).tolist()])
    goal = AUTO_GOALS["slack"]
    mixed = adapting.unblended(model).scorer(goal).score(*seen)
    assert mixed == pytest.approx(goal @ pure, abs=1e-3)
    copied = adapting.with_copy(model, 1, 0).scorer(STRATEGY_GOALS["sla"]).score(*seen)
    assert copied == pytest.approx(pure[1], abs=1e-3)


@pytest.mark.parametrize("overcommit", [1, 4])
def test_training_goes_on_from_a_trained_model(overcommit):
    case = workload.generate(2, hosts=8, days=1, load=0.7, overcommit=overcommit)
    poor = Model(Model.untrained(0).weights, {"started_from": "nothing"})
    result = train.train(case, poor, QUICK)
    assert sum(result.after.values()) < sum(result.before.values())


def test_made_up_clouds_teach_packing_too(case):
    trainer = recipes.FromTrained(dataclasses.replace(QUICK, generated=2), workers=None)
    trainer.prepare(case)
    is_wide = [
        any(e.start is w.start for w in trainer.training.wide) for e in trainer.training.roomy
    ]
    assert is_wide[:5] == [False, False, False, False, True]


def test_a_model_that_validates_worse_is_never_returned(case, monkeypatch):
    monkeypatch.setattr(recipes.Trainer, "improve", lambda self, start: Model.untrained(0))
    start = Model.load()
    assert train.train(case, start, QUICK).model is start


@pytest.mark.parametrize("add", [curriculum.add_case, curriculum.add_wide])
def test_training_episodes_know_nothing_of_the_validation_stretch(case, add):
    def learned_from(trace):
        learned, held, random = (
            curriculum.EpisodeSet(),
            curriculum.EpisodeSet(),
            np.random.default_rng(0),
        )
        add(learned, held, dataclasses.replace(case, trace=trace), [2, 5], random)
        drawn = learned.all + learned.wide
        assert len(drawn) == (2 if add is curriculum.add_case else 4)
        return [(e.start.tolist(), e.end.tolist(), e.vms.tolist()) for e in drawn]

    trace = case.trace
    split = np.quantile(trace.start, 0.8)
    size = np.where(trace.start[:, None] >= split, 1, trace.size)
    other = dataclasses.replace(trace, size=size, end=np.where(trace.end > split, 9e9, trace.end))
    assert learned_from(other) == learned_from(trace)


def test_too_short_a_trace_is_refused(case):
    short = dataclasses.replace(case, trace=case.trace.take(slice(5)))
    with pytest.raises(KdqnError, match="too short"):
        train.train(short, Model.load(), QUICK)
