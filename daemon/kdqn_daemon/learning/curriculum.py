"""The episodes to learn from, and the later ones to validate on."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.random import Generator

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.learning import episodes
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.variations import Variations, WideVariations, prolonged
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case, Trace

FEWEST_VMS = 20
VALIDATION_SHARE = 0.2  # of the trace's VMs: the last to arrive
LONGEST_SECONDS = 5 * 86400
TIGHT, ROOMY, SPARSE = (0.93, 1.1), (0.5, 0.85), (0.05, 0.4)  # peak demand over capacity
LARGE_FLEETS = (200, 300, 500, 1000, 2000)


@dataclasses.dataclass
class EpisodeSet:
    tight: list[Episode] = dataclasses.field(default_factory=list)
    roomy: list[Episode] = dataclasses.field(default_factory=list)
    wide: list[Episode] = dataclasses.field(default_factory=list)  # for energy, cost and auto

    def add(self, number: int, make: Callable[[tuple[float, float]], Episode]) -> None:
        if number % 2:
            self.roomy.append(make(SPARSE if number % 10 == 9 else ROOMY))
        else:
            self.tight.append(make(TIGHT))

    @property
    def all(self) -> list[Episode]:
        return self.tight + self.roomy

    def about(self, goal: Goal) -> list[Episode]:
        """Return the episodes in which this goal has something to gain."""
        if goal.utilisation == 1:
            return self.tight
        exposed = [episode for episode in self.all if episode.is_overcommitted]
        if goal.performance == 1:
            # Without overcommit, only a rejection hurts performance.
            return exposed + self.tight[: len(exposed) // 8] if exposed else self.tight
        return self.roomy if max(goal) == 1 else self.all + exposed


def effort(episode: Episode) -> int:
    """Roughly what one replay costs."""
    return len(episode.start) * episode.table.shape[1]


def draw(pool: Sequence[Episode], count: int, random: Generator) -> list[Episode]:
    """Pick episodes; a dear one so rarely that it takes no more time than the others."""
    costs = np.array([effort(episode) for episode in pool], dtype=np.float64)
    odds = 1 / np.maximum(costs, 2 * np.median(costs))
    return [pool[pick] for pick in random.choice(len(pool), count, p=odds / odds.sum())]


def _known_and_split(trace: Trace) -> tuple[Trace, float]:
    """Return the trace as it was known when its last stretch began, and that time."""
    split = float(np.quantile(trace.start, 1 - VALIDATION_SHARE))
    if len(trace) < FEWEST_VMS or split == trace.start[0]:
        raise KdqnError(
            f"The trace is too short to train on: it needs {FEWEST_VMS} VMs or more, spread over "
            "time, so that the last fifth can be held back"
        )
    known = trace.take(trace.start < split)
    return dataclasses.replace(known, end=np.where(known.end < split, known.end, np.inf)), split


def add_case(
    training: EpisodeSet,
    validation: EpisodeSet,
    case: Case,
    numbers: Iterable[int],
    random: Generator,
    vary: type[Variations] = Variations,
) -> None:
    """Add variations of a case. Training sees nothing of the last stretch, not even a deletion."""
    known, split = _known_and_split(case.trace)
    first, last = float(case.trace.start[0]), float(case.trace.start[-1])
    earlier = vary(dataclasses.replace(case, trace=known))
    whole = vary(case)

    def fleet_size(fewest: int, most: int) -> int:
        return min(int(random.integers(fewest, most)), max(len(case.fleet), 8))

    def earlier_window(loads: tuple[float, float]) -> Episode:
        length = min(split - first, LONGEST_SECONDS) * random.uniform(0.6, 1)
        # Centred on an arrival, so that no window is empty.
        begin = float(np.clip(random.choice(known.start) - length / 2, first, split - length))
        hosts = fleet_size(24, 60)
        return earlier.draw(random, begin, begin + length + 1, hosts, random.uniform(*loads))

    def last_stretch(loads: tuple[float, float]) -> Episode:
        hosts = fleet_size(30, 70)
        begin = max(split - LONGEST_SECONDS / 2, first)
        episode = whole.draw(random, begin, last, hosts, random.uniform(*loads))
        return episode._replace(scored_from=split)

    for number in numbers:
        training.add(number, earlier_window)
        if number % 6 < 2:
            validation.add(number, last_stretch)


def add_wide(
    training: EpisodeSet,
    validation: EpisodeSet,
    case: Case,
    numbers: Iterable[int],
    random: Generator,
) -> None:
    """As add_case, but variations that differ more from the trace. The roomy ones last longer."""
    known, split = _known_and_split(case.trace)
    first = float(known.start[0])

    def cloud(trace: Trace, earliest: float, latest: float) -> Episode:
        begin = random.uniform(earliest, max(latest, earliest))
        finish = min(begin + LONGEST_SECONDS, float(trace.start[-1]))
        begin = min(begin, float(trace.start[trace.start <= finish][-1]))  # so that some VM comes
        hosts = min(int(random.integers(70, 130)), 3 * max(len(case.fleet), 8))
        clouds = WideVariations(dataclasses.replace(case, trace=trace))
        return clouds.draw(random, begin, finish, hosts, random.uniform(*ROOMY))

    tight = []  # add_case makes a tight episode for each even number
    for number in numbers:
        tight.append(2 * number)
        earlier = prolonged(known, first, LONGEST_SECONDS, random)
        training.wide.append(cloud(earlier, first, earlier.start[-1] - LONGEST_SECONDS))
        if number % 3 == 0:
            whole = prolonged(case.trace, split, LONGEST_SECONDS / 2, random)
            lead_in = max(split - LONGEST_SECONDS / 2, first)
            validation.wide.append(cloud(whole, lead_in, lead_in)._replace(scored_from=split))
    add_case(training, validation, case, tight, random, WideVariations)


def add_generated(
    training: EpisodeSet, validation: EpisodeSet, numbers: Iterable[int], random: Generator
) -> None:
    def cloud(loads: tuple[float, float], hosts: int = 0, days: float = 0) -> Episode:
        overcommit = float(random.choice([1, 1, 1, 1, 2, 3, 4, 4, 6]))
        hosts = hosts or round(10 * (8 / overcommit**0.5) ** random.random())
        days = days or random.uniform(2, 6)
        seed, load = int(random.integers(2**32)), random.uniform(*loads)
        return episodes.prepare(
            workload.generate(seed, hosts=hosts, days=days, load=load, overcommit=overcommit)
        )

    def large_cloud(loads: tuple[float, float]) -> Episode:
        hosts, seed = next(large), int(random.integers(2**32))
        load, days = random.uniform(*loads), max(200 / hosts, 0.15)
        return episodes.prepare(workload.generate(seed, hosts=hosts, days=days, load=load))

    large = itertools.cycle(LARGE_FLEETS)
    for number in numbers:
        training.add(number, large_cloud if number % 61 == 60 else cloud)
        if number % 8 < 2:
            validation.add(number, cloud)
