import concurrent.futures

import numpy as np
import pytest

from kdqn_daemon.learning import episodes, judge
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.validation import Validation, blended
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import workload
from tests.unit.learning.test_promotion import starving

COST = OBJECTIVES.index("cost")


@pytest.fixture
def workers():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture(scope="module")
def episode():
    return episodes.prepare(workload.generate(1, hosts=6, days=0.2))


def level(value):
    return Model({name: np.full_like(w, value) for name, w in Model.load().weights.items()})


def changed(new, old):
    return np.flatnonzero((new.weights["heads"] != old.weights["heads"]).any(axis=(1, 2))).tolist()


def test_training_gives_back_only_the_part_that_does_harm(workers):
    cases = [workload.generate(seed, hosts=10, days=1, overcommit=4) for seed in range(4)]
    old = Model.load()
    heads = starving(old).weights["heads"]
    heads[COST] *= 2  # which changes no order
    validation = Validation(Pool(list(map(episodes.prepare, cases))), workers)
    assert changed(validation.harmless(Model(old.weights | {"heads": heads}), old), old) == [COST]


@pytest.mark.parametrize(
    ("roomy", "tight", "kept"),
    [
        ([-0.3, -0.2, -0.4], [-0.1, 0, 0.1], [COST]),
        ([-0.6, 0.1, -0.4], [-0.1, 0, 0.1], []),  # the gain is luck
        ([-0.3, -0.2, -0.4], [0.15, 0.1, 0.2], []),  # it is paid for on tight clouds
    ],
)
def test_a_part_must_clearly_gain_and_lose_on_no_kind_of_cloud(
    episode, workers, monkeypatch, roomy, tight, kept
):
    members = [
        episode._replace(peak_load=load, takeover=change)
        for load, changes in ((0.5, roomy), (1, tight))
        for change in changes
    ]

    def loss(model, episode, aim):
        return episode.takeover * float(model.weights["heads"][COST].mean()) * (aim == "cost")

    monkeypatch.setattr(judge, "loss", loss)
    validation, old = Validation(Pool(members), workers), level(0)
    assert changed(validation.harmless(validation.proven(level(1), old), old), old) == kept


def test_a_strategy_is_replayed_only_when_its_own_parts_change(episode, workers, monkeypatch):
    replayed = []
    monkeypatch.setattr(judge, "loss", lambda model, episode, aim: replayed.append(aim) or 1)
    validation = Validation(Pool([episode]), workers)
    for model in (level(0), level(0), level(1), blended(level(0), level(2), COST, 1)):
        validation.losses(model)
    assert replayed == [*judge.PURPOSES] * 2 + ["cost"]


def test_what_auto_gains_proves_only_its_own_part(episode, workers, monkeypatch):
    def loss(model, episode, aim):
        return -float(model.weights["auto"].mean() + model.weights["heads"].mean()) * (
            aim == "auto"
        )

    monkeypatch.setattr(judge, "loss", loss)
    kept = Validation(Pool([episode]), workers).proven(level(1), level(0))
    assert changed(kept, level(0)) == []
    assert kept.weights["auto"].all()


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ([-0.3, -0.2, -0.4], None, [COST]),
        ([0.1, 0.2, 0.3], None, []),
        ([0, 0, 0], None, []),
        ([-0.1, 0.2, -0.1], [-0.3, -0.4, -0.2] * 2, [COST]),  # the first three were unlucky
        ([-0.6, 0.1, -0.4], [-0.3, -0.4, -0.2], [COST]),
        ([-0.6, 0.1, -0.4], [0.2, -0.1, 0], []),
        # These means are beyond luck. The first gain is small beside its ups and downs.
        ([-0.5, 0.25] * 25, [-0.5, 0.25] * 50, []),
        ([-0.5, 0.12] * 25, [-0.5, 0.12] * 50, [COST]),
    ],
)
def test_only_a_gain_in_doubt_is_tried_on_more_episodes(
    episode, workers, monkeypatch, first, second, kept
):
    def members(changes):
        assert changes, "no more episodes were needed"
        return [episode._replace(takeover=change) for change in changes]

    def loss(model, episode, aim):
        return episode.takeover * float(model.weights["heads"][COST].mean()) * (aim == "cost")

    monkeypatch.setattr(judge, "loss", loss)
    validation = Validation(Pool(members(first)), workers, lambda: members(second))
    assert changed(validation.proven(level(1), level(0)), level(0)) == kept


@pytest.mark.parametrize("best", [0, 1, 2])
def test_each_objective_keeps_the_part_that_validates_best(best):
    class Known(Validation):
        def loss(self, model, strategy):
            """Only the energy part matters, and only to auto."""
            energy = model.weights["heads"][OBJECTIVES.index("energy")]
            return float(abs(energy.mean() - best)) * (strategy == "auto")

    kept = Known(None, None).best_of(level(2), level(0))
    for name in ("heads", "hidden", "hidden_shared"):
        assert kept.weights[name].mean(axis=(1, 2)).tolist() == [0, 0, 0, best, 0]
