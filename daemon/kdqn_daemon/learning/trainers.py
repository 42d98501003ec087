"""The two courses of training: a new network in full, and the heads of a trained one."""

import abc
import concurrent.futures
import dataclasses
import functools
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon import progress
from kdqn_daemon.learning import adapting, curriculum, dqn, episodes, tuning, validation
from kdqn_daemon.learning.adapting import Judge
from kdqn_daemon.learning.curriculum import Lessons
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.validation import Trial
from kdqn_daemon.placement.goals import AUTO_GOALS, STRATEGY_GOALS, Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Case, Floats

VARIATIONS, WIDE = 96, 32
# From scratch: steps at effort 1. Rejections are rare events, so capacity needs the most.
STEPS = {"capacity": 450, "load": 90, "energy": 150, "cost": 150, "sla": 120, "auto": 200}
MIXES = (  # goals that span the states of auto
    Goal(performance=0.4, utilisation=0.3, energy=0.3),
    Goal(performance=0.2, utilisation=0.8),
    Goal(performance=0.7, utilisation=0.15, energy=0.15),
)


class Search(NamedTuple):
    generations: int  # at effort 1
    spread: float
    episodes: int = 1  # in each generation


SEARCHES = {  # from a trained model
    "capacity": Search(80, 0.6, episodes=2),
    "load": Search(12, 0.2),
    "energy": Search(32, 0.25),
    "cost": Search(32, 0.2),
    "sla": Search(10, 0.2),
}
ENERGY_ANEW, COMPROMISE = Search(60, 0.5), Search(44, 0.5, episodes=2)
MARGIN = 0.02  # by which a new head must validate better, since the old one has seen more clouds


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    effort: float = 1.0  # scales the number of episodes, rounds and steps, and so the time
    generated: int = 0  # made-up clouds to learn from as well
    threads: int = 2  # the result does not depend on it
    show_progress: bool = False
    dqn_settings: dqn.Settings = dataclasses.field(default_factory=dqn.Settings)
    tuning_settings: tuning.Settings = dataclasses.field(default_factory=tuning.Settings)


def _judge(strategy: str, pool: list[Episode]) -> Judge:
    if strategy == "auto":
        return functools.partial(validation.feedback_loss, pool=pool)
    trials = [(episode, STRATEGY_GOALS[strategy]) for episode in pool]
    return functools.partial(validation.mean_loss, trials=trials)


class Trainer(abc.ABC):
    ROOMY_GROWTH = 1
    DQN_ROUNDS = 40

    def __init__(self, settings: Settings, workers: concurrent.futures.Executor) -> None:
        self.settings, self.workers = settings, workers
        self.random = np.random.default_rng(settings.seed)
        self.training, self.validation = Lessons(), Lessons()

    @abc.abstractmethod
    def tune_strategy(self, model: Model, strategy: str) -> Model:
        """Return a model that differs at most in the part for that strategy's objective."""

    @abc.abstractmethod
    def tune_mixes(self, model: Model) -> Model:
        """Return a model that differs at most in the weights for mixed goals."""

    @abc.abstractmethod
    def auto_trials(self, lessons: Lessons) -> list[Trial]:
        """Return what auto is judged on."""

    def track(self, label: str, numbers: range) -> Iterable[int]:
        return progress.track(numbers, label, show=self.settings.show_progress)

    def scaled(self, count: int, least: int = 1, most_effort: float = np.inf) -> int:
        return max(round(count * min(self.settings.effort, most_effort)), least)

    def prepare(self, case: Case | None) -> None:
        lessons = self.training, self.validation
        if case:
            numbers = self.track("episodes", range(self.scaled(VARIATIONS, 8, most_effort=1.5)))
            curriculum.add_case(*lessons, case, numbers, self.random, self.ROOMY_GROWTH)
        numbers = self.track("made-up clouds", range(self.settings.generated))
        curriculum.add_generated(*lessons, numbers, self.random)

    def judges(self, strategy: str) -> list[Judge]:
        """Return a judge for each replay on which the strategy is validated."""
        if strategy == "auto":
            trials = self.auto_trials(self.validation)
            return [functools.partial(validation.mean_loss, trials=[trial]) for trial in trials]
        pool = self.validation.about(STRATEGY_GOALS[strategy])
        return [_judge(strategy, [episode]) for episode in pool]

    def loss(self, model: Model, strategy: str) -> float:
        judges = self.judges(strategy)
        return statistics.fmean(self.workers.map(lambda judge: judge(model), judges))

    def losses(self, model: Model) -> dict[str, float]:
        return {strategy: self.loss(model, strategy) for strategy in (*STRATEGY_GOALS, "auto")}

    def best(self, models: Iterable[Model], strategy: str, margin: float = 0) -> Model:
        """Return the first model, unless another validates better by more than margin."""
        first, *others = models
        losses = [self.loss(first, strategy) - margin, *(self.loss(m, strategy) for m in others)]
        return [first, *others][losses.index(min(losses))]

    def fit(self, model: Model, label: str, settings: dqn.Settings) -> Model:
        rounds = self.track(label, range(self.scaled(self.DQN_ROUNDS, most_effort=3)))
        return dqn.fit(model, self.training.all, rounds, self.random, settings)

    def improve(self, start: Model) -> Model:
        model, settings = start, self.settings.dqn_settings
        donors: Sequence[Model] = (start, self.fit(start, "DQN", settings))
        for strategy, goal in STRATEGY_GOALS.items():
            objective = goal.index(1)
            starts = (tuning.with_objective(model, donor, objective) for donor in donors)
            model = self.best(starts, strategy)
            model = tuning.with_objective(model, self.tune_strategy(model, strategy), objective)
        calm = dataclasses.replace(settings, epsilon=0.05, forecasts_only=True)
        return self.fit(self.tune_mixes(model), "forecasts", calm)


