"""The predictor: one goal-conditioned, dueling network for any number of hosts.

For each host, objective and horizon it predicts expectation + advantage; higher is better. The
advantage stream scores each host alone and is centred over the candidates. The expectation stream
sees their mean. Hosts are ranked by goal x the long-run advantage.
"""

import contextlib
import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import arrays
from kdqn_daemon.placement.features import CONTEXT
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import AUTO_ONLY, OBJECTIVES, Goal

Array = NDArray[np.float32]

KIND, FORMAT_VERSION = "placement model", 3
SHIPPED = Path(__file__).with_name("shipped.npz")
HORIZONS = ("1h", "6h", "long run")
HIDDEN = 8  # units for each objective
EXPECTATION_HIDDEN = 32
_GOALS = len(OBJECTIVES)
_SHARED = len(CONTEXT) + _GOALS + 1  # the context, the goal and a constant
_OTHERS = 1 - np.eye(_GOALS, dtype=np.float32)
SHAPES = {
    "hidden": (_GOALS, HIDDEN, len(FEATURES)),
    "hidden_shared": (_GOALS, HIDDEN, _SHARED),
    "heads": (_GOALS, len(HORIZONS), len(FEATURES) + HIDDEN),  # and its objective's hidden units
    "expectation_hidden": (EXPECTATION_HIDDEN, len(FEATURES) + _SHARED),
    "expectation_heads": (_GOALS, len(HORIZONS), EXPECTATION_HIDDEN),
    # What is added to the long-run head of an objective, for each unit of weight on another.
    "blend": (_GOALS, _GOALS, len(FEATURES) + HIDDEN),
    "auto": (_GOALS, len(FEATURES) + HIDDEN),  # and what is added under the goals of AUTO_ONLY
}
_OPTIONAL = "blend", "auto"  # a file leaves them out when they are all zeros
OLDER_INPUTS = {40: 6, 56: 7}  # how many features and how much context versions 1 and 2 had
OWN_WEIGHTS = "hidden", "hidden_shared", "heads", "blend"  # each objective has a row of these


def _widened(weights: dict[str, Array]) -> dict[str, Array]:
    """Return an older file's weights, with zeros for the features and context that it lacks."""
    had = weights["hidden"].shape[-1]
    had_context = OLDER_INPUTS[had]
    features, context = [had] * (len(FEATURES) - had), len(CONTEXT) - had_context
    gaps = {
        "hidden_shared": [had_context] * context,
        "expectation_hidden": features + [had + had_context] * context,
        "expectation_heads": [],
    }
    return {
        name: np.insert(array, gaps.get(name, features), 0, axis=-1)
        for name, array in weights.items()
    }


class Scorer(NamedTuple):
    """The advantage stream folded with one goal, without the objectives that it ignores."""

    linear: Array
    hidden: Array
    hidden_context: Array
    hidden_bias: Array
    output: Array


@dataclasses.dataclass(frozen=True)
class Model:
    weights: dict[str, Array]
    about: dict[str, Any] = dataclasses.field(default_factory=dict)
    older: dict[str, Array] | None = None  # the arrays of a file that was converted

    @classmethod
    def untrained(cls, seed: int) -> "Model":
        random = np.random.default_rng(seed)
        weights = {
            name: (random.normal(size=shape) / np.sqrt(shape[-1])).astype(np.float32)
            for name, shape in SHAPES.items()
        }
        weights["heads"] *= 0.1
        weights["blend"][:] = weights["auto"][:] = 0
        return cls(weights)

    @classmethod
    def load(cls, path: Path | str | None = None) -> "Model":
        """Read a model file, by default the shipped one. Raises KdqnError."""
        about, weights = arrays.load(path or SHIPPED, KIND, FORMAT_VERSION)
        older = None
        with contextlib.suppress(LookupError):  # it is current, or the check below names the damage
            weights, older = _widened(weights), weights
        weights = {name: np.zeros(SHAPES[name], np.float32) for name in _OPTIONAL} | weights
        for name, shape in SHAPES.items():
            if name not in weights or weights[name].shape != shape:
                raise KdqnError(f"{path}: damaged {KIND}: {name} is missing or has a wrong shape")
        return cls({name: weights[name] for name in SHAPES}, about, older)

    def save(self, path: Path | str) -> None:
        arrays.save(path, KIND, FORMAT_VERSION, self.about, self._arrays)

    @property
    def _arrays(self) -> dict[str, Array]:
        """A converted model is saved as it came, so that it keeps its fingerprint."""
        names = [name for name in SHAPES if name not in _OPTIONAL or self.weights[name].any()]
        return self.older or {name: self.weights[name] for name in names}

    @functools.cached_property
    def fingerprint(self) -> str:
        content = b"".join(array.tobytes() for array in self._arrays.values())
        return hashlib.sha256(content).hexdigest()[:12]

    def _heads(self, goal: Goal) -> Array:
        heads, others = self.weights["heads"].copy(), np.array(goal, np.float32) * _OTHERS
        heads[:, -1] += (others[:, None] @ self.weights["blend"])[:, 0]
        if goal in AUTO_ONLY:
            heads[:, -1] += self.weights["auto"]
        return heads

    def scorer(self, goal: Goal) -> Scorer:
        features, context = len(FEATURES), len(CONTEXT)
        vector = np.array(goal, np.float32)
        active = vector > 0
        heads = (self._heads(goal)[:, -1] * vector[:, None])[active]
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
        weights, heads = self.weights, self._heads(goal)
        shared = np.array([*context, *goal, 1], np.float32)
        hidden = weights["hidden"] @ inputs + (weights["hidden_shared"] @ shared)[..., None]
        np.maximum(hidden, 0, out=hidden)
        mean = inputs.mean(axis=1, keepdims=True)
        advantage = heads[..., :-HIDDEN] @ (inputs[:, shown] - mean)
        advantage += heads[..., -HIDDEN:] @ (hidden[..., shown] - hidden.mean(2, keepdims=True))
        pooled = weights["expectation_hidden"] @ np.concatenate([mean[:, 0], shared])
        expectation = weights["expectation_heads"] @ np.maximum(pooled, 0)
        return expectation + advantage.transpose(2, 0, 1)
