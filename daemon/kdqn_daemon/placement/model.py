"""The predictor: one goal-conditioned, dueling network for any number of hosts.

For each host, objective and horizon it predicts expectation + advantage; higher is better. The
advantage stream scores each host alone and is centred over the candidates. The expectation stream
sees their mean. Hosts are ranked by goal x the long-run advantage.
"""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import arrays
from kdqn_daemon.placement.features import CONTEXT, FEATURES
from kdqn_daemon.placement.goals import OBJECTIVES, Goal

Array = NDArray[np.float32]

KIND, FORMAT_VERSION = "placement model", 1
SHIPPED = Path(__file__).with_name("shipped.npz")
HORIZONS = ("1h", "6h", "long run")
HIDDEN = 8  # units for each objective
EXPECTATION_HIDDEN = 32

_GOALS, _INPUTS = len(OBJECTIVES), len(FEATURES)
_SHARED = len(CONTEXT) + _GOALS + 1  # the context, the goal and a constant
WEIGHT_SHAPES = {
    "hidden": (_GOALS, HIDDEN, _INPUTS),
    "hidden_shared": (_GOALS, HIDDEN, _SHARED),
    # Each head reads the features and its own objective's hidden units.
    "heads": (_GOALS, len(HORIZONS), _INPUTS + HIDDEN),
    # What weight on a second objective adds to the long-run head; the diagonal is unused.
    "blend": (_GOALS, _GOALS, _INPUTS + HIDDEN),
    "expectation_hidden": (EXPECTATION_HIDDEN, _INPUTS + _SHARED),
    "expectation_heads": (_GOALS, len(HORIZONS), EXPECTATION_HIDDEN),
}


class Scorer(NamedTuple):
    """The advantage stream folded with one goal, without the objectives that it ignores."""

    linear: Array
    hidden: Array
    hidden_context: Array
    hidden_bias: Array
    output: Array

    def score(self, inputs: Array, context: Array) -> Array:
        hidden = self.hidden @ inputs
        hidden += (self.hidden_context @ context + self.hidden_bias)[:, None]
        return self.linear @ inputs + self.output @ np.maximum(hidden, 0, out=hidden)


@dataclasses.dataclass(frozen=True)
class Model:
    weights: dict[str, Array]
    about: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def untrained(cls, seed: int) -> "Model":
        random = np.random.default_rng(seed)
        weights = {
            name: (random.normal(size=shape) / np.sqrt(shape[-1])).astype(np.float32)
            for name, shape in WEIGHT_SHAPES.items()
        }
        weights["heads"] *= 0.1
        weights["blend"] *= 0
        return cls(weights)

    @classmethod
    def load(cls, path: Path | str | None = None) -> "Model":
        """Read a model file, by default the shipped one. Raises KdqnError."""
        about, weights = arrays.load(path or SHIPPED, KIND, FORMAT_VERSION)
        for name, shape in WEIGHT_SHAPES.items():
            if name not in weights or weights[name].shape != shape:
                raise KdqnError(f"{path}: damaged {KIND}: {name} is missing or has a wrong shape")
        return cls({name: weights[name] for name in WEIGHT_SHAPES}, about)

    def save(self, path: Path | str) -> None:
        arrays.save(path, KIND, FORMAT_VERSION, self.about, self.weights)

    @property
    def is_trained(self) -> bool:
        return "started_from" in self.about

    @functools.cached_property
    def fingerprint(self) -> str:
        content = b"".join(self.weights[name].tobytes() for name in WEIGHT_SHAPES)
        return hashlib.sha256(content).hexdigest()[:12]

    def _long_run_heads(self, goal: Array) -> Array:
        others = goal * (1 - np.eye(_GOALS, dtype=np.float32))
        return self.weights["heads"][:, -1] + (others[:, None] @ self.weights["blend"])[:, 0]

    def scorer(self, goal: Goal) -> Scorer:
        vector = np.array(goal, np.float32)
        active = vector > 0
        heads = (self._long_run_heads(vector) * vector[:, None])[active]
        shared = self.weights["hidden_shared"][active].reshape(-1, _SHARED)
        return Scorer(
            linear=heads[:, :_INPUTS].sum(axis=0),
            hidden=self.weights["hidden"][active].reshape(-1, _INPUTS),
            hidden_context=np.ascontiguousarray(shared[:, : len(CONTEXT)]),
            hidden_bias=shared[:, len(CONTEXT) : -1] @ vector + shared[:, -1],
            output=heads[:, _INPUTS:].ravel(),
        )

    def predict(self, inputs: Array, context: Array, goal: Goal, shown: NDArray[np.intp]) -> Array:
        """Return predictions by host, objective and horizon, for the shown columns of inputs."""
        shared = np.array([*context, *goal, 1], np.float32)
        hidden = (
            self.weights["hidden"] @ inputs + (self.weights["hidden_shared"] @ shared)[..., None]
        )
        heads = self.weights["heads"].copy()
        heads[:, -1] = self._long_run_heads(np.array(goal, np.float32))
        np.maximum(hidden, 0, out=hidden)
        mean = inputs.mean(axis=1, keepdims=True)
        advantage = heads[..., :_INPUTS] @ (inputs[:, shown] - mean)
        advantage += heads[..., _INPUTS:] @ (hidden[..., shown] - hidden.mean(2, keepdims=True))
        pooled = self.weights["expectation_hidden"] @ np.concatenate([mean[:, 0], shared])
        expectation = self.weights["expectation_heads"] @ np.maximum(pooled, 0)
        return expectation + advantage.transpose(2, 0, 1)
