"""The last stage of training: an evolution strategy on whole replays.

The DQN looks few arrivals ahead, and a whole replay sees them all. Each step tries opposite nudges
of the heads on the same episode, and moves toward the better of each pair.
"""

import concurrent.futures
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from kdqn_daemon.learning import experience, judge
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Floats

# Each strategy's share of the steps. Saving needs the longest view. Performance is left to the DQN:
# starving is so rare that tuning would only learn to pack until it comes.
SHARES = {"capacity": 3, "auto": 5, "energy": 4, "cost": 4, "load": 1}
# auto would trade the other objectives away for energy, and with them their strategies.
ENERGY = Goal(energy=1)
SURVEYED = 8  # episodes for each strategy, which show how its best hosts differ


def _changed(model: Model, change: Floats) -> Model:
    """change has a row for each long-run head: what to add to it, and then the log of a factor."""
    heads = model.weights["heads"].copy()
    heads[:, -1] = (heads[:, -1] + change[:, :-1]) * np.exp(change[:, -1:])
    return Model(model.weights | {"heads": heads})


class Scope(NamedTuple):
    """What one run of tuning may change, and for which strategies."""

    shares: Mapping[str, int] = SHARES
    changed: Callable[[Model, Floats], Model] = _changed
    tuned_by_auto: Goal = ENERGY
    fixed: Sequence[int] = ()  # inputs that keep their weights


WHOLE = Scope()


def bounded(tuned: Model, start: Model, most: float) -> Model:
    """Shrink each head that has grown more, or its small weight in a goal would outvote others."""
    heads = tuned.weights["heads"].copy()
    before, after = (
        np.linalg.norm(each.weights["heads"][:, -1], axis=1) for each in (start, tuned)
    )
    heads[:, -1] *= np.minimum(most * before / after, 1)[:, None]
    return Model(tuned.weights | {"heads": heads})


def _covariances(model: Model, pool: Pool, goal: Goal, samples: int, random: Generator) -> Floats:
    """Return, for each head that the goal uses, how its inputs vary among a VM's best hosts."""
    weights, size = model.weights, model.weights["heads"].shape[2]
    total = np.zeros((len(goal), size, size))
    for episode in pool.draw(goal, SURVEYED, random):
        for decision in experience.play(episode, model, goal, 0, samples, random):
            inputs = decision.inputs[experience.BEST].T
            hidden = (weights["hidden_shared"] @ decision.shared)[..., None]
            hidden = np.maximum(hidden + weights["hidden"] @ inputs, 0)
            read = np.concatenate([[inputs] * len(goal), hidden], axis=1)
            read = read - read[..., :1]
            total += read @ read.swapaxes(1, 2)
    return total * np.sign(goal)[:, None, None]


def whitening(covariances: Floats, damping: float) -> Floats:
    """Return matrices that shape noise so that each direction changes about as many choices.

    Many inputs rise and fall together, so plain noise would hardly try what sets them apart. An
    input that never differs between hosts is left alone, since nothing would hold it in place.
    """
    variance, axes = np.linalg.eigh(covariances)
    variance = np.maximum(variance, 0) / (variance.mean(axis=1, keepdims=True) + 1e-12)
    return axes * (np.sqrt(variance) / (variance + damping))[:, None] @ axes.swapaxes(1, 2)


def tune(
    model: Model,
    pool: Pool,
    random: Generator,
    workers: concurrent.futures.Executor,
    settings: Settings,
    scope: Scope = WHOLE,
) -> Model:
    shares, changed, tuned_by_auto, fixed = scope
    heads, steps = model.weights["heads"][:, -1], settings.scaled(settings.steps)
    seen = [_covariances(model, pool, judge.purpose(s), settings.samples, random) for s in shares]
    is_free = np.isin(range(heads.shape[1]), fixed, invert=True)
    spread = whitening(np.sum(seen, axis=0) * np.outer(is_free, is_free), settings.damping)
    spread *= settings.noise * np.linalg.norm(heads, axis=1)[:, None, None]
    change, mean = np.zeros((2, len(heads), heads.shape[1] + 1))
    turns = random.permutation([name for name in shares for _ in range(shares[name])]).tolist()
    typical_gain = dict.fromkeys(shares, 0.0)

    def gain(nudge: Floats, episode: Episode, strategy: str) -> float:
        toward, away = (changed(model, change + each) for each in (nudge, -nudge))
        return judge.loss(away, episode, strategy) - judge.loss(toward, episode, strategy)

    for step in settings.track(f"tuning {', '.join(shares)}", steps):
        strategy = turns[step % len(turns)]
        goal = judge.purpose(strategy)
        # Every pair has its own episode, so that no one history steers the step.
        drawn = pool.draw(goal, settings.pairs, random)
        is_used = np.sign(tuned_by_auto if strategy == "auto" else goal)[:, None]
        nudges = random.normal(size=(settings.pairs, *change.shape)) * is_used
        nudges[..., :-1] = np.einsum("oij,poj->poi", spread, nudges[..., :-1])
        # A head's size sets the trade-off between objectives, and means nothing to one alone.
        nudges[..., -1] *= settings.size_noise * (strategy == "auto")
        gains = np.array(list(workers.map(gain, nudges, drawn, [strategy] * settings.pairs)))
        size = max(float(np.median(np.abs(gains))), settings.least_gain)
        typical_gain[strategy] = 0.8 * (typical_gain[strategy] or size) + 0.2 * size
        # One lucky burst can swing a replay, so no pair may count for much.
        votes = np.clip(gains / typical_gain[strategy], -1.5, 1.5) / settings.pairs
        rate = settings.step_size * (1 - 0.8 * step / steps)
        rate *= settings.wariness if strategy == "capacity" else 1
        change += rate * (np.tensordot(votes, nudges, 1) - settings.pull * change * is_used)
        mean += (change - mean) * min(3 / (step + 1), 1)  # steadier than the last step
    return bounded(changed(model, mean), model, settings.most_growth)
