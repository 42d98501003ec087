"""The one way to judge a model: a loss from whole replays, as the daemon would run.

Lower is better. Tuning, validation and the promotion gate all use it.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.usage import Mask
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.placement import feedback
from kdqn_daemon.placement.goals import STRATEGY_GOALS, Goal, of_strategy
from kdqn_daemon.placement.model import OWN_WEIGHTS, Model
from kdqn_daemon.simulation import metrics, replay
from kdqn_daemon.simulation.cases import REJECTED, Case, Floats

Aim = str | Goal  # a strategy, or an operator's weights
# What each strategy's results are weighed by. The goal of auto moves, but what it is for does not.
# A purpose also picks the episodes. Most of auto's are roomy: only there can it save.
PURPOSES = STRATEGY_GOALS | {"auto": Goal(performance=0.15, utilisation=0.3, energy=0.55)}
# Turning VMs away or starving them is no way to save, so every aim pays something for both.
GUARD = Goal(performance=0.03, utilisation=0.45)
# Rejections and starving come in rare bursts, so what makes them likely counts too.
RISK, CROWDING = 0.15, 0.7
MARGIN = 0.02  # a smaller difference in loss is none; it is about 0.2% of energy
STANDARD_ERRORS = 2.5  # a difference of more is not luck
STRETCHES = 3  # of the real replay


class Stretch(NamedTuple):
    """A part of a real replay, which counts what happened and not what was likely."""

    metrics: metrics.Metrics
    lost_pct: float
    vcpu_ticks: float
    risk_pct: float = 0
    crowded_pct: float = 0


def purpose(aim: Aim) -> Goal:
    return aim if isinstance(aim, Goal) else PURPOSES[aim]


@functools.cache
def _read_by(strategy: str) -> Mask:
    """Return which objectives ever count under a strategy."""
    conditions = itertools.product(feedback.STATES, feedback.ROOMS, (False, True))
    return np.any([of_strategy(strategy, *each) for each in conditions], axis=0)


def deciding_weights(model: Model, strategy: str) -> bytes:
    """Two models that agree in these replay alike."""
    names = [*OWN_WEIGHTS, "auto"] if strategy == "auto" else OWN_WEIGHTS
    return b"".join(model.weights[name][_read_by(strategy)].tobytes() for name in names)


def differing(model: Model, rival: Model) -> list[str]:
    """Return the strategies under which two models may choose different hosts."""
    return [s for s in PURPOSES if deciding_weights(model, s) != deciding_weights(rival, s)]


def losses(run: kernel.Run | Stretch) -> Goal:
    """One unit is about 10% of energy or cost, 20% of imbalance, or the first 0.25% rejected."""
    result, served = run.metrics, run.vcpu_ticks + 1
    starving = result.starved_pct + CROWDING * run.crowded_pct
    return Goal(
        # With the root alone, a model that already starves VMs could starve more for little.
        performance=2 * math.sqrt(starving + 0.02) + starving,
        utilisation=2 * math.sqrt(run.lost_pct + RISK * run.risk_pct + 0.01),
        balance=5 * math.log(result.imbalance + 1e-6),
        energy=10 * math.log((result.kwh + 1e-6) / served),
        cost=10 * math.log((result.cost + 1e-6) / served),
    )


def loss(model: Model, episode: Episode, aim: Aim) -> float:
    """Only differences between models on the same episode mean anything."""
    return _weighed(kernel.run(episode, model, aim), aim)


def really_loses(
    model: Model, rival: Model, case: Case, since: float, aim: Aim, deviation: float
) -> bool:
    """The compiled replay is only a copy, so the daemon's own code has the last word.

    deviation is that of the difference in loss from one replay to the next, by luck.
    """
    edges = np.linspace(since, case.trace.start[-1] + 1, STRETCHES + 1).tolist()
    theirs, ours = (real_losses(each, case, aim, edges) for each in (rival, model))
    return bool(np.median(ours - theirs) > max(STANDARD_ERRORS * deviation, MARGIN))


def real_losses(model: Model, case: Case, aim: Aim, edges: Sequence[float]) -> Floats:
    """Replay with the daemon's own code, and return the loss between each time and the next."""
    outcome, trace, found = replay.replay(case, replay.Learned(case, model, aim)), case.trace, []
    for begin, end in itertools.pairwise(edges):
        ticks = slice(*np.searchsorted(outcome.times, [begin, end]))
        vcpus = trace.size[:, 0] * (begin <= trace.start) * (trace.start < end)
        total = metrics.total(outcome.samples[ticks])
        result = metrics.summarise(total, vcpus[outcome.placed == REJECTED].sum(), vcpus.sum())
        found.append(_weighed(Stretch(result, result.rejected_pct, total.allocated), aim))
    return np.array(found)


def _weighed(run: kernel.Run | Stretch, aim: Aim) -> float:
    return float(np.maximum(purpose(aim), GUARD) @ losses(run))
