"""Tunes a network on whole replays, by an evolution strategy.

Hindsight labels miss what a choice does to later arrivals, and a whole replay does not. Each step
tries opposite nudges of the weights on the same episode, and moves toward the better of each pair.
Every pair has its own episode, so that no one history steers the step.
"""

import concurrent.futures
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from kdqn_daemon.learning import kernel, validation
from kdqn_daemon.learning.validation import Trial
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import WEIGHT_SHAPES, Model
from kdqn_daemon.simulation.cases import Floats

PAIRS = 8  # in each step
HEAD_NORM = 2.5
CHECKPOINTS = 4
Loss = Callable[[kernel.Run, Goal], float]


@dataclasses.dataclass(frozen=True)
class Settings:
    head_noise: float = 0.13
    hidden_noise: float = 0.08
    blend_noise: float = 0.3
    rate: float = 0.5  # step size in units of the noise; it falls to a fifth by the end
    averaging: float = 0.06  # the result is a running mean of the steps, which is steadier


def _flat(weights: dict[str, np.ndarray]) -> Floats:
    return np.concatenate([weights[name].ravel() for name in WEIGHT_SHAPES]).astype(np.float64)


def _model(flat: Floats) -> Model:
    ends = np.cumsum([np.prod(shape) for shape in WEIGHT_SHAPES.values()])
    parts = zip(WEIGHT_SHAPES.items(), np.split(flat.astype(np.float32), ends[:-1]), strict=True)
    return Model({name: part.reshape(shape) for (name, shape), part in parts})


def objective_noise(objective: int, settings: Settings) -> Floats:
    """How far to nudge each weight for the strategy of one objective, which no other reads."""
    noise = {name: np.zeros(shape) for name, shape in WEIGHT_SHAPES.items()}
    noise["heads"][objective, -1] = settings.head_noise
    noise["hidden"][objective] = settings.hidden_noise
    noise["hidden_shared"][objective] = 2 * settings.hidden_noise
    return _flat(noise)


def head_noise(objective: int, places: Sequence[int], spread: float) -> Floats:
    """The same for some weights of that objective's long-run head alone."""
    noise = {name: np.zeros(shape) for name, shape in WEIGHT_SHAPES.items()}
    noise["heads"][objective, -1, places] = spread
    return _flat(noise)


def blend_noise(settings: Settings) -> Floats:
    """The same for mixed goals, through the weights that no pure goal reads."""
    noise = {name: np.zeros(shape) for name, shape in WEIGHT_SHAPES.items()}
    noise["blend"][:] = settings.blend_noise
    return _flat(noise)


def with_objective(model: Model, donor: Model, objective: int) -> Model:
    """Return model with donor's part for one objective, scaled to suit the noise."""
    weights = {name: array.copy() for name, array in model.weights.items()}
    for name in ("hidden", "hidden_shared", "heads"):
        weights[name][objective] = donor.weights[name][objective]
    head = weights["heads"][objective, -1]
    head *= HEAD_NORM / max(float(np.linalg.norm(head)), 1e-9)  # a pure goal ranks the same
    return Model(weights)


def _felt_in(trial: Trial) -> Floats:
    """Mark the weights that matter in a trial. Nudging the others would only make them drift."""
    episode, goal = trial
    mask = {name: np.ones(shape) for name, shape in WEIGHT_SHAPES.items()}
    active = np.array(goal) > 0
    mask["blend"] *= (np.outer(active, active) * (1 - np.eye(len(goal))))[..., None]
    for name in ("hidden", "heads", "blend"):
        mask[name][..., episode.silent_features] = 0
    return _flat(mask)


def tune(
    model: Model,
    noise: Floats,
    draw_trials: Callable[[int], list[Trial]],
    steps: int,
    progress: Callable[[range], Iterable[int]],
    random: Generator,
    workers: concurrent.futures.Executor,
    settings: Settings,
    loss: Loss = validation.loss,
) -> Iterator[Model]:
    """Yield CHECKPOINTS models along the way, for the caller to validate."""
    weights = _flat(model.weights)
    mean, scale = weights.copy(), 0.0

    def gain(nudge: Floats, trial: Trial) -> float:
        episode, goal = trial
        runs = (kernel.run(episode, _model(weights + n).scorer(goal)) for n in (nudge, -nudge))
        toward, away = (loss(run, goal) for run in runs)
        return away - toward

    for step in progress(range(steps)):
        trials = draw_trials(PAIRS)
        masks = np.array([_felt_in(trial) for trial in trials])
        nudges = random.normal(size=masks.shape) * masks * noise
        gains = np.array(list(workers.map(gain, nudges, trials)))
        scale += (np.median(np.abs(gains)) - scale) * max(0.2, 1 / (step + 1))
        # One lucky burst can swing a replay, so no pair may count for much.
        direction = np.clip(gains / (scale + 1e-9), -1.5, 1.5) @ nudges / PAIRS
        weights += settings.rate * (1 - 0.8 * step / steps) * direction
        mean += (weights - mean) * max(settings.averaging, 3 / (step + 3))
        if (step + 1) * CHECKPOINTS // steps > step * CHECKPOINTS // steps:
            yield _model(mean)
