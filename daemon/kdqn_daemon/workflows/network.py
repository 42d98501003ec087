"""The network that scores (ready task, node) pairs, and its file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import arrays
from kdqn_daemon.workflows.kernels.features import FIRST_FEATURES
from kdqn_daemon.workflows.kernels.lookahead import FEATURES
from kdqn_daemon.workflows.kernels.rollout import roll_out
from kdqn_daemon.workflows.kernels.types import Problem, TaskPlan, Weights

KIND = "workflow network"
VERSION = 2  # a change to the features needs a new one
SHIPPED = Path(__file__).with_name("network.npz")


def save(path: Path | str, weights: Weights, about: Mapping[str, Any]) -> None:
    arrays.save(path, KIND, VERSION, about, weights._asdict())


def load(path: Path | str | None = None) -> Weights:
    """Read a model, by default the shipped one. Raises KdqnError for a damaged or foreign file."""
    _, found = arrays.load(path or SHIPPED, KIND, VERSION)
    first, second = np.size(found.get("first_bias", ())), np.size(found.get("second_bias", ()))
    if np.shape(found.get("first", 0)) == (FIRST_FEATURES, first):  # version 1 lacks the rest
        found["first"] = np.pad(found["first"], ((0, FEATURES - FIRST_FEATURES), (0, 0)))
    shapes = [(FEATURES, first), (first,), (first, second), (second,), (second,)]
    # Compiled code does not check bounds.
    if [np.shape(found.get(name, 0)) for name in Weights._fields] != shapes:
        raise KdqnError(f"{path}: damaged: its layers do not fit together")
    return Weights(*(np.ascontiguousarray(found[name]) for name in Weights._fields))


def schedule(problem: Problem, weights: Weights) -> TaskPlan:
    """One greedy pass."""
    return roll_out(problem, weights)[0]
