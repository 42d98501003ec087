"""The two recipes for training: a new network in full, and the heads of a trained one."""

import abc
import concurrent.futures
import dataclasses
import functools
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon import progress
from kdqn_daemon.learning import (
    adapting,
    curriculum,
    dqn,
    episodes,
    evolution,
    kernel_scoring,
    validation,
)
from kdqn_daemon.learning.curriculum import EpisodeSet
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.validation import Trial
from kdqn_daemon.placement.goals import AUTO_GOALS, STRATEGY_GOALS, Goal
from kdqn_daemon.placement.model import WEIGHT_SHAPES, Model
from kdqn_daemon.simulation.cases import Case, Floats

VARIATIONS, WIDE = 96, 72
# From scratch: steps at effort 1. Rejections are rare events, so capacity needs the most.
STEPS = {"capacity": 450, "load": 90, "energy": 150, "cost": 150, "sla": 120, "auto": 200}
MIXES = (  # goals that span the states of auto
    Goal(performance=0.4, utilisation=0.3, energy=0.3),
    Goal(performance=0.2, utilisation=0.8),
    Goal(performance=0.7, utilisation=0.15, energy=0.15),
)


class Search(NamedTuple):
    steps: int  # at effort 1
    spread: float = 0.12
    rate: float = 1.0
    anew: bool = False  # from zero over the plain features, and not on from the present head


SEARCHES = {  # from a trained model
    "capacity": Search(600, spread=0.25, rate=0.7),
    "load": Search(120),
    "energy": Search(400, anew=True),
    "cost": Search(240, anew=True),
    "sla": Search(80),
}
COMPROMISE = Search(260, anew=True)
PACKING = ("energy", "cost")  # pays only as hosts drain, which takes the long, wide episodes
FEWEST_STEPS = 8
STEPS_TO_START_ANEW = 60  # a shorter search from zero would not catch up with a trained head
MARGIN = 0.01  # by which a new head must validate better, since the old one has seen more clouds
Judge = Callable[[Model], float]  # a loss


@dataclasses.dataclass(frozen=True)
class Settings:
    seed: int = 0
    effort: float = 1.0  # scales the number of episodes, rounds and steps, and so the time
    generated: int = 0  # made-up clouds to learn from as well
    threads: int = 2  # the result does not depend on it
    show_progress: bool = False
    dqn_settings: dqn.Settings = dataclasses.field(default_factory=dqn.Settings)
    evolution_settings: evolution.Settings = dataclasses.field(default_factory=evolution.Settings)


def _judges(trials: Iterable[Trial]) -> list[Judge]:
    return [functools.partial(validation.mean_loss, trials=[trial]) for trial in trials]


class Trainer(abc.ABC):
    DQN_ROUNDS = 40

    def __init__(self, settings: Settings, workers: concurrent.futures.Executor) -> None:
        self.settings, self.workers = settings, workers
        self.random = np.random.default_rng(settings.seed)
        self.training, self.validation = EpisodeSet(), EpisodeSet()

    @abc.abstractmethod
    def tune_strategy(self, model: Model, strategy: str) -> Model:
        """Return a model that differs at most in the part for that strategy's objective."""

    @abc.abstractmethod
    def tune_mixes(self, model: Model) -> Model:
        """Return a model that differs at most in the weights for mixed goals."""

    @abc.abstractmethod
    def judges(self, strategy: str) -> list[Judge]:
        """Return a judge for each replay on which the strategy is validated."""

    def track(self, label: str, numbers: range) -> Iterable[int]:
        return progress.track(numbers, label, show=self.settings.show_progress)

    def scaled(self, count: int, least: int = 1, most_effort: float = np.inf) -> int:
        return max(round(count * min(self.settings.effort, most_effort)), least)

    def prepare(self, case: Case | None) -> None:
        sets = self.training, self.validation
        if case:
            numbers = self.track("episodes", range(self.scaled(VARIATIONS, 8, most_effort=1.5)))
            curriculum.add_case(*sets, case, numbers, self.random)
        numbers = self.track("made-up clouds", range(self.settings.generated))
        curriculum.add_generated(*sets, numbers, self.random)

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
            starts = (evolution.with_objective(model, donor, objective) for donor in donors)
            model = self.best(starts, strategy)
            model = evolution.with_objective(model, self.tune_strategy(model, strategy), objective)
        calm = dataclasses.replace(settings, epsilon=0.05, forecasts_only=True)
        return self.fit(self.tune_mixes(model), "forecasts", calm)


