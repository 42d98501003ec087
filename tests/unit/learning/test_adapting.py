import concurrent.futures

import numpy as np
import pytest

from kdqn_daemon.learning import adapting, episodes, judge
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import SAVING_GOAL, STRATEGY_GOALS
from kdqn_daemon.placement.model import HIDDEN, Model
from kdqn_daemon.simulation import workload


def cloud(load):
    return episodes.prepare(workload.generate(1, hosts=10, days=2, load=load, overcommit=4))


def tune_auto(model, steps):
    settings = Settings(auto_steps=steps, pairs=2, samples=10)
    with concurrent.futures.ThreadPoolExecutor(1) as workers:
        random = np.random.default_rng(0)
        return adapting.tune_auto(model, Pool([cloud(0.4)]), random, workers, settings)


@pytest.fixture(scope="module")
def tuned():
    return tune_auto(Model.load(), 3)[-1]


def test_tuning_auto_changes_no_choice_of_another_strategy_even_as_it_gives_way(tuned):
    shipped, tight, roomy = Model.load(), cloud(1.3), cloud(0.4)
    assert judge.differing(tuned, shipped) == ["auto"]
    for strategy in STRATEGY_GOALS:
        before, after = (kernel.run(tight, each, strategy) for each in (shipped, tuned))
        assert before.lost_pct > 0
        assert after.placed.tolist() == before.placed.tolist()
    before, after = (kernel.run(roomy, each, "auto") for each in (shipped, tuned))
    assert after.metrics.kwh < before.metrics.kwh


def test_a_later_training_sizes_what_an_earlier_one_learned(tuned):
    learned = tuned.scorer(SAVING_GOAL).output
    for size, model in zip(adapting.SIZES, tune_auto(tuned, 0), strict=True):
        output = model.scorer(SAVING_GOAL).output
        assert output[:-HIDDEN].tolist() == learned[:-HIDDEN].tolist()
        assert output[-HIDDEN:] == pytest.approx(size * learned[-HIDDEN:], rel=1e-4)


def test_what_auto_learned_survives_its_file(tuned, tmp_path):
    tuned.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert not judge.differing(loaded, tuned)
    assert loaded.fingerprint == tuned.fingerprint != Model.load().fingerprint
