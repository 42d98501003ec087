"""Clusters whose hosts Nova's filters keep refusing, by kind of request."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.host import Cluster
from kdqn_daemon.placement.tiers import Concern
from nova_kdqn import protocol

NOTE = "Nova's filters keep refusing hosts of its cluster"
STREAK = 24  # refusals with no pass between; fewer may be just the fullest hosts
REMEMBERED_SECONDS = 600  # a cluster that is tried last has little chance to pass again
REMEMBERED_KINDS = 4096


class _Streak(NamedTuple):
    refusals: int
    began: float


class Refusals:
    def __init__(self) -> None:
        self._streaks: dict[int, dict[str, _Streak]] = {}  # by kind, and then by cluster
        self._clusters: Sequence[Cluster] = ()
        self._label_of: dict[str, str] = {}

    def concerns(
        self, request: protocol.Request, clusters: Sequence[Cluster], now: float
    ) -> list[Concern]:
        """Note what the request tells of the filters. Returns the concern, if it touches a host."""
        if not (request.refused or request.kind in self._streaks):
            return []
        if clusters is not self._clusters:
            self._clusters = clusters
            self._label_of = {host: each.label for each in clusters for host in each.hosts}
        label_of = self._label_of.get
        earlier = self._streaks.pop(request.kind, {}).items()
        streaks = {label: each for label, each in earlier if now - each.began < REMEMBERED_SECONDS}
        for label, count in collections.Counter(map(label_of, request.refused)).items():
            if label:
                before, began = streaks.get(label, (0, now))
                streaks[label] = _Streak(before + count, began)
        passed = set(map(label_of, request.passed))
        if streaks := {label: each for label, each in streaks.items() if label not in passed}:
            self._streaks[request.kind] = streaks
            if len(self._streaks) > REMEMBERED_KINDS:
                del self._streaks[next(iter(self._streaks))]
        if failing := {label for label, each in streaks.items() if each.refusals >= STREAK}:
            levels = np.array([label_of(host) in failing for host in request.hosts])
            return [Concern(NOTE, levels)] if levels.any() else []
        return []
