import concurrent.futures
import dataclasses

import numpy as np
import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.learning import adapting, curriculum, dqn, episodes, judge, train, tuning
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.learning.validation import Validation
from kdqn_daemon.placement import formulas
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
    result = train.train(case, None, QUICK)
    assert sum(result.after.values()) < sum(result.before.values())
    assert unseen_loss(result.model) < unseen_loss(Model.untrained(QUICK.seed))
    again = train.train(case, None, dataclasses.replace(QUICK, threads=1))
    assert again.model.fingerprint == result.model.fingerprint


def test_tuning_alone_improves_an_unseen_cloud(case):
    start, random = Model.untrained(1), np.random.default_rng(0)
    with concurrent.futures.ThreadPoolExecutor(2) as workers:
        pool = curriculum.Pool([episodes.prepare(case)])
        tuned = tuning.tune(start, pool, random, workers, Settings(steps=40, samples=10))
    assert unseen_loss(tuned) < unseen_loss(start)


def test_tuning_leaves_alone_the_inputs_that_this_cloud_lacks(case):
    start, pool = Model.load(), curriculum.Pool([episodes.prepare(case)])
    settings = Settings(steps=17, pairs=2, samples=10, size_noise=0)
    with concurrent.futures.ThreadPoolExecutor(2) as workers:
        tuned = tuning.tune(start, pool, np.random.default_rng(0), workers, settings)
    moved = np.abs(tuned.weights["heads"] - start.weights["heads"]).max(axis=(0, 1))
    assert moved[formulas.FEATURES.index("tightness")] > 1e-3
    for name in formulas.GROUPS[formulas.hardware]:
        assert moved[formulas.FEATURES.index(name)] < 1e-5


def test_whitened_noise_moves_scores_alike_in_every_direction():
    mixing = np.random.default_rng(0).normal(size=(4, 4)) * [1, 1, 10, 30]
    covariance = mixing.T @ mixing
    (spread,) = tuning.whitening(covariance[None], damping=1e-12)
    effect = spread.T @ covariance @ spread
    assert effect / effect[0, 0] == pytest.approx(np.eye(4), abs=1e-4)


def test_a_model_that_validates_worse_is_never_returned(case, monkeypatch):
    monkeypatch.setattr(Validation, "best_of", lambda *_: Model.untrained(0))
    monkeypatch.setattr(dqn, "fit", lambda *_: None)
    monkeypatch.setattr(tuning, "tune", lambda *_: Model.untrained(1))
    start = Model.load()
    assert train.train(case, start, QUICK).model is start


@pytest.mark.parametrize(
    ("tuned_losses", "kept"),
    [
        ([2, 2, 2, 2, 2], [2, 2, 2, 2, 2]),  # better than the start, so it is kept whole
        ([9, 9, 9, 9, 0], [1, 1, 1, 1, 0]),  # only its cost is worth keeping
    ],
)
def test_poor_tuning_of_some_objectives_does_not_cost_the_others(
    case, monkeypatch, tuned_losses, kept
):
    def model(losses):
        weights = Model.untrained(0).weights
        weights["heads"][:, 0, 0] = losses
        return Model(weights)

    def loss(model, episode, aim):
        return float(model.weights["heads"][:, 0, 0] @ judge.purpose(aim))

    monkeypatch.setattr(judge, "loss", loss)
    monkeypatch.setattr(judge, "really_loses", lambda *_: False)
    monkeypatch.setattr(dqn, "fit", lambda *_: model(1))
    monkeypatch.setattr(adapting, "tune", lambda *_: model(tuned_losses))
    monkeypatch.setattr(adapting, "tune_auto", lambda tuned, *_: tuned)
    assert train.train(case, model(3), QUICK).model.weights["heads"][:, 0, 0].tolist() == kept


def test_a_change_that_hardly_gains_is_not_written(case, monkeypatch):
    start = Model(Model.load().weights)  # with no word of how it was trained
    trained = Model(start.weights | {"heads": start.weights["heads"] * 2})

    def loss(model, episode, aim):
        """Each strategy gains, but too little."""
        return -0.01 * (model.weights["heads"] != start.weights["heads"]).mean()

    monkeypatch.setattr(judge, "loss", loss)
    monkeypatch.setattr(dqn, "fit", lambda *_: start)
    monkeypatch.setattr(tuning, "tune", lambda *_: trained)
    assert train.train(case, start, QUICK).model is start


def test_tuning_does_not_start_from_a_part_that_won_by_luck(case, monkeypatch):
    start, tuned_from = Model.load(), []
    fitted = Model(start.weights | {"heads": start.weights["heads"] * 2})
    cost = OBJECTIVES.index("cost")

    def loss(model, episode, aim):
        """cost gains much, and the others next to nothing."""
        is_changed = (model.weights["heads"] != start.weights["heads"]).any(axis=(1, 2))
        return -float(is_changed @ judge.purpose(aim)) * (1 if aim == "cost" else 0.01)

    monkeypatch.setattr(judge, "loss", loss)
    monkeypatch.setattr(judge, "really_loses", lambda *_: False)
    monkeypatch.setattr(dqn, "fit", lambda *_: fitted)
    monkeypatch.setattr(tuning, "tune", lambda model, *_: tuned_from.append(model) or model)
    train.train(case, start, QUICK)
    is_changed = (tuned_from[0].weights["heads"] != start.weights["heads"]).any(axis=(1, 2))
    assert np.flatnonzero(is_changed).tolist() == [cost]


def test_a_part_that_loses_in_the_real_replay_is_given_back(case, monkeypatch):
    start, balance = Model.load(), OBJECTIVES.index("balance")
    heads = start.weights["heads"].copy()
    heads[:, 0] *= 2  # a horizon that decides nothing
    heads[balance] *= -1
    trained = Model(start.weights | {"heads": heads})

    def wrong_copy(model, episode, aim):
        return -float((model.weights["heads"] != start.weights["heads"]).any(axis=(1, 2)).sum())

    monkeypatch.setattr(judge, "loss", wrong_copy)
    monkeypatch.setattr(dqn, "fit", lambda *_: start)
    monkeypatch.setattr(Validation, "best_of", lambda _, new, old: new)
    monkeypatch.setattr(tuning, "tune", lambda *_: trained)
    roomy = dataclasses.replace(case, fleet=workload.fleet_of(case.fleet, 36))
    kept = train.train(roomy, start, QUICK).model.weights["heads"]
    is_given_back = (kept == start.weights["heads"]).all(axis=(1, 2))
    assert np.flatnonzero(is_given_back).tolist() == [balance]


def test_training_from_a_released_model_gives_one_that_sees_the_whole_host(case):
    released = Model.load(DATA / "placement.npz")
    poor = Model(released.weights | {"heads": -released.weights["heads"]})
    assert not poor.weights["heads"][..., 40:-8].any()
    assert train.train(case, poor, QUICK).model.weights["heads"][..., 40:-8].any()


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
