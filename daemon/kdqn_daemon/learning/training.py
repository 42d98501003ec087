"""Trains a model, and never returns one that validates worse than it started."""

import concurrent.futures
import dataclasses
import functools
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon import progress
from kdqn_daemon.learning import curriculum, dqn, tuning, validation
from kdqn_daemon.learning.curriculum import Lessons
from kdqn_daemon.learning.validation import Trial
from kdqn_daemon.placement.goals import STRATEGY_GOALS, Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Case, Floats

# Tuning steps at effort 1. Rejections are rare events, so capacity needs the most.
STEPS = {"capacity": 450, "load": 90, "energy": 150, "cost": 150, "sla": 120, "auto": 200}
STEPS_IF_TRAINED = {"capacity": 240, "load": 30, "energy": 110, "cost": 110, "sla": 30, "auto": 120}
# Tuned for one cloud, these sit in a narrow optimum that small nudges cannot leave for another.
LOOSENED = ("energy", "cost")
# Mixed goals that span the states of auto.
MIXES = (
    Goal(performance=0.4, utilisation=0.3, energy=0.3),
    Goal(performance=0.2, utilisation=0.8),
    Goal(performance=0.7, utilisation=0.15, energy=0.15),
)
VARIATIONS = 96
DQN_ROUNDS = 40


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    effort: float = 1.0  # scales the number of episodes, rounds and steps, and so the time
    generated: int = 0  # made-up clouds to learn from as well
    threads: int = 2  # the result does not depend on it
    show_progress: bool = False
    dqn_settings: dqn.Settings = dataclasses.field(default_factory=dqn.Settings)
    tuning_settings: tuning.Settings = dataclasses.field(default_factory=tuning.Settings)


class Result(NamedTuple):
    model: Model
    before: dict[str, float]  # validation loss by strategy; lower is better
    after: dict[str, float]


class _Trainer:
    def __init__(self, settings: Settings, workers: concurrent.futures.Executor) -> None:
        self.settings, self.workers = settings, workers
        self.random = np.random.default_rng(settings.seed)
        self.training, self.validation = Lessons(), Lessons()

    def track(self, label: str, numbers: range) -> Iterable[int]:
        return progress.track(numbers, label, show=self.settings.show_progress)

    def scaled(self, count: int, least: int = 1, most_effort: float = np.inf) -> int:
        return max(round(count * min(self.settings.effort, most_effort)), least)

    def prepare(self, case: Case | None) -> None:
        if case:
            numbers = self.track("episodes", range(self.scaled(VARIATIONS, 8, most_effort=1.5)))
            curriculum.add_case(self.training, self.validation, case, numbers, self.random)
        numbers = self.track("made-up clouds", range(self.settings.generated))
        curriculum.add_generated(self.training, self.validation, numbers, self.random)

    def loss(self, model: Model, strategy: str) -> float:
        goals = MIXES if strategy == "auto" else (STRATEGY_GOALS[strategy],)
        trials = [[(episode, goal)] for goal in goals for episode in self.validation.about(goal)]
        judge = functools.partial(validation.mean_loss, model)
        return statistics.fmean(self.workers.map(judge, trials))

    def losses(self, model: Model) -> dict[str, float]:
        return {strategy: self.loss(model, strategy) for strategy in STEPS}

    def best(self, models: Iterable[Model], strategy: str) -> Model:
        return min(models, key=lambda model: self.loss(model, strategy))

    def fit(self, model: Model, label: str, settings: dqn.Settings) -> Model:
        rounds = self.track(label, range(self.scaled(DQN_ROUNDS, most_effort=3)))
        return dqn.fit(model, self.training.all, rounds, self.random, settings)

    def trials(self, strategy: str, count: int) -> list[Trial]:
        if strategy == "auto":  # its own goals, and any that an operator might set
            picks = self.random.integers(len(MIXES) + 1, size=count)
            goals = [MIXES[pick] if pick < len(MIXES) else self._mixed_goal() for pick in picks]
        else:
            goals = [STRATEGY_GOALS[strategy]] * count
        episodes = curriculum.draw(self.training.about(goals[0]), count, self.random)
        return list(zip(episodes, goals, strict=True))

    def _mixed_goal(self) -> Goal:
        while max(goal := dqn.random_goal(self.random)) == 1:
            pass
        return goal

    def tune(self, model: Model, strategy: str, noise: Floats, steps: dict[str, int]) -> Model:
        checkpoints = tuning.tune(
            model,
            noise,
            functools.partial(self.trials, strategy),
            self.scaled(steps[strategy]),
            functools.partial(self.track, strategy),
            self.random,
            self.workers,
            self.settings.tuning_settings,
        )
        return self.best([model, *checkpoints], strategy)

    def improve(self, start: Model) -> Model:
        model, settings = start, self.settings
        steps = STEPS_IF_TRAINED if start.is_trained else STEPS
        donors: Sequence[Model] = (start, self.fit(start, "DQN", settings.dqn_settings))
        for strategy, goal in STRATEGY_GOALS.items():
            objective = goal.index(1)
            model = self.best(
                (tuning.with_objective(model, d, objective) for d in donors), strategy
            )
            noise = tuning.objective_noise(objective, settings.tuning_settings)
            if strategy in LOOSENED and start.is_trained:
                model = tuning.with_objective(model, model, objective, tuning.LOOSE_HEAD_NORM)
            tuned = self.tune(model, strategy, noise, steps)
            model = tuning.with_objective(model, tuned, objective)
        model = self.tune(model, "auto", tuning.blend_noise(settings.tuning_settings), steps)
        calm = dataclasses.replace(settings.dqn_settings, epsilon=0.05, forecasts_only=True)
        return self.fit(model, "forecasts", calm)


def train(case: Case | None, start: Model, settings: Settings) -> Result:
    """Learn from the first four fifths of case, and validate on the rest.

    The same arguments give the same model. Raises KdqnError if the trace is too short.
    """
    with concurrent.futures.ThreadPoolExecutor(settings.threads) as workers:
        trainer = _Trainer(settings, workers)
        trainer.prepare(case)
        model = trainer.improve(start)
        before, after = trainer.losses(start), trainer.losses(model)
    if sum(after.values()) >= sum(before.values()):
        return Result(start, before, before)
    about = {
        "started_from": start.fingerprint,
        "seed": settings.seed,
        "effort": settings.effort,
        "generated": settings.generated,
        "vms": len(case.trace) if case else 0,
    }
    return Result(Model(model.weights, about), before, after)
