"""The episodes to learn from, and the later ones to validate on."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.learning import episodes
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.learning.variations import Variations, prolonged
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.simulation import gpu_clouds, past, varied
from kdqn_daemon.simulation.cases import Case, Floats

FEWEST_VMS, FEWEST_VARIATIONS, MOST_VARIATIONS = 20, 6, 200
VALIDATION_SHARE = 0.2  # of the trace's VMs: the last to arrive
VALIDATED = 32  # episodes at full effort, since tight and roomy ones are also judged apart
LONGEST_SECONDS = 5 * 86400
MOST_VMS = 30_000  # of a made-up cloud; it bounds the time of a replay
FIRST_SEED = 1_000_000  # of the made-up clouds; the benchmarks score those below it


def _stakes(episode: Episode) -> Goal:
    """Return how much each objective has to gain in an episode."""
    is_tight = episode.is_tight
    saving = 0.25 if is_tight else 1  # a little, so that it is not bought with rejections
    balance = 0.05 if is_tight else 1  # there it yields to utilisation on purpose
    return Goal(0.01 + episode.is_overcommitted, 0.02 + is_tight, balance, saving, saving)


class Pool:
    def __init__(self, members: Sequence[Episode]) -> None:
        self.members = members
        self.overcommitted = [episode for episode in members if episode.is_overcommitted]
        self._stakes = np.array([_stakes(episode) for episode in members])
        self._stakes /= self._stakes.sum(axis=0)
        # A dear episode is drawn so rarely that it takes no more time than the others.
        costs = np.array([len(episode.start) * episode.table.shape[1] for episode in members])
        self._cheapness = 1 / np.maximum(costs, np.median(costs))

    def shares(self, goal: Goal) -> Floats:
        return self._stakes @ np.array(goal)

    def draw(self, goal: Goal, count: int, random: Generator) -> list[Episode]:
        odds = self.shares(goal) * self._cheapness
        return [self.members[n] for n in random.choice(len(odds), count, p=odds / odds.sum())]


def held_back_from(case: Case) -> float:
    return float(np.quantile(case.trace.start, 1 - VALIDATION_SHARE))


def _variation(
    case: Case, since: float, seconds: float, lead_in: float, random: Generator, settings: Settings
) -> Episode:
    trace = prolonged(case.trace, since, seconds, random)
    begin = random.uniform(since, max(trace.start[-1] - seconds, since))
    begin = float(trace.start[trace.start <= begin][-1])  # so that some VM comes
    hosts = min(int(random.integers(20, 64)), 2 * max(len(case.fleet), 8))
    clouds = Variations(dataclasses.replace(case, trace=trace))
    load = varied.draw_load(random)
    drawn = clouds.draw(random, begin - lead_in, begin + seconds, hosts, load)
    if settings.generated and not lead_in:  # a model for many clouds
        drawn = varied.with_some_traits(drawn, load, random)
    return episodes.prepare(drawn, begin)


def held_back(case: Case, count: int, random: Generator, settings: Settings) -> list[Episode]:
    """Return that many new episodes, which are scored on the last stretch alone."""
    split, seconds = held_back_from(case), LONGEST_SECONDS / 2
    lead_in = min(seconds, split - float(case.trace.start[0]))
    return [_variation(case, split, seconds, lead_in, random, settings) for _ in range(count)]


def _from_case(case: Case, random: Generator, settings: Settings) -> tuple[list, list]:
    """Training sees nothing of the last stretch, not even a deletion."""
    start = case.trace.start
    first, split = float(start[0]), held_back_from(case)
    if len(start) < FEWEST_VMS or split == first:
        raise KdqnError(
            f"The trace is too short to train on: it needs {FEWEST_VMS} VMs or more, spread over "
            "time, so that the last fifth can be held back"
        )
    known, training, validation = past.as_known_at(case, split), [], []
    count = min(settings.scaled(settings.variations, FEWEST_VARIATIONS), MOST_VARIATIONS)
    for number in settings.track("episodes", count):
        seconds = LONGEST_SECONDS * random.uniform(0.5, 1)
        training.append(_variation(known, first, seconds, 0, random, settings))
        if number % 3 == 0:
            validation += held_back(case, 1, random, settings)
    missing = min(settings.scaled(VALIDATED), VALIDATED) - len(validation)
    return training, validation + held_back(case, missing, random, settings)


def prepare(
    case: Case | None, random: Generator, settings: Settings
) -> tuple[list[Episode], list[Episode]]:
    """Return the episodes to train on, and those to validate on. Raises KdqnError."""
    training, validation = _from_case(case, random, settings) if case else ([], [])
    for number in settings.track("made-up clouds", settings.generated):
        generate = gpu_clouds.generate if number % 7 == 6 else varied.generate
        cloud = generate(int(random.integers(FIRST_SEED, 2**32)))
        episode = episodes.prepare(
            dataclasses.replace(cloud, trace=cloud.trace.take(slice(MOST_VMS)))
        )
        (training if number % 8 != 1 else validation).append(episode)
    return training, validation
