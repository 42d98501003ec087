"""How good a model is at a goal: one number from whole replays. Lower is better."""

import math
import statistics
from collections.abc import Sequence

from kdqn_daemon.learning import episodes, kernel
from kdqn_daemon.placement.goals import AUTO_GOALS, STRATEGY_GOALS, Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Case

# Turning VMs away or starving them is no way to save, so every goal pays something for both.
GUARD = Goal(performance=0.1, utilisation=0.25)
STARVED_PRICE = 0.3  # for auto, 1% of CPU demand starved is as bad as 3% more energy
# Most starving comes in the few episodes where a crowded project turns busy. A search that caps
# what one episode counts for overlooks those, so crowding is charged in all of them.
CROWDED_PRICE = 0.3
Trial = tuple[episodes.Episode, Goal]


def _rejection_loss(run: kernel.Run) -> float:
    return 2 * math.sqrt(run.metrics.rejected_pct + run.risk_pct + 0.01)


def _energy_loss(run: kernel.Run) -> float:
    return 10 * math.log((run.metrics.kwh + 1e-6) / (run.vcpu_ticks + 1))


def loss(run: kernel.Run, goal: Goal) -> float:
    """One unit is about 10% of energy or cost, 20% of imbalance, or the first 0.25% rejected."""
    result, served = run.metrics, run.vcpu_ticks + 1
    losses = Goal(
        performance=2 * math.sqrt(result.starved_pct + 0.001),
        utilisation=_rejection_loss(run),
        balance=5 * math.log(result.imbalance + 1e-6),
        energy=_energy_loss(run),
        cost=10 * math.log((result.cost + 1e-6) / served),
    )
    return sum(max(w, guard) * x for w, guard, x in zip(goal, GUARD, losses, strict=True))


def mean_loss(model: Model, trials: Sequence[Trial]) -> float:
    return statistics.fmean(
        loss(kernel.run(episode, model.scorer(goal)), goal) for episode, goal in trials
    )


def auto_loss(run: kernel.Run) -> float:
    return (
        _energy_loss(run)
        + STARVED_PRICE * run.metrics.starved_pct
        + CROWDED_PRICE * run.crowded_pct
        + GUARD.utilisation * _rejection_loss(run)
    )


def feedback_loss(model: Model, episode: episodes.Episode) -> float:
    """Return the loss of auto as it really runs: hosts that one state wakes stay on in the next."""
    return auto_loss(kernel.run(episode, [model.scorer(goal) for goal in AUTO_GOALS.values()]))


def judge(model: Model, case: Case, scored_from: float, goals: Sequence[Goal] = ()) -> float:
    """Return the loss on the stretch of case from that time on, by default over every strategy.

    Only differences between models on the same stretch mean anything.
    """
    episode = episodes.prepare(case, scored_from)
    goals = goals or [*STRATEGY_GOALS.values(), *AUTO_GOALS.values()]
    return mean_loss(model, [(episode, goal) for goal in goals])
