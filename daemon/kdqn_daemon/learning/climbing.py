"""Moves one weight alone, for an input on which too few choices turn for tuning.py to notice it."""

import concurrent.futures
import functools
from collections.abc import Sequence

import numpy as np

from kdqn_daemon.learning import judge
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Floats

MOST_STEPS = 3
STANDARD_ERRORS = 1  # a step must gain more


def climb(
    model: Model,
    array: str,
    places: Sequence[tuple[int, ...]],
    stride: float,
    strategy: str,
    episodes: Sequence[Episode],
    workers: concurrent.futures.Executor,
) -> Model:
    """Move each of those places in an array of weights, while that clearly lowers the loss.

    The places are in the row of one objective. A step is stride times the norm of its head.
    """

    def moved(start: Model, place: tuple[int, ...], step: float) -> Model:
        weights = start.weights[array].copy()
        weights[place] += step
        return Model(start.weights | {array: weights})

    def losses(tried: Model) -> Floats:
        replay = functools.partial(judge.loss, tried, aim=strategy)
        return np.array(list(workers.map(replay, episodes)))

    head = model.weights["heads"][places[0][0], -1]
    size, now = stride * float(np.linalg.norm(head)), losses(model)
    for place in places:
        steps = [-size, size]
        for _ in range(MOST_STEPS):
            tried = {step: losses(moved(model, place, step)) for step in steps}
            step = min(steps, key=lambda each: tried[each].sum())
            gains = now - tried[step]
            if gains.mean() <= STANDARD_ERRORS * gains.std() / len(gains) ** 0.5:
                break
            model, now, steps = moved(model, place, step), tried[step], [step]
    return model
