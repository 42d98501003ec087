"""Tunes a trained model for one cloud, so that no strategy pays for the gain of another.

auto reads the heads of energy and of capacity, and wants other things of them than those strategies
do. So what it learns goes into weights that it alone reads.
"""

import concurrent.futures
import dataclasses

import numpy as np
from numpy.random import Generator

from kdqn_daemon.learning import tuning
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Floats

# capacity is left to the DQN. One cloud has too few rejections to tell a good nudge from luck.
SHARES = {"energy": 4, "cost": 4, "load": 1}
# When room is scarce auto gives energy no weight, so it can then save only through utilisation.
TUNED_BY_AUTO = Goal(utilisation=0.5, energy=0.5)
# Few nudges push a project's vCPUs above a host's cores, so tuning would not see that coming.
CROWDED_FROM = 0.8


def _for_auto(model: Model, change: Floats) -> Model:
    """The heads keep their sizes: a larger one for energy saves little, and starves VMs."""
    added = model.weights["auto"] + change[:, :-1].astype(np.float32)
    return Model(model.weights | {"auto": added})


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
    wary = Pool([episode._replace(crowded_from=CROWDED_FROM) for episode in pool.members])
    own = dataclasses.replace(settings, steps=settings.auto_steps, noise=settings.adapting_noise)
    return tuning.tune(model, wary, random, workers, own, {"auto": 1}, _for_auto, TUNED_BY_AUTO)
