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
from kdqn_daemon.placement import goals, mix, version_1
from kdqn_daemon.placement.features import CONTEXT
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import OBJECTIVES, Goal

Array = NDArray[np.float32]
Shapes = dict[str, tuple[int, ...]]

KIND, FORMAT_VERSION = "placement model", 2
SHIPPED = Path(__file__).with_name("shipped.npz")
HORIZONS = ("1h", "6h", "long run")
HIDDEN = 8  # units for each objective
EXPECTATION_HIDDEN = 32
_GOALS = len(OBJECTIVES)


class Format(NamedTuple):
    """How many of the features, of the context and of the usual flavors a model reads."""

    features: int
    context: int
    flavors: int
    has_blend: bool = False  # then weight on one objective adds to the heads of the others

    @property
    def shapes(self) -> Shapes:
        shared = self.context + _GOALS + 1  # the context, the goal and a constant
        seen = self.features + HIDDEN  # a head reads the features and its objective's hidden units
        return {
            "hidden": (_GOALS, HIDDEN, self.features),
            "hidden_shared": (_GOALS, HIDDEN, shared),
            "heads": (_GOALS, len(HORIZONS), seen),
            **({"blend": (_GOALS, _GOALS, seen)} if self.has_blend else {}),
            "expectation_hidden": (EXPECTATION_HIDDEN, self.features + shared),
            "expectation_heads": (_GOALS, len(HORIZONS), EXPECTATION_HIDDEN),
        }


FORMATS = {
    1: Format(40, 6, version_1.FLAVORS, has_blend=True),
    2: Format(len(FEATURES), len(CONTEXT), mix.FLAVORS),
}


class Scorer(NamedTuple):
    """The advantage stream folded with one goal, without the objectives that it ignores."""

    linear: Array
    hidden: Array
    hidden_context: Array
    hidden_bias: Array
    output: Array

    def score(self, inputs: Array, context: Array) -> Array:
        inputs, context = inputs[: len(self.linear)], context[: self.hidden_context.shape[1]]
        hidden = self.hidden.dot(inputs)  # on arrays this small, dot is quicker than @
        hidden += (self.hidden_context.dot(context) + self.hidden_bias)[:, None]
        return self.linear.dot(inputs) + self.output.dot(np.maximum(hidden, 0))


@dataclasses.dataclass(frozen=True)
class Model:
    weights: dict[str, Array]
    about: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def untrained(cls, seed: int) -> "Model":
        random = np.random.default_rng(seed)
        weights = {
            name: (random.normal(size=shape) / np.sqrt(shape[-1])).astype(np.float32)
            for name, shape in FORMATS[FORMAT_VERSION].shapes.items()
        }
        weights["heads"] *= 0.1
        return cls(weights)

    @classmethod
    def load(cls, path: Path | str | None = None) -> "Model":
        """Read a model file, by default the shipped one. Raises KdqnError."""
        about, weights = arrays.load(path or SHIPPED, KIND, FORMAT_VERSION)
        shapes = FORMATS[cls(weights).version].shapes
        for name, shape in shapes.items():
            if name not in weights or weights[name].shape != shape:
                raise KdqnError(f"{path}: damaged {KIND}: {name} is missing or has a wrong shape")
        return cls({name: weights[name] for name in shapes}, about)

    def save(self, path: Path | str) -> None:
        arrays.save(path, KIND, self.version, self.about, self.weights)

    @property
    def version(self) -> int:
        return 1 if "blend" in self.weights else FORMAT_VERSION

    def goal(self, strategy: str, state: str, room: str) -> Goal:
        """Return the goal that it ranks by. Version 1 decides as it did, so it ignores room."""
        return goals.of_strategy(strategy, state, room if self.version > 1 else None)

    @property
    def flavors(self) -> int:
        return FORMATS[self.version].flavors

    @functools.cached_property
    def fingerprint(self) -> str:
        content = b"".join(self.weights[name].tobytes() for name in FORMATS[self.version].shapes)
        return hashlib.sha256(content).hexdigest()[:12]

    def _heads(self, goal: Array) -> Array:
        heads = self.weights["heads"].copy()
        if "blend" in self.weights:
            others = goal * (1 - np.eye(_GOALS, dtype=np.float32))
            heads[:, -1] += (others[:, None] @ self.weights["blend"])[:, 0]
        return heads

    def scorer(self, goal: Goal) -> Scorer:
        features, context, *_ = FORMATS[self.version]
        vector = np.array(goal, np.float32)
        active = vector > 0
        heads = (self._heads(vector)[:, -1] * vector[:, None])[active]
        shared = np.concatenate(self.weights["hidden_shared"][active])
        return Scorer(
            linear=heads[:, :features].sum(axis=0),
            hidden=self.weights["hidden"][active].reshape(-1, features),
            hidden_context=np.ascontiguousarray(shared[:, :context]),
            hidden_bias=shared[:, context:-1] @ vector + shared[:, -1],
            output=heads[:, features:].ravel(),
        )

    def predict(self, inputs: Array, context: Array, goal: Goal, shown: NDArray[np.intp]) -> Array:
        """Return predictions by host, objective and horizon, for the shown columns of inputs."""
        reads, weights = FORMATS[self.version], self.weights
        inputs, heads = inputs[: reads.features], self._heads(np.array(goal, np.float32))
        shared = np.array([*context[: reads.context], *goal, 1], np.float32)
        hidden = weights["hidden"] @ inputs + (weights["hidden_shared"] @ shared)[..., None]
        np.maximum(hidden, 0, out=hidden)
        mean = inputs.mean(axis=1, keepdims=True)
        advantage = heads[..., :-HIDDEN] @ (inputs[:, shown] - mean)
        advantage += heads[..., -HIDDEN:] @ (hidden[..., shown] - hidden.mean(2, keepdims=True))
        pooled = weights["expectation_hidden"] @ np.concatenate([mean[:, 0], shared])
        expectation = weights["expectation_heads"] @ np.maximum(pooled, 0)
        return expectation + advantage.transpose(2, 0, 1)
