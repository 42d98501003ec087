"""Trains a model, and never returns one that validates worse under any strategy."""

import concurrent.futures
import functools
from typing import NamedTuple

import numpy as np

from kdqn_daemon.learning import adapting, curriculum, dqn, hardware, judge, tuning
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.learning.validation import Validation
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Case


class Result(NamedTuple):
    model: Model
    before: dict[str, float]  # validation loss by strategy; lower is better
    after: dict[str, float]


def train(case: Case | None, given: Model | None, settings: Settings) -> Result:
    """Learn from the first four fifths of case, and validate on the rest.

    With no model given, it starts from random weights. The same arguments give the same model.
    Raises KdqnError if the trace is too short.
    """
    start = given or Model.untrained(settings.seed)
    random = np.random.default_rng(settings.seed)
    episodes, held_back = curriculum.prepare(case, random, settings)
    more = None
    if case:
        more = functools.partial(curriculum.held_back, case, 2 * len(held_back), random, settings)
    with concurrent.futures.ThreadPoolExecutor(settings.threads) as workers:
        pool, validation = Pool(episodes), Validation(Pool(held_back), workers, more)
        fitted = validation.best_of(dqn.fit(start, pool, random, settings), start)
        if given:  # a part that won by luck would be a worse place to tune from
            fitted = validation.proven(fitted, start)
        tuned = (adapting if given else tuning).tune(fitted, pool, random, workers, settings)
        tuned = hardware.tune(tuned, episodes, workers)
        # The losses of fitted flatter it, as it was picked by them. So tuned need only beat start.
        if validation.total(tuned) >= validation.total(start):
            tuned = validation.best_of(tuned, fitted)
        if given:  # random weights deserve no benefit of the doubt
            tuned = validation.harmless(validation.proven(tuned, start), start)
            tuned = adapting.tune_auto(tuned, pool, random, workers, settings)
            tuned = validation.proven(tuned, start)
        model = min(start, validation.harmless(tuned, start), key=validation.total)
        if case and model is not start:
            model = validation.confirmed(model, start, case, curriculum.held_back_from(case))
        before, after = validation.losses(start), validation.losses(model)
    if not judge.differing(model, start):
        return Result(start, before, before)
    about = {
        "started_from": start.fingerprint,
        "seed": settings.seed,
        "effort": settings.effort,
        "generated": settings.generated,
        "vms": len(case.trace) if case else 0,
    }
    return Result(Model(model.weights, about), before, after)
