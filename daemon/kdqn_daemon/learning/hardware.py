"""Tunes the inputs that count only where a cloud has devices or NUMA nodes.

Few episodes have those, so among all the nudges of tuning.py their effect is lost in the luck of
the others. Here each input is moved alone, and judged on those episodes alone.
"""

import concurrent.futures
import functools
from collections.abc import Callable, Sequence

import numpy as np

from kdqn_daemon.learning import judge
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Floats

HEAD = OBJECTIVES.index("utilisation"), -1
STEP, MOST_STEPS = 0.5, 3  # a step is a share of the head's norm
STANDARD_ERRORS = 1  # a step must gain more
FEWEST_EPISODES = 10
INPUTS: dict[tuple[str, ...], Callable[[Episode], bool]] = {
    ("stranding", "stranded", "free_devices", "devices_taken"): lambda each: each.devices > 0,
    ("roomiest_node",): lambda each: each.sections.scopes > each.sections.numa_nodes,
}


def _moved(model: Model, name: str, step: float) -> Model:
    heads = model.weights["heads"].copy()
    heads[HEAD][FEATURES.index(name)] += step
    return Model(model.weights | {"heads": heads})


def _climbed(model: Model, names: Sequence[str], losses: Callable[[Model], Floats]) -> Model:
    size, now = STEP * float(np.linalg.norm(model.weights["heads"][HEAD])), losses(model)
    for name in names:
        steps = [-size, size]
        for _ in range(MOST_STEPS):
            tried = {step: losses(_moved(model, name, step)) for step in steps}
            step = min(steps, key=lambda each: tried[each].sum())
            gains = now - tried[step]
            if gains.mean() <= STANDARD_ERRORS * gains.std() / len(gains) ** 0.5:
                break
            model, now, steps = _moved(model, name, step), tried[step], [step]
    return model


def tune(model: Model, episodes: Sequence[Episode], workers: concurrent.futures.Executor) -> Model:
    def losses(chosen: list[Episode], tried: Model) -> Floats:
        replay = functools.partial(judge.loss, tried, aim="capacity")
        return np.array(list(workers.map(replay, chosen)))

    for names, has_them in INPUTS.items():
        chosen = [each for each in episodes if each.is_tight and has_them(each)]
        if len(chosen) >= FEWEST_EPISODES:
            model = _climbed(model, names, functools.partial(losses, chosen))
    return model
