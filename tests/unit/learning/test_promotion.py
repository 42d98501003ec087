import itertools

import numpy as np

from kdqn_daemon.learning import promotion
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
        promotion.gate(*pair, case, since, "auto")
        for pair in [(good, poor), (poor, good), (good, good)]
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
            verdicts.append(promotion.gate(*pair, case, since, "auto"))
    lucky = [verdict for verdict in verdicts if verdict.gain > promotion.MARGIN]
    assert sum(verdict.won for verdict in lucky) < len(lucky) / 3