class FromScratch(Trainer):
    """Tunes every weight. For a model that is to serve many clouds."""

    def auto_trials(self, lessons: Lessons) -> list[Trial]:
        return [(episode, goal) for goal in MIXES for episode in lessons.about(goal)]

    def tune_strategy(self, model: Model, strategy: str) -> Model:
        objective = STRATEGY_GOALS[strategy].index(1)
        noise = tuning.objective_noise(objective, self.settings.tuning_settings)
        return self._tune(model, strategy, noise)

    def tune_mixes(self, model: Model) -> Model:
        return self._tune(model, "auto", tuning.blend_noise(self.settings.tuning_settings))

    def _tune(self, model: Model, strategy: str, noise: Floats) -> Model:
        checkpoints = tuning.tune(
            model,
            noise,
            functools.partial(self._draw, strategy),
            self.scaled(STEPS[strategy]),
            functools.partial(self.track, strategy),
            self.random,
            self.workers,
            self.settings.tuning_settings,
        )
        return self.best([model, *checkpoints], strategy)

    def _draw(self, strategy: str, count: int) -> list[Trial]:
        if strategy == "auto":  # its own goals, and any that an operator might set
            picks = self.random.integers(len(MIXES) + 1, size=count)
            goals = [MIXES[n] if n < len(MIXES) else self._mixed_goal() for n in picks]
        else:
            goals = [STRATEGY_GOALS[strategy]] * count
        drawn = curriculum.draw(self.training.about(goals[0]), count, self.random)
        return list(zip(drawn, goals, strict=True))

    def _mixed_goal(self) -> Goal:
        while max(goal := dqn.random_goal(self.random)) == 1:
            pass
        return goal


class FromTrained(Trainer):
    """Keeps the hidden units, and searches for heads that suit one cloud."""

    # On a few dozen hosts, the luck of one host more or less drowns a gain in energy or cost.
    ROOMY_GROWTH = 3
    DQN_ROUNDS = 20

    def prepare(self, case: Case | None) -> None:
        super().prepare(case)
        self._is_overcommitted = any(episode.is_overcommitted for episode in self.training.all)
        if case and self._is_overcommitted:  # then memory tends to run out before vCPUs do
            numbers = self.track("long episodes", range(self.scaled(WIDE, 2, most_effort=1.5)))
            curriculum.add_wide(self.training, self.validation, case, numbers, self.random)
        busier = functools.partial(episodes.with_busier_tenants, random=self.random)
        for lessons, copies in ((self.training, 4), (self.validation, 1)):
            lessons.roomy = [busier(episode) for episode in lessons.roomy * copies]
            lessons.wide = [busier(episode) for episode in lessons.wide * copies]
            lessons.tight = [episodes.with_risk(episode) for episode in lessons.tight]

    def judges(self, strategy: str) -> list[Judge]:
        if strategy == "auto" and self._is_overcommitted:
            return [_judge("auto", [each]) for each in self.validation.all + self.validation.wide]
        wide = self.validation.wide if strategy == "energy" else []
        return super().judges(strategy) + [_judge(strategy, [each]) for each in wide]

    def auto_trials(self, lessons: Lessons) -> list[Trial]:
        met = {"slack": lessons.roomy, "filling": lessons.tight, "full": lessons.tight}
        return [(episode, AUTO_GOALS[state]) for state, pool in met.items() for episode in pool]

    def tune_strategy(self, model: Model, strategy: str) -> Model:
        if strategy == "sla" and not self._is_overcommitted:  # then it aims at what capacity does
            return adapting.with_copy(model, adapting.UTILISATION, adapting.PERFORMANCE)
        goal = STRATEGY_GOALS[strategy]
        build = functools.partial(adapting.with_head, model, goal.index(1))
        head = model.weights["heads"][goal.index(1), -1]
        found = [self._search(strategy, SEARCHES[strategy], build, self.training.about(goal), head)]
        if strategy == "energy" and self.training.wide:
            found.append(self._search(strategy, ENERGY_ANEW, build, self.training.wide))
        return self.best([model, *found], strategy, MARGIN)

    def tune_mixes(self, model: Model) -> Model:
        plain = adapting.unblended(model)  # the old blend was tuned for the old heads
        models = [plain, model]
        if self._is_overcommitted:
            # Then sla spreads and energy packs, and the sum of their scores is no middle way.
            build = functools.partial(adapting.with_compromise, plain)
            pool = self.training.tight + (self.training.wide or self.training.roomy)
            models.append(self._search("auto", COMPROMISE, build, pool))
        return self.best(models, "auto", MARGIN)

    def _search(
        self,
        strategy: str,
        search: Search,
        build: Callable[[Floats], Model],
        pool: list[Episode],
        start: Floats | None = None,
    ) -> Model:
        """Search on from start. With none, search from zero, over adapting.PACKING alone."""
        # With overcommit, sla and auto need searches too, and the others make room for them.
        is_halved = self._is_overcommitted and strategy not in ("sla", "auto")
        count = self.scaled(search.generations // (2 if is_halved else 1), least=5)
        generations = (
            _judge(strategy, curriculum.draw(pool, search.episodes, self.random))
            for _ in self.track(strategy, range(count))
        )
        silent = set.intersection(*(set(episode.silent_features) for episode in pool))
        places = adapting.PACKING if start is None else range(adapting.HEAD_SIZE)
        free = [place for place in places if place not in silent]
        start = np.zeros(adapting.HEAD_SIZE) if start is None else start
        # A short search cannot go far and come back.
        spread = search.spread * min(math.sqrt(self.settings.effort), 1)
        seed = int(self.random.integers(2**32))
        return adapting.search(build, start, free, spread, generations, seed, self.workers)
