import concurrent.futures
import dataclasses

import numpy as np
import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.learning import curriculum, dqn, episodes, judge, train, tuning
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import workload
from tests.unit.released.test_release import DATA

QUICK = Settings(effort=0.04, samples=20, updates=6)


@pytest.fixture(scope="module")
def case():
    return workload.generate(1, hosts=12, days=1.5, load=0.8)


def unseen_loss(model):
    episode = episodes.prepare(workload.generate(8, hosts=12, days=1, load=0.8))
    return sum(judge.loss(model, episode, strategy) for strategy in judge.PURPOSES)


def test_training_improves_an_unseen_cloud_and_repeats_by_seed(case):
    start = Model.untrained(0)
    result = train.train(case, start, QUICK)
    assert sum(result.after.values()) < sum(result.before.values())
    assert unseen_loss(result.model) < unseen_loss(start)
    again = train.train(case, start, dataclasses.replace(QUICK, threads=1))
    assert again.model.fingerprint == result.model.fingerprint


def test_tuning_alone_improves_an_unseen_cloud(case):
    start, random = Model.untrained(1), np.random.default_rng(0)
    with concurrent.futures.ThreadPoolExecutor(2) as workers:
        tuned = tuning.tune(start, [episodes.prepare(case)], random, workers, Settings(steps=40))
    assert unseen_loss(tuned) < unseen_loss(start)


def test_a_model_that_validates_worse_is_never_returned(case, monkeypatch):
    monkeypatch.setattr(train, "improve", lambda *_: Model.untrained(0))
    start = Model.load()
    assert train.train(case, start, QUICK).model is start


def test_a_poor_part_for_utilisation_does_not_cost_the_other_gains(case, monkeypatch):
    good, poor = Model.load(), Model.untrained(0)
    start = train.blended(good, poor, OBJECTIVES.index("energy"), 1)
    trained = train.blended(good, poor, OBJECTIVES.index("utilisation"), 1)

    def losses(self, model):
        is_kept = (model.weights["heads"] == good.weights["heads"]).all(axis=(1, 2))
        return dict(zip(OBJECTIVES, ~is_kept * np.array([1, 2, 1, 1, 1]), strict=True))

    monkeypatch.setattr(train, "improve", lambda *_: trained)
    monkeypatch.setattr(train.Validation, "losses", losses)
    assert train.train(case, start, QUICK).model.fingerprint == good.fingerprint


def test_training_from_a_released_model_gives_one_that_sees_the_whole_host(case):
    released = Model.load(DATA / "placement.npz")
    poor = Model(released.weights | {"heads": -released.weights["heads"]})
    assert (poor.version, train.train(case, poor, QUICK).model.version) == (1, 2)


def test_a_random_goal_is_a_share_for_each_objective():
    goals = np.array([dqn.random_goal(np.random.default_rng(seed)) for seed in range(50)])
    assert goals.sum(axis=1) == pytest.approx(1)
    assert (goals.max(axis=0) == 1).all()


def test_training_episodes_know_nothing_of_the_validation_stretch(case):
    def learned_from(trace):
        changed = dataclasses.replace(case, trace=trace)
        first, *_ = curriculum.prepare(changed, np.random.default_rng(0), QUICK)[0]
        return first.start.tolist(), first.end.tolist(), first.vms.tolist()

    trace = case.trace
    split = np.quantile(trace.start, 0.8)
    size = np.where(trace.start[:, None] >= split, 1, trace.size)
    other = dataclasses.replace(trace, size=size, end=np.where(trace.end > split, 9e9, trace.end))
    assert learned_from(other) == learned_from(trace)


@pytest.mark.parametrize(("seconds", "gap"), [(30, 0), (3600, 0), (3600, 60 * 86400)])
def test_a_brief_or_broken_trace_gives_episodes(case, seconds, gap):
    start = np.linspace(0, seconds, 30) + gap * (np.arange(30) // 10)
    trace = dataclasses.replace(case.trace.take(slice(30)), start=start, end=start + 50)
    brief = dataclasses.replace(case, trace=trace)
    training, validation = curriculum.prepare(brief, np.random.default_rng(0), QUICK)
    assert (len(training), len(validation)) == (6, 2)
    assert all(len(episode.start) for episode in training + validation)


def test_too_short_a_trace_is_refused(case):
    short = dataclasses.replace(case, trace=case.trace.take(slice(5)))
    with pytest.raises(KdqnError, match="too short"):
        train.train(short, Model.load(), QUICK)


@pytest.mark.parametrize("best", [0, 1, 2])
def test_each_objective_keeps_the_part_that_validates_best(best):
    def level(value):
        return Model({name: np.full_like(w, value) for name, w in Model.load().weights.items()})

    class Validation(train.Validation):
        def loss(self, model, strategy):
            """Only the energy part matters, and only to auto."""
            energy = model.weights["heads"][OBJECTIVES.index("energy")]
            return float(abs(energy.mean() - best)) * (strategy == "auto")

    kept = Validation(None, None).best_of(level(2), level(0))
    for name in ("heads", "hidden", "hidden_shared"):
        assert kept.weights[name].mean(axis=(1, 2)).tolist() == [0, 0, 0, best, 0]
