"""The last stage of training: an evolution strategy on whole replays.

The DQN looks few arrivals ahead, and a whole replay sees them all. Each step tries opposite nudges
of the weights on the same episode, and moves toward the better of each pair.
"""

import concurrent.futures
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from kdqn_daemon.learning import curriculum, dqn, judge
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import Array, Model

# Each aim's share of the steps; None is a random goal. Saving needs the longest view.
SHARES = {"capacity": 2, "auto": 4, "energy": 4, "cost": 4, "load": 1, "sla": 1, None: 1}


def _rows(model: Model) -> Array:
    """Return the weights that the ranking reads, in a row for each objective."""
    weights = model.weights
    parts = weights["heads"][:, -1], weights["hidden"], weights["hidden_shared"]
    return np.hstack([part.reshape(len(OBJECTIVES), -1) for part in parts])


def _with_rows(model: Model, rows: Array) -> Model:
    heads, hidden, shared = (model.weights[name] for name in ("heads", "hidden", "hidden_shared"))
    heads, rows = heads.copy(), rows.astype(np.float32)
    heads[:, -1], of_hidden, of_shared = np.hsplit(
        rows, np.cumsum([heads.shape[2], hidden[0].size])
    )
    changed = {
        "hidden": of_hidden.reshape(hidden.shape),
        "hidden_shared": of_shared.reshape(shared.shape),
    }
    return Model(model.weights | changed | {"heads": heads})


def tune(
    model: Model,
    episodes: Sequence[Episode],
    random: Generator,
    workers: concurrent.futures.Executor,
    settings: Settings,
) -> Model:
    rows, pool, steps = _rows(model), curriculum.Pool(episodes), settings.scaled(settings.steps)
    heads = model.weights["heads"][:, -1]
    noise = np.full(rows.shape, settings.hidden_noise)
    noise[:, : heads.shape[1]] = settings.head_noise * np.linalg.norm(heads, axis=1, keepdims=True)
    start, mean = rows.copy(), rows.copy()
    aims = [aim for aim, share in SHARES.items() for _ in range(share)]
    typical_gain = dict.fromkeys(SHARES, 0.0)

    def gain(nudge: Array, episode: Episode, aim: judge.Aim) -> float:
        toward, away = (
            judge.loss(_with_rows(model, rows + n), episode, aim) for n in (nudge, -nudge)
        )
        return away - toward

    for step in settings.track("tuning", steps):
        name = aims[random.integers(len(aims))]
        aim = name or dqn.random_goal(random)
        goal = judge.purpose(aim)
        # Every pair has its own episode, so that no one history steers the step.
        drawn = pool.draw(goal, settings.pairs, random)
        nudges = random.normal(size=(settings.pairs, *rows.shape)) * noise * np.sign(goal)[:, None]
        gains = np.array(list(workers.map(gain, nudges, drawn, [aim] * settings.pairs)))
        size = float(np.median(np.abs(gains)))
        typical_gain[name] = 0.8 * (typical_gain[name] or size) + 0.2 * size
        # One lucky burst can swing a replay, so no pair may count for much.
        votes = np.clip(gains / (typical_gain[name] + 1e-4), -1.5, 1.5) / settings.pairs
        rate = settings.step_size * (1 - 0.8 * step / steps) * np.array(goal)[:, None]
        rows += rate * (np.tensordot(votes, nudges, 1) - settings.pull * (rows - start))
        mean += (rows - mean) * min(3 / (step + 1), 1)  # steadier than the last step
    return _with_rows(model, mean)
