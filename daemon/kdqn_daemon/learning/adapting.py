"""Rebuilds parts of a trained model around the heads that were found for one cloud."""

import numpy as np

from kdqn_daemon.placement.features import CONTEXT
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import Array, Model

PERFORMANCE, UTILISATION, ENERGY = map(OBJECTIVES.index, ("performance", "utilisation", "energy"))
# Packing turns on small differences between hosts, so the heads that spread must stay a light pull.
COMPROMISE_NORM = 600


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


def with_blank_head(model: Model, objective: int) -> Model:
    heads = model.weights["heads"].copy()
    heads[objective, -1] = 0
    return Model(model.weights | {"heads": heads})


def with_compromise(model: Model, donor: Model) -> Model:
    """Where energy meets utilisation, as in auto, rank mostly by donor's head for energy."""
    head, blend = donor.weights["heads"][ENERGY, -1], model.weights["blend"].copy()
    scale = COMPROMISE_NORM / max(float(np.linalg.norm(head)), 1e-9)
    blend[ENERGY, UTILISATION] = head * scale
    return Model(model.weights | {"blend": blend})
