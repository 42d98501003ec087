import itertools

import numpy as np

from kdqn_daemon.learning import judge, promotion
from kdqn_daemon.learning.validation import blended
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import workload


def test_training_is_shown_nothing_of_the_held_back_stretch():
    case = workload.generate(1, hosts=6, days=1, overcommit=4)
    known, moment = promotion.split(case)
    assert 0.6 < len(known.trace) / len(case.trace) < 0.8
    assert known.trace.start.max() < moment
    assert known.trace.end[np.isfinite(known.trace.end)].max() < moment
    assert len(known.usage) * 300 <= moment


def test_the_gate_passes_only_a_better_model():
    case = workload.generate(4, hosts=10, days=2)
    good, poor, since = Model.load(), Model.untrained(0), promotion.split(case)[1]
    verdicts = [
        promotion.gate(*pair, case, since) for pair in [(good, poor), (poor, good), (good, good)]
    ]
    assert [verdict.won for verdict in verdicts] == [True, False, False]


def test_luck_seldom_passes_the_gate():
    def twin(random):
        weights = Model.untrained(0).weights.items()
        return Model({k: w * random.normal(1, 0.02, w.shape).astype(w.dtype) for k, w in weights})

    verdicts = []
    for seed in range(12):
        case, random = workload.generate(seed, hosts=8, days=1), np.random.default_rng(seed)
        since = promotion.split(case)[1]
        for pair in itertools.permutations([twin(random), twin(random)]):
            verdicts.append(promotion.gate(*pair, case, since))
    lucky = [verdict for verdict in verdicts if verdict.gain > promotion.MARGIN]
    assert sum(verdict.won for verdict in lucky) < len(lucky) / 3


def starving(model):
    """It prefers the hosts that the given model expects to starve."""
    heads = model.weights["heads"].copy()
    heads[OBJECTIVES.index("performance")] *= -1
    return Model(model.weights | {"heads": heads})


def test_a_model_that_is_better_on_the_whole_but_worse_under_one_strategy_loses():
    case = workload.generate(4, hosts=10, days=2, overcommit=4)
    since, shipped, performance = (
        promotion.split(case)[1],
        Model.load(),
        OBJECTIVES.index("performance"),
    )
    rival = Model(shipped.weights | {"heads": -shipped.weights["heads"]})
    rival = blended(rival, shipped, performance, 1)
    verdict = promotion.gate(starving(shipped), rival, case, since)
    assert verdict.gain > 0.1 and not verdict.won


def test_the_real_replay_has_the_last_word(monkeypatch):
    case = workload.generate(4, hosts=10, days=2)
    good, poor, since = Model.load(), Model.untrained(0), promotion.split(case)[1]
    monkeypatch.setattr(judge, "loss", lambda model, *_: float(model is good))
    verdict = promotion.gate(poor, good, case, since)
    assert verdict.gain == 1 and not verdict.won
