"""Fits the long-run heads of a trained model to one cloud, by CMA-ES on whole replays.

One trace is too little to move the hidden units: under its noise they only drift. A head has 48
weights, few enough to search widely, and so to leave the optimum of another cloud.
"""

import concurrent.futures
import functools
from collections.abc import Callable, Iterable

import cmaes
import numpy as np

from kdqn_daemon.learning import tuning
from kdqn_daemon.placement.features import CONTEXT, FEATURES, OVERCOMMIT_FEATURES
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import SHAPES, Array, Model
from kdqn_daemon.simulation.cases import Floats

POPULATION = 24
SPARSITY = 0.01  # loss for each unit of L1 over L2 norm, so that idle weights stay small
HEAD_SIZE = SHAPES["heads"][-1]
PERFORMANCE, UTILISATION, ENERGY = map(OBJECTIVES.index, ("performance", "utilisation", "energy"))
COMPROMISE_NORM = 70  # a product of two goal weights scales it down, yet it must outweigh the heads
# Gains in energy are small beside the noise, which a search in fewer dimensions bears better.
PACKING = sorted(
    FEATURES.index(feature)
    for feature in (
        *("empty", "cpu_after", "ram_after", "disk_pressure"),
        *("skew_change", "shape_mismatch", "footprint"),
        *("staying_share", "elder", "maturity", "life_extension", "life_match", "own_fraction"),
        *("dynamic_watts", "idle_watts", "waking_watts"),
        *OVERCOMMIT_FEATURES,
    )
)
Judge = Callable[[Model], float]  # a loss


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


def with_head(model: Model, objective: int, direction: Floats) -> Model:
    heads = model.weights["heads"].copy()
    heads[objective, -1] = direction * tuning.HEAD_NORM
    return Model(model.weights | {"heads": heads})


def with_compromise(model: Model, direction: Floats) -> Model:
    """Return a model that ranks mostly by direction where energy meets performance or capacity."""
    blend = model.weights["blend"].copy()
    blend[ENERGY, [PERFORMANCE, UTILISATION]] = direction * COMPROMISE_NORM
    return Model(model.weights | {"blend": blend})


def search(
    build: Callable[[Floats], Model],
    start: Floats,
    free: list[int],
    spread: float,
    generations: Iterable[Judge],
    seed: int,
    workers: concurrent.futures.Executor,
) -> Model:
    """Return the model built from the best unit vector found, which is 0 but at the free places.

    A generation's members all meet the same judge, so that luck does not rank them.
    """

    def model_of(values: Floats) -> Model:
        direction = np.zeros(len(start))
        direction[free] = values / np.linalg.norm(values)
        return build(direction)

    def loss(judge: Judge, values: Floats) -> float:
        density = float(np.abs(values).sum() / np.linalg.norm(values))
        return judge(model_of(values)) + SPARSITY * density

    mean = start[free].astype(np.float64)
    optimiser = cmaes.CMA(mean, spread, seed=seed, population_size=POPULATION)
    means = []
    for judge in generations:
        members = [optimiser.ask() for _ in range(POPULATION)]
        losses = workers.map(functools.partial(loss, judge), members)
        optimiser.tell(list(zip(members, losses, strict=True)))
        means.append(optimiser.mean.copy())
    return model_of(np.mean(means[2 * len(means) // 3 :], axis=0))  # steadier than the last
