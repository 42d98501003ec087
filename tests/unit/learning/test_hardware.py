import concurrent.futures

import numpy as np

from kdqn_daemon.learning import episodes, hardware, judge
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import gpu_clouds, workload

STRANDING = (*hardware.HEAD, FEATURES.index("stranding"))


def tuned(model, cases):
    with concurrent.futures.ThreadPoolExecutor(2) as workers:
        return hardware.tune(model, [episodes.prepare(case) for case in cases], workers)


def fond_of_stranding():
    model = Model.load()
    model.weights["heads"][STRANDING] = 1
    return model


def test_a_model_that_strands_gpus_unlearns_it_and_changes_nothing_else():
    start = fond_of_stranding()
    model = tuned(start, map(gpu_clouds.generate, range(16)))
    assert model.weights["heads"][STRANDING] < 0.5
    unseen = [episodes.prepare(gpu_clouds.generate(seed)) for seed in range(16, 24)]
    before, after = (sum(judge.loss(m, e, "capacity") for e in unseen) for m in (start, model))
    assert after < before
    changed = np.argwhere(model.weights["heads"] != start.weights["heads"])
    assert {FEATURES[place] for place in changed[:, 2]} <= set(next(iter(hardware.INPUTS)))


def test_a_few_clouds_with_devices_are_not_enough():
    start, plain = fond_of_stranding(), workload.generate(1, hosts=8, days=0.3, load=1)
    assert tuned(start, [*map(gpu_clouds.generate, range(3)), *[plain] * 10]) is start
