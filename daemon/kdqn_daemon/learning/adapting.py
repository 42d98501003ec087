"""Tunes a trained model for one cloud, so that no strategy pays for the gain of another.

auto and energy both read the energy head, and auto often wants it larger. energy would then give
way too little when room runs out. So what auto learns goes into the model's blend, where it counts
only for a goal that weighs performance as well as energy.
"""

import concurrent.futures
import dataclasses

from numpy.random import Generator

from kdqn_daemon.learning import tuning
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import OBJECTIVES, SAVING_GOAL
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Floats

# capacity is left to the DQN. One cloud has too few rejections to tell a good nudge from luck.
SHARES = {"energy": 4, "cost": 4, "load": 1}
SIZES = 0.63, 1, 1.6, 2.5, 4  # of the energy head, in even steps
ENERGY, PERFORMANCE = map(OBJECTIVES.index, ("energy", "performance"))


def _for_one_cloud(settings: Settings, steps: int) -> Settings:
    return dataclasses.replace(
        settings, steps=steps, noise=settings.adapting_noise, damping=settings.adapting_damping
    )


def _for_saving(model: Model, added: Floats | float = 0, size: float = 1) -> Model:
    """Change the energy head by so much under SAVING_GOAL, and not at all without performance."""
    blend, weight = model.weights["blend"].copy(), SAVING_GOAL.performance
    head = model.weights["heads"][ENERGY, -1] + weight * blend[ENERGY, PERFORMANCE]
    blend[ENERGY, PERFORMANCE] += ((head + added) * size - head) / weight
    return Model(model.weights | {"blend": blend})


def tune(
    model: Model,
    pool: Pool,
    random: Generator,
    workers: concurrent.futures.Executor,
    settings: Settings,
) -> Model:
    """Tune the strategies that have one objective."""
    own = _for_one_cloud(settings, settings.adapting_steps)
    return tuning.tune(model, pool, random, workers, own, SHARES)


def tune_auto(
    model: Model,
    pool: Pool,
    random: Generator,
    workers: concurrent.futures.Executor,
    settings: Settings,
) -> list[Model]:
    """Return the tuned model at each of SIZES, for validation to choose from.

    Tuning itself would settle on too small a head, since its nudges do more harm in a larger one.
    """

    def changed(model: Model, change: Floats) -> Model:
        return _for_saving(model, change[ENERGY, :-1])

    own = _for_one_cloud(settings, settings.auto_steps)
    tuned = tuning.tune(model, pool, random, workers, own, {"auto": 1}, changed)
    return [_for_saving(tuned, size=size) for size in SIZES]
