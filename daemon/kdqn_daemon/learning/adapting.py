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
from kdqn_daemon.learning.validation import blended
from kdqn_daemon.placement.formulas import FEATURES, GROUPS, heat, overcommit, rush
from kdqn_daemon.placement.goals import OBJECTIVES, Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Floats

# capacity is left to the DQN. One cloud has too few rejections to tell a good nudge from luck.
SHARES = {"energy": 4, "cost": 4, "load": 1}
# These inputs keep VMs from starving. Few days show that, so tuning would trade them for savings.
CONTENTION = [FEATURES.index(name) for group in (overcommit, heat, rush) for name in GROUPS[group]]
# With overcommit, these keep only so much of their change. The rest gains little more on the known
# days, and can lose much on later ones.
KEPT = {"energy": 0.5, "cost": 0.5}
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
    return climbing.climb(model, "auto", [SHORTFALL], STRIDE, "auto", pool.overcommitted, workers)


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
    tuned = tuning.tune(model, pool, random, workers, own, tuning.Scope(SHARES, fixed=CONTENTION))
    if pool.overcommitted:
        for objective, share in KEPT.items():
            tuned = blended(tuned, model, OBJECTIVES.index(objective), 1 - share)
    return tuned


def tune_auto(
    model: Model,
    pool: Pool,
    random: Generator,
    workers: concurrent.futures.Executor,
    settings: Settings,
) -> Model:
    """Without overcommit there is nothing to gain, and a change would pass only by luck."""
    if not pool.overcommitted:
        return model
    own = dataclasses.replace(settings, steps=settings.auto_steps, noise=settings.adapting_noise)
    scope = tuning.Scope({"auto": 1}, _for_auto, TUNED_BY_AUTO)
    model = tuning.tune(_guarded(model, pool, workers), pool, random, workers, own, scope)
    return _guarded(model, pool, workers)
