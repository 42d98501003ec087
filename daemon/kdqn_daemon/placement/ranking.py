"""Ranks hosts for a VM. The daemon and the simulator both decide through this."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet.facts import Cluster, HostFacts
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement import features, goals, inputs
from kdqn_daemon.placement.features import ROW, Vm
from kdqn_daemon.placement.feedback import Feedback
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.history import History, Outlook
from kdqn_daemon.placement.model import Array, Model, Scorer
from kdqn_daemon.placement.pool import Pool, Rows

SEARCH_WIDTH = 2048  # up to this many hosts, scoring them all is as quick as choosing among them
PROBES = 32  # hosts that speak for a cluster
PROBE_STEPS = np.linspace(0, 1, PROBES)
CHUNK = 2048  # hosts scored at a time, so that the work stays in the CPU's cache
UNCLUSTERED = -1


class Query(NamedTuple):
    size: Size
    project: str
    outlook: Outlook
    strategy: str | Goal = "auto"


class Ranking(NamedTuple):
    searched: Rows  # positions, among the candidates, of the hosts that were scored
    scores: Array  # for each of those
    best: Rows  # positions in searched, best first
    goal: Goal
    inputs: Array
    context: Array

    @property
    def order(self) -> Rows:
        """Positions among the candidates, best first."""
        return self.searched[self.best]


class Ranker:
    def __init__(self, model: Model, search_width: int = SEARCH_WIDTH) -> None:
        self.pool, self.history, self.feedback = Pool(), History(), Feedback()
        self.clusters: Sequence[Cluster] = ()
        self.cluster_of = np.zeros(0, np.intp)
        self._search_width = search_width
        self._until_survey = 0
        self.use(model)

    def use(self, model: Model) -> None:
        self.model = model
        self._scorers: dict[Goal, Scorer] = {}

    def set_hosts(self, hosts: Sequence[HostFacts]) -> None:
        self.pool.set_hosts(hosts)
        self.set_clusters(self.clusters)
        self._until_survey = 0

    def set_clusters(self, clusters: Sequence[Cluster]) -> None:
        number = {uuid: n for n, cluster in enumerate(clusters) for uuid in cluster.hosts}
        self.clusters = clusters
        self.cluster_of = np.array([number.get(h.uuid, UNCLUSTERED) for h in self.pool.hosts], int)

    def measure(self, busy_cores: NDArray[np.float64], now: float) -> None:
        """Take each host's demand for cores; NaN is unknown."""
        self.pool.measure(busy_cores, now)
        if demand := np.nansum(busy_cores):
            above = np.nansum(np.maximum(busy_cores - self.pool.table[ROW.cores], 0))
            self.feedback.note_starved(float(above / demand), now)
        self._until_survey = 0

    def goal(self, strategy: str | Goal) -> Goal:
        if isinstance(strategy, Goal):
            return strategy
        if strategy == "capacity" and self.history.requests <= goals.FIRST_REQUESTS:
            return goals.FIRST_CAPACITY_GOAL
        return self.feedback.goal if strategy == "auto" else goals.STRATEGY_GOALS[strategy]

    def rank(
        self,
        query: Query,
        rows: Rows,
        now: float,
        limit: int = 1,
        tiers: NDArray[np.int64] | None = None,
    ) -> Ranking:
        """Rank the best limit of the candidate rows. A lower tier beats any score."""
        self.pool.age(now)
        if not self._until_survey:
            self._survey = inputs.survey(self.pool.table, self.pool.busy, self.history.mix)
            self.feedback.update(self._survey.summary.fullness, now)
            self._until_survey = inputs.SURVEY_EVERY
        self._until_survey -= 1

        goal = self.goal(query.strategy)
        if goal not in self._scorers:
            self._scorers[goal] = self.model.scorer(goal)
        vm = Vm(*query.size, query.outlook.lasting, query.outlook.burst)
        context = np.array(features.context(vm, self._survey.summary), np.float32)

        def score(places: Rows) -> tuple[Array, Array]:
            table = self.pool.view(rows[places], query.project)
            parts = [
                inputs.describe(table[:, first : first + CHUNK], vm, self._survey)
                for first in range(0, len(places), CHUNK)
            ]
            described = parts[0] if len(parts) == 1 else np.hstack(parts)
            return self._scorers[goal].score(described, context), described

        searched = np.arange(len(rows))
        if len(rows) > max(self._search_width, limit) and len(self.clusters) > 1:
            # Every host of a better tier than the last one needed stays in.
            levels = np.zeros(len(rows), int) if tiers is None else tiers
            last = np.partition(levels, limit - 1)[limit - 1]
            is_searched = levels < last
            is_searched[self._narrow(searched[levels == last], rows, limit, score)] = True
            searched = np.flatnonzero(is_searched)
        scores, described = score(searched)
        if tiers is not None:
            best = np.lexsort((-scores, tiers[searched]))[:limit]
        elif limit == 1:
            best = scores.argmax(axis=0, keepdims=True)
        else:
            best = np.argsort(-scores, kind="stable")[:limit]
        return Ranking(searched, scores, best, goal, described, context)

    def _narrow(
        self, places: Rows, rows: Rows, limit: int, score: Callable[[Rows], tuple[Array, Array]]
    ) -> Rows:
        """Probe each cluster from its emptiest host to its fullest, and keep the best clusters."""
        table = self.pool.table
        share = (table[ROW.cpu_used] / table[ROW.cpu_capacity])[rows[places]]
        places = places[np.argsort(share)]
        numbers = self.cluster_of[rows[places]]
        members = (places[numbers == number] for number in range(UNCLUSTERED, len(self.clusters)))
        clusters = [hosts for hosts in members if len(hosts)]
        probes = np.concatenate(
            [hosts[(PROBE_STEPS * (len(hosts) - 1)).astype(int)] for hosts in clusters]
        )
        merit = score(probes)[0].reshape(len(clusters), PROBES).max(axis=1)
        kept, wanted = [probes], max(self._search_width // 4, limit)
        for number in np.argsort(-merit, kind="stable"):
            kept.append(clusters[number])
            wanted -= len(clusters[number])
            if wanted <= 0:
                break
        return np.concatenate(kept)
