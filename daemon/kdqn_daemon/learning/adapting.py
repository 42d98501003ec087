"""Fits one long-run head of a trained model to one cloud, by CMA-ES on whole replays.

One trace is too little to move the hidden units: under its noise they only drift. A head has 48
weights, few enough to search widely, and so to leave the optimum of another cloud.
"""

import concurrent.futures
import functools
from collections.abc import Iterable

import cmaes
import numpy as np

from kdqn_daemon.learning import tuning, validation
from kdqn_daemon.learning.validation import Trial
from kdqn_daemon.placement.features import CONTEXT
from kdqn_daemon.placement.model import SHAPES, Array, Model
from kdqn_daemon.simulation.cases import Floats

POPULATION = 24
SPARSITY = 0.01  # loss for each unit of L1 over L2 norm, so that idle weights stay small


def _unconditioned(model: Model) -> Array:
    """Return hidden_shared with each objective's units held as its own pure goal sets them."""
    shared = model.weights["hidden_shared"].copy()
    from_goal = shared[..., len(CONTEXT) : -1]
    shared[..., -1] += np.einsum("oho->oh", from_goal)
    from_goal[:] = 0
    return shared


def unblended(model: Model) -> Model:
    """Return a model that scores a mixed goal as the weighted sum of the pure goals' scores."""
    blend = np.zeros_like(model.weights["blend"])
    return Model(model.weights | {"hidden_shared": _unconditioned(model), "blend": blend})


def with_copy(model: Model, source: int, target: int) -> Model:
    """Return a model that ranks for the target objective as it does for the source."""
    weights = {name: array.copy() for name, array in model.weights.items()}
    weights["hidden_shared"][target] = _unconditioned(model)[source]
    weights["hidden"][target] = weights["hidden"][source]
    weights["heads"][target, -1] = weights["heads"][source, -1]
    return Model(weights)


def search(
    model: Model,
    objective: int,
    silent: set[int],
    spread: float,
    generations: Iterable[list[Trial]],
    seed: int,
    workers: concurrent.futures.Executor,
) -> Model:
    """Return model with a new head for objective, but for the weights of silent features.

    A generation's members all meet the same trials, so that luck does not rank them.
    """
    free = sorted(set(range(SHAPES["heads"][-1])) - silent)

    def with_values(values: Floats) -> Model:
        heads = model.weights["heads"].copy()
        heads[objective, -1, free] = values * tuning.HEAD_NORM / np.linalg.norm(values)
        return Model(model.weights | {"heads": heads})

    def loss(trials: list[Trial], values: Floats) -> float:
        density = float(np.abs(values).sum() / np.linalg.norm(values))
        return validation.mean_loss(with_values(values), trials) + SPARSITY * density

    start = model.weights["heads"][objective, -1, free].astype(np.float64)
    optimiser = cmaes.CMA(start, spread, seed=seed, population_size=POPULATION)
    means = []
    for trials in generations:
        members = [optimiser.ask() for _ in range(POPULATION)]
        losses = workers.map(functools.partial(loss, trials), members)
        optimiser.tell(list(zip(members, losses, strict=True)))
        means.append(optimiser.mean.copy())
    return with_values(np.mean(means[2 * len(means) // 3 :], axis=0))  # steadier than the last
