"""Tunes a trained model for one cloud, so that no strategy pays for the gain of another.

auto reads the heads of energy and of capacity, and wants other things of them than those strategies
do. So what it learns goes into weights that it alone reads.
"""

import concurrent.futures
import dataclasses

import numpy as np
from numpy.random import Generator

from kdqn_daemon.learning import climbing, tuning
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import OBJECTIVES, Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Floats

# capacity is left to the DQN. One cloud has too few rejections to tell a good nudge from luck.
SHARES = {"energy": 4, "cost": 4, "load": 1}
# When room is scarce auto gives energy little weight, so it then saves mostly through utilisation.
TUNED_BY_AUTO = Goal(utilisation=0.5, energy=0.5)
# Tighter packing starves the VMs of a project that gets busy, unless this weight grows with it.
SHORTFALL = OBJECTIVES.index("performance"), FEATURES.index("shortfall")
# The weight must outvote the opening of a host, and beyond that it hardly matters.
STRIDE = 6


def _for_auto(model: Model, change: Floats) -> Model:
    """The heads keep their sizes: a larger one for energy saves little, and starves VMs."""
    added = model.weights["auto"] + change[:, :-1].astype(np.float32)
    return Model(model.weights | {"auto": added})


def _guarded(model: Model, pool: Pool, workers: concurrent.futures.Executor) -> Model:
    shared = [episode for episode in pool.members if episode.is_overcommitted]
    return climbing.climb(model, "auto", [SHORTFALL], STRIDE, "auto", shared, workers)


def tune(
    model: Model,
    pool: Pool,
    random: Generator,
    workers: concurrent.futures.Executor,
    settings: Settings,
) -> Model:
    """Tune the strategies that have one objective."""
    own = dataclasses.replace(
        settings,
        steps=settings.adapting_steps,
        noise=settings.adapting_noise,
        damping=settings.adapting_damping,
    )
    return tuning.tune(model, pool, random, workers, own, SHARES)


def tune_auto(
    model: Model,
    pool: Pool,
    random: Generator,
    workers: concurrent.futures.Executor,
    settings: Settings,
) -> Model:
    """Without overcommit there is nothing to gain, and a change would pass only by luck."""
    if not any(episode.is_overcommitted for episode in pool.members):
        return model
    own = dataclasses.replace(settings, steps=settings.auto_steps, noise=settings.adapting_noise)
    model = _guarded(model, pool, workers)
    model = tuning.tune(model, pool, random, workers, own, {"auto": 1}, _for_auto, TUNED_BY_AUTO)
    return _guarded(model, pool, workers)
