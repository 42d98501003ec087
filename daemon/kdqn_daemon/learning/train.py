"""Trains a model, and never returns one that validates worse than it started."""

import concurrent.futures
from typing import NamedTuple

from kdqn_daemon.learning import recipes
from kdqn_daemon.learning.recipes import Settings
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Case


class Result(NamedTuple):
    model: Model
    before: dict[str, float]  # validation loss by strategy; lower is better
    after: dict[str, float]


def train(case: Case | None, start: Model, settings: Settings) -> Result:
    """Learn from the first four fifths of case, and validate on the rest.

    The same arguments give the same model. Raises KdqnError if the trace is too short.
    """
    recipe = recipes.FromTrained if start.is_trained else recipes.FromScratch
    with concurrent.futures.ThreadPoolExecutor(settings.threads) as workers:
        trainer = recipe(settings, workers)
        trainer.prepare(case)
        model = trainer.improve(start)
        before, after = trainer.losses(start), trainer.losses(model)
    if sum(after.values()) >= sum(before.values()):
        return Result(start, before, before)
    about = {
        "started_from": start.fingerprint,
        "seed": settings.seed,
        "effort": settings.effort,
        "generated": settings.generated,
        "vms": len(case.trace) if case else 0,
    }
    return Result(Model(model.weights, about), before, after)
