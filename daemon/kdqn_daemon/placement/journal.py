"""The latest decision records, in memory. The worker copies them to the database."""

import collections
import dataclasses
import itertools
from typing import Any

import numpy as np

from kdqn_daemon.placement.goals import OBJECTIVES, Goal
from kdqn_daemon.placement.history import Outlook
from kdqn_daemon.placement.model import HORIZONS, Array

CAPACITY = 10_000
HOSTS_SHOWN = 5


@dataclasses.dataclass
class Decision:
    fields: dict[str, Any]  # the record's plain fields, ready for JSON
    outlook: Outlook
    goal: Goal
    hosts: list[dict[str, Any]]
    predictions: Array  # by host, objective and horizon
    landed: dict[str, str] | None = None

    def record(self) -> dict[str, Any]:
        """Built only when asked for, since most decisions are never looked at in memory."""
        values = np.round(self.predictions.astype(float), 4).tolist()
        predictions = [
            {
                objective: dict(zip(HORIZONS, horizons, strict=True))
                for objective, horizons in zip(OBJECTIVES, host, strict=True)
            }
            for host in values
        ]
        return {
            **self.fields,
            "lasting": round(self.outlook.lasting, 2),
            "goal": self.goal._asdict(),
            "ranking": [
                {**host, "predictions": its}
                for host, its in zip(self.hosts, predictions, strict=True)
            ],
            "landed": self.landed,
        }


class Journal:
    def __init__(self) -> None:
        self._sequence = self._copied = 0
        self._decisions: collections.deque[Decision] = collections.deque()
        self._latest: dict[str, Decision] = {}

    def number(self, revised: Decision | None = None) -> int:
        """Return the next record's. It replaces one that it revises, unless that was copied."""
        if revised and revised.fields["sequence"] > self._copied:
            return revised.fields["sequence"]
        return self._sequence + 1

    def add(self, decision: Decision, revised: Decision | None = None) -> None:
        if revised and (number := self.number(revised)) <= self._sequence:
            decision.fields["sequence"] = number
            vars(revised).update(vars(decision))
            return
        self._sequence += 1
        decision.fields["sequence"] = self._sequence
        self._decisions.append(decision)
        self._latest[decision.fields["server"]] = decision
        if len(self._decisions) > CAPACITY:
            oldest = self._decisions.popleft()
            if self._latest[oldest.fields["server"]] is oldest:
                del self._latest[oldest.fields["server"]]

    def latest(self, server: str) -> Decision | None:
        return self._latest.get(server)

    def after(self, sequence: int, limit: int) -> list[Decision]:
        first = max(len(self._decisions) - (self._sequence - sequence), 0)
        found = list(itertools.islice(self._decisions, first, first + limit))
        if found:
            self._copied = max(self._copied, found[-1].fields["sequence"])
        return found
