"""Ranks hosts for a VM. It changes nothing, so a what-if can rank a copy of the fleet."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import resources, usage
from kdqn_daemon.fleet.host import Cluster, Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Rows
from kdqn_daemon.placement import expected, inputs, table
from kdqn_daemon.placement.features import ROW, Vm
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.history import Outlook
from kdqn_daemon.placement.mix import Flavor, Mix
from kdqn_daemon.placement.model import Array, Model
from kdqn_daemon.placement.table import Layout, Table

SEARCH_WIDTH = 2048  # up to this many hosts, scoring them all is as quick as choosing among them
PROBES = 32  # hosts that speak for a cluster
PROBE_STEPS = np.linspace(0, 1, PROBES)
UNCLUSTERED = -1

Tiers = NDArray[np.int64]  # for each candidate; a lower tier beats any score


class Query(NamedTuple):
    server: Server
    outlook: Outlook
    goal: Goal


class Ranking(NamedTuple):
    searched: Rows  # positions, among the candidates, of the hosts that were scored
    scores: Array  # for each of those
    best: Rows  # positions in searched, best first
    inputs: Array
    context: Array

    @property
    def order(self) -> Rows:
        """Positions among the candidates, best first."""
        return self.searched[self.best]


class Survey(NamedTuple):
    layout: Layout
    pool: inputs.Survey
    fills_devices: bool  # as in Expected


class _Inventory(NamedTuple):
    """What follows from the inventory alone."""

    hosts: Sequence[Host]
    blank: Table
    cluster_of: Rows


class Ranker:
    """A model and the clusters. All else that it keeps is a cache."""

    def __init__(
        self, model: Model, clusters: Sequence[Cluster] = (), search_width: int = SEARCH_WIDTH
    ) -> None:
        self.model, self.clusters, self.search_width = model, clusters, search_width
        self._scorers: dict[Goal, tuple[Array, ...]] = {}
        self._inventory: _Inventory | None = None
        self._layout: Layout | None = None
        self._source: tuple[object, ...] = ()  # what else _expected follows from

    def _inventory_of(self, fleet: Fleet) -> _Inventory:
        if self._inventory is None or self._inventory.hosts is not fleet.hosts:
            number = {uuid: n for n, each in enumerate(self.clusters) for uuid in each.hosts}
            numbers = np.array([number.get(host.uuid, UNCLUSTERED) for host in fleet.hosts], int)
            self._inventory = _Inventory(fleet.hosts, table.blank(fleet.hosts), numbers)
        return self._inventory

    def cluster(self, fleet: Fleet, row: int) -> str | None:
        number = self._inventory_of(fleet).cluster_of[row]
        return None if number == UNCLUSTERED else self.clusters[number].label

    def survey(self, fleet: Fleet, mix: Mix) -> Survey:
        """Sum up the whole fleet."""
        layout = Layout.of(fleet, mix.scopes)
        whole = table.filled(self._inventory_of(fleet).blank, fleet, layout, "")
        source = mix, fleet.hosts
        if layout != self._layout or any(map(operator.is_not, source, self._source)):
            needs = np.array([layout.needs(flavor) for flavor in mix.flavors])
            self._expected = expected.with_guesses(needs, mix, whole, layout.sections)
            self._layout, self._source = layout, source
        pool = inputs.survey(whole, layout.sections, fleet.load.busy, self._expected)
        return Survey(layout, pool, self._expected.fills_devices)

    def rank(
        self,
        fleet: Fleet,
        survey: Survey,
        query: Query,
        rows: Rows,
        limit: int = 1,
        tiers: Tiers | None = None,
    ) -> Ranking:
        """Rank at least the best limit of the candidate rows."""
        from kdqn_daemon.placement import compiled  # numba takes half a second to load

        if query.goal not in self._scorers:
            self._scorers[query.goal] = (*self.model.scorer(query.goal),)
        scorer, inventory = self._scorers[query.goal], self._inventory_of(fleet)
        server, (layout, pool, _) = query.server, survey
        vm = Vm(*resources.size(server.resources), query.outlook.lasting, query.outlook.burst)
        request = pool.request(vm, layout.needs(Flavor.of(server)))
        sources = table.sources(inventory.blank, fleet, layout, server.project)

        def score(hosts: Rows) -> tuple[Array, Array, Array]:
            return compiled.score(sources, np.ascontiguousarray(hosts), request, scorer)

        searched = np.arange(len(rows))
        if len(rows) > max(self.search_width, limit) and len(self.clusters) > 1:
            # Every host of a better tier than the last one needed stays in.
            levels = np.zeros(len(rows), int) if tiers is None else tiers
            last = np.partition(levels, limit - 1)[limit - 1]
            is_searched, places = levels < last, searched[levels == last]
            is_searched[places[self._narrow(fleet, rows[places], limit, score)]] = True
            searched = np.flatnonzero(is_searched)
            rows = rows[searched]
        scores, described, context = score(rows)
        if tiers is not None:
            best = np.lexsort((-scores, tiers[searched]))
        elif limit == 1:
            best = scores.argmax(axis=0, keepdims=True)
        else:
            best = (-scores).argsort(kind="stable")
        return Ranking(searched, scores, best, described, context)

    def _narrow(
        self, fleet: Fleet, rows: Rows, limit: int, score: Callable[[Rows], tuple[Array, ...]]
    ) -> Rows:
        """Probe each cluster from its emptiest host to its fullest, and keep the best clusters.

        Returns positions in rows.
        """
        inventory = self._inventory_of(fleet)
        share = usage.sizes(fleet.usage.used)[0] / inventory.blank[ROW.cpu_capacity]
        places = np.argsort(share[rows])
        numbers = inventory.cluster_of[rows[places]]
        members = (places[numbers == number] for number in range(UNCLUSTERED, len(self.clusters)))
        clusters = [hosts for hosts in members if len(hosts)]
        probes = np.concatenate(
            [hosts[(PROBE_STEPS * (len(hosts) - 1)).astype(int)] for hosts in clusters]
        )
        merit = score(rows[probes])[0].reshape(-1, PROBES).max(axis=1)
        kept, wanted = [probes], max(self.search_width // 4, limit)
        for number in np.argsort(-merit, kind="stable"):
            kept.append(clusters[number])
            wanted -= len(clusters[number])
            if wanted <= 0:
                break
        return np.concatenate(kept)
