"""A strategy for an application that names none, from what people chose for others like it.

The steps are those of Peng, Wang and Tang: the same type label, then the same demand, then the
most similar application, then the label's most common choice, then the default.
"""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.apps import strategies
from kdqn_daemon.apps.application import App

LOWEST_RATIO, HIGHEST_RATIO = 0.85, 1.15
LEAST_SIMILARITY = 0.5
ROUNDING = 1e-9
# A modest replica. Demand is measured in these, or the largest unit would decide every cosine.
UNITS = {
    "vcpus": 2,
    "memory_gb": 4,
    "disk_gb": 40,
    "gpu_memory_gb": 8,
    "bandwidth_mbps": 100,
    "traffic_gb_per_hour": 10,
}

Values = NDArray[np.float64]


class Choice(NamedTuple):
    """A deployment whose strategy a person named. A matched strategy is never a vote."""

    name: str
    project: str
    type: str
    scenarios: list[str]
    technologies: list[str]
    replica: dict[str, float]
    strategy: str


class Match(NamedTuple):
    strategy: str
    step: str  # named, demand, similarity, label or default
    reason: str


class ChoiceMatcher:
    """Choices under one type label, newest first, arranged for matching."""

    def __init__(self, choices: Sequence[Choice]) -> None:
        self._choices = choices
        self._demand = np.array([_demand(each.replica) for each in choices]).reshape(-1, len(UNITS))
        self._scenarios = _Tags([each.scenarios for each in choices])
        self._technologies = _Tags([each.technologies for each in choices])
        self._votes: dict[tuple[str, str], list[str]] = {}
        for each in choices:
            self._votes.setdefault((each.project, each.name), []).append(each.strategy)
        self._favourite = _most_chosen(each.strategy for each in choices) if choices else ""

    def match(self, app: App, default: str) -> Match:
        if not self._choices:
            reason = f"nobody lately chose a strategy for the type {app.type!r}"
            return Match(default, "default", reason)
        demand = np.array(_demand(app.replica))
        if (same := self._same_demand(demand)).any():
            earlier = self._choices[int(same.argmax())]
            strategy = _most_chosen(self._votes[earlier.project, earlier.name])
            return Match(strategy, "demand", f"its demand is within 15% of that of {earlier.name}")
        similarity = self._similarity(app, demand)
        if (best := similarity.max()) >= LEAST_SIMILARITY - ROUNDING:
            earlier = self._choices[int(np.argmax(similarity >= best - ROUNDING))]
            reason = f"it is most like {earlier.name}, at {best:.2f}"
            return Match(earlier.strategy, "similarity", reason)
        name = next(each.name for each in self._choices if each.strategy == self._favourite)
        reason = f"most chosen for the type {app.type!r}, lately for {name}"
        return Match(self._favourite, "label", reason)

    def _same_demand(self, demand: Values) -> NDArray[np.bool_]:
        # NaN fails every comparison, so a figure that either side leaves out is skipped.
        lowest, highest = demand * (LOWEST_RATIO - ROUNDING), demand * (HIGHEST_RATIO + ROUNDING)
        differs = (self._demand < lowest) | (self._demand > highest)
        return ~differs.any(axis=1) & ~np.isnan(self._demand + demand).all(axis=1)

    def _similarity(self, app: App, demand: Values) -> Values:
        """The mean cosine over those of scenarios, technologies and demand that app states."""
        cosines = []
        if app.scenarios:
            cosines.append(self._scenarios.cosine(app.scenarios))
        if app.technologies:
            cosines.append(self._technologies.cosine(app.technologies))
        if app.replica:
            stated = ~np.isnan(self._demand)
            theirs, ours = np.where(stated, self._demand, 0), np.nan_to_num(demand)
            norms = np.sqrt((theirs**2 @ ~np.isnan(demand)) * (stated @ ours**2))
            cosines.append(theirs @ ours / np.where(norms > 0, norms, 1))
        return np.mean(cosines or [np.zeros(len(self._choices))], axis=0)


class _Tags:
    def __init__(self, tags_of_each: list[list[str]]) -> None:
        rows = collections.defaultdict(list)
        for row, tags in enumerate(tags_of_each):
            for tag in tags:
                rows[tag].append(row)
        self._rows = {tag: np.array(found) for tag, found in rows.items()}
        self._counts = np.array([len(tags) or 1 for tags in tags_of_each])

    def cosine(self, tags: list[str]) -> Values:
        common = np.zeros(len(self._counts))
        for tag in self._rows.keys() & tags:
            common[self._rows[tag]] += 1
        return common / np.sqrt(self._counts * len(tags))


def for_labels(choices: Iterable[Choice], shared: bool) -> dict[str, dict[str, str]]:
    """Project (or * if shared) to type label to strategy, for boots that state only a label."""
    by_label = collections.defaultdict(list)
    for each in choices:
        by_label["*" if shared else each.project, each.type].append(each)
    table: dict[str, dict[str, str]] = {}
    for (project, label), found in by_label.items():
        weights = strategies.parse(ChoiceMatcher(found).match(App("", label), "").strategy)
        table.setdefault(project, {})[label] = strategies.for_servers(weights)
    return table


def _demand(replica: dict[str, float]) -> list[float]:
    return [replica.get(name, np.nan) / unit for name, unit in UNITS.items()]


def _most_chosen(votes: Iterable[str]) -> str:
    """A tie goes to the one met first, which is the newest."""
    return collections.Counter(votes).most_common(1)[0][0]