class FromScratch(Trainer):
    """Tunes every weight. For a model that is to serve many clouds."""

    def judges(self, strategy: str) -> list[Judge]:
        goals = MIXES if strategy == "auto" else [STRATEGY_GOALS[strategy]]
        return _judges((each, goal) for goal in goals for each in self.validation.about(goal))

    def tune_strategy(self, model: Model, strategy: str) -> Model:
        objective = STRATEGY_GOALS[strategy].index(1)
        noise = evolution.objective_noise(objective, self.settings.evolution_settings)
        return self._tune(model, strategy, noise)

    def tune_mixes(self, model: Model) -> Model:
        return self._tune(model, "auto", evolution.blend_noise(self.settings.evolution_settings))

    def _tune(self, model: Model, strategy: str, noise: Floats) -> Model:
        checkpoints = evolution.tune(
            model,
            noise,
            functools.partial(self._draw, strategy),
            self.scaled(STEPS[strategy]),
            functools.partial(self.track, strategy),
            self.random,
            self.workers,
            self.settings.evolution_settings,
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
    """Searches for heads that suit one cloud. One trace is too little to move the hidden units."""

    DQN_ROUNDS = 20

    def prepare(self, case: Case | None) -> None:
        super().prepare(case)
        self._is_overcommitted = any(episode.is_overcommitted for episode in self.training.all)
        made_up = self.settings.generated // 2  # the last of the roomy; they run for days, too
        self.training.wide += self.training.roomy[-made_up:] if made_up else []
        if case:
            numbers = self.track("wide episodes", range(self.scaled(WIDE, 2, most_effort=1.5)))
            curriculum.add_wide(self.training, self.validation, case, numbers, self.random)
        busier = functools.partial(episodes.with_busier_tenants, random=self.random)
        for episode_set, copies in ((self.training, 4), (self.validation, 1)):
            episode_set.roomy = [busier(episode) for episode in episode_set.roomy * copies]
            episode_set.wide = [busier(episode) for episode in episode_set.wide * copies]
            episode_set.tight = [episodes.with_risk(episode) for episode in episode_set.tight]

    def judges(self, strategy: str) -> list[Judge]:
        held = self.validation
        if strategy == "auto" and self._is_overcommitted:
            pool = held.all + held.wide
            return [functools.partial(validation.feedback_loss, episode=each) for each in pool]
        if strategy == "auto":  # nothing starves, so each state is judged where it would arise
            met = {"slack": held.roomy, "filling": held.tight, "full": held.tight}
            return _judges((each, AUTO_GOALS[state]) for state in met for each in met[state])
        goal = STRATEGY_GOALS[strategy]
        pool = held.about(goal) + (held.wide if strategy in PACKING else [])
        return _judges((episode, goal) for episode in pool)

    def tune_strategy(self, model: Model, strategy: str) -> Model:
        if strategy == "sla" and not self._is_overcommitted:  # then it aims at what capacity does
            return adapting.with_copy(model, adapting.UTILISATION, adapting.PERFORMANCE)
        goal, search = STRATEGY_GOALS[strategy], SEARCHES[strategy]
        pool = self.training.wide if strategy in PACKING else self.training.about(goal)
        # With overcommit, sla and auto need searches too, and the others make room for them.
        is_halved = self._is_overcommitted and strategy != "sla"
        steps = self.scaled(search.steps // (2 if is_halved else 1), FEWEST_STEPS)
        search = search._replace(steps=steps, anew=search.anew and steps >= STEPS_TO_START_ANEW)
        return self.best([model, self._search(model, strategy, search, pool)], strategy, MARGIN)

    def tune_mixes(self, model: Model) -> Model:
        plain = adapting.unblended(model)  # the old blend was tuned for the old heads
        models = [plain, model]
        if self._is_overcommitted:
            # Then sla spreads and energy packs, and the sum of their scores is no middle way.
            search = COMPROMISE._replace(steps=self.scaled(COMPROMISE.steps, FEWEST_STEPS))
            found = self._search(plain, "auto", search, self.training.wide)
            models.append(adapting.with_compromise(plain, found))
        return self.best(models, "auto", MARGIN)

    def _search(self, model: Model, strategy: str, search: Search, pool: list[Episode]) -> Model:
        """Return model with another head for the strategy. That of auto takes energy's place."""
        goal = STRATEGY_GOALS["energy" if strategy == "auto" else strategy]
        objective = goal.index(1)
        places = kernel_scoring.PLAIN if search.anew else range(WEIGHT_SHAPES["heads"][-1])
        *_, found = evolution.tune(
            adapting.with_blank_head(model, objective) if search.anew else model,
            evolution.head_noise(objective, places, search.spread),
            lambda count: [(each, goal) for each in curriculum.draw(pool, count, self.random)],
            search.steps,
            functools.partial(self.track, strategy),
            self.random,
            self.workers,
            evolution.Settings(rate=search.rate, averaging=0),
            (lambda run, _: validation.auto_loss(run)) if strategy == "auto" else validation.loss,
        )
        return evolution.with_objective(model, found, objective)
