"""The latest decision records, in memory. The worker copies them to the database."""

import collections
import dataclasses
import itertools
from dataclasses import dataclass, field

import numpy as np

from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.history import Outlook
from kdqn_daemon.placement.model import HORIZONS, Array

CAPACITY = 10_000
HOSTS_SHOWN = 5

Amount = int | float  # so that a whole number stays one in JSON


@dataclass
class RankedHost:
    uuid: str
    host: str
    cluster: str | None
    score: float
    note: str | None
    predictions: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass
class Landing:
    uuid: str | None
    host: str | None


@dataclass(kw_only=True)
class DecisionRecord:
    """docs/reference/formats.md has the fields. A new one needs a default, for stored records."""

    time: float
    request_id: str
    server: str
    project: str
    vcpus: Amount
    memory_mb: Amount
    disk_gb: Amount
    resources: dict[str, Amount] = field(default_factory=dict)
    move: bool
    mode: str
    strategy: str
    strategy_source: str
    ignored: list[str] = field(default_factory=list)
    goal_reason: str
    model: str
    candidates: int
    searched: int
    sequence: int = 0
    lasting: float
    goal: dict[str, float]
    ranking: list[RankedHost]
    landed: Landing | None = None


@dataclass
class Decision:
    record: DecisionRecord  # without its predictions
    outlook: Outlook
    predictions: Array  # by host, objective and horizon

    def whole(self) -> DecisionRecord:
        """Built only when asked for, since most decisions are never looked at in memory."""
        values, ranking = np.round(self.predictions.astype(float), 4).tolist(), []
        for host, its in zip(self.record.ranking, values, strict=True):
            by_horizon = (dict(zip(HORIZONS, each, strict=True)) for each in its)
            predictions = dict(zip(OBJECTIVES, by_horizon, strict=True))
            ranking.append(dataclasses.replace(host, predictions=predictions))
        return dataclasses.replace(self.record, ranking=ranking)


class Journal:
    def __init__(self) -> None:
        self._sequence = self._copied = 0
        self._decisions: collections.deque[Decision] = collections.deque()
        self._latest: dict[str, Decision] = {}

    def number(self, revised: Decision | None = None) -> int:
        """Return the next record's. It replaces one that it revises, unless that was copied."""
        if revised and revised.record.sequence > self._copied:
            return revised.record.sequence
        return self._sequence + 1

    def add(self, decision: Decision, revised: Decision | None = None) -> None:
        if revised and (number := self.number(revised)) <= self._sequence:
            decision.record.sequence = number
            vars(revised).update(vars(decision))
            return
        self._sequence += 1
        decision.record.sequence = self._sequence
        self._decisions.append(decision)
        self._latest[decision.record.server] = decision
        if len(self._decisions) > CAPACITY:
            oldest = self._decisions.popleft()
            if self._latest[oldest.record.server] is oldest:
                del self._latest[oldest.record.server]

    def latest(self, server: str) -> Decision | None:
        return self._latest.get(server)

    def after(self, sequence: int, limit: int) -> list[Decision]:
        first = max(len(self._decisions) - (self._sequence - sequence), 0)
        found = list(itertools.islice(self._decisions, first, first + limit))
        if found:
            self._copied = max(self._copied, found[-1].record.sequence)
        return found
