"""The life of a server, from its request to its deletion. The daemon and the replay share it."""

import operator
from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import fit, resources, usage
from kdqn_daemon.fleet.host import Cluster
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Rows
from kdqn_daemon.placement import goals, inputs
from kdqn_daemon.placement.feedback import Feedback
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.history import LONG_LIFE_SECONDS, Outlook, RequestHistory
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.ranking import SEARCH_WIDTH, Query, Ranker, Ranking, Survey, Tiers

ROOM_NOTES = {
    "ample": ", with places for every flavor",
    "shrinking": ", keeping room for fast growth",
    "dear": ", keeping room for devices",
}


class Lifecycle:
    """Keeps the fleet, the history of requests and the goal of auto in step."""

    def __init__(self, fleet: Fleet, model: Model, search_width: int = SEARCH_WIDTH) -> None:
        self.fleet, self.history, self.feedback = fleet, RequestHistory(), Feedback()
        self.ranker = Ranker(model, search_width=search_width)
        self._surveyed, self._until_survey = (fleet.hosts, fleet.usage.classes), 0
        self._has_ranked = self._is_overcommitted = False

    def use_model(self, model: Model) -> None:
        self.ranker = Ranker(model, self.ranker.clusters, self.ranker.search_width)
        self._until_survey = 0

    def use_clusters(self, clusters: Sequence[Cluster]) -> None:
        self.ranker = Ranker(self.ranker.model, clusters, self.ranker.search_width)

    def requested(self, server: Server, now: float) -> Outlook:
        return self.history.request(server, now)

    def rank(
        self,
        server: Server,
        outlook: Outlook,
        strategy: str | Goal,
        rows: Rows,
        now: float,
        limit: int = 1,
        tiers: Tiers | None = None,
    ) -> Ranking:
        """Bring the estimates up to date, and then rank the candidate rows."""
        self._update_estimates(now)
        query = Query(server, outlook, self.goal(strategy))
        return self.ranker.rank(self.fleet, self._survey, query, rows, limit, tiers)

    def _update_estimates(self, now: float) -> None:
        """Call it once for each request, placed or not."""
        self.fleet.age(now)
        inventory = self.fleet.hosts, self.fleet.usage.classes
        if not self._until_survey or any(map(operator.is_not, inventory, self._surveyed)):
            self._survey, self._has_ranked = self._surveyed_at(now), True
            self._surveyed = inventory
            self._until_survey = inputs.survey_interval(len(self.fleet.hosts))
        self._until_survey -= 1

    def preferences(
        self, fleet: Fleet, server: Server, rows: Rows, strategy: str | Goal = "auto"
    ) -> Amounts:
        """Score a server on some hosts of any fleet, such as a copy. It changes nothing.

        With a running server taken off its host, a host's score less that one's prices the move.
        """
        outlook = self.history.outlook(resources.size(server.resources), server.project)
        query = Query(server, outlook, self.goal(strategy))
        survey = self.ranker.survey(fleet, self.history.demand.mix)
        return self.ranker.rank(fleet, survey, query, rows, len(rows)).scores.astype(float)

    def placed(
        self,
        server: Server,
        row: int,
        started: float,
        now: float,
        outlook: Outlook | None = None,
        *,
        may_be_reported: bool = False,
    ) -> None:
        outlook = outlook or self.history.outlook(resources.size(server.resources), server.project)
        self.fleet.place(server, row, started, outlook.lasting, may_be_reported=may_be_reported)
        if now - started < LONG_LIFE_SECONDS:
            self.history.started(server.uuid, outlook, started)

    def rejected(
        self, server: Server, now: float, count: int = 1, *, is_counted: bool = False
    ) -> None:
        """No host was found for count such servers. is_counted says that requested() saw this one.

        Packing cannot help a request that would not fit even an empty cloud, nor one that some
        rule refused while there was room, nor one that a sleeping host has room for.
        """
        self.fleet.cancel(server.uuid)
        if fit.free_slots(self.fleet, server, if_empty=True).sum() < count:
            return
        if not is_counted:  # Nova never asks when Placement offers no host
            self.requested(server, now)
            self._update_estimates(now)
        places = fit.free_slots(self.fleet.all_awake(), server)
        if moving := self.fleet.servers.get(server.uuid):
            places[self.fleet.row_of[moving.host]] = 0
        if places.sum() < count:
            self.feedback.note_rejection(now)

    def deleted(self, server: str, when: float) -> None:
        self.fleet.cancel(server)
        self.fleet.remove(server)
        self.history.ended(server, when)

    def measured(self, busy_cores: Amounts, now: float) -> None:
        """Take each host's demand for cores; NaN is unknown."""
        self.fleet.load.measure(busy_cores, usage.sizes(self.fleet.usage.used)[0], now)
        if demand := np.nansum(busy_cores):
            above = np.nansum(np.maximum(busy_cores - self.fleet.cores, 0))
            self.feedback.note_starved(float(above / demand), now)
        self._until_survey = 0

    def review_goal(self, now: float) -> None:
        """Move the goal of auto now, and not only at the next request."""
        if self.fleet.hosts:
            self._surveyed_at(now)

    def _surveyed_at(self, now: float) -> Survey:
        if not self._has_ranked:  # the servers that a new daemon is told of are no growth
            self.feedback.forget_growth()
        survey = self.ranker.survey(self.fleet, self.history.demand.mix)
        pool, vcpus = survey.pool.summary, usage.sizes(self.fleet.usage.capacity)[0]
        self._is_overcommitted = bool((vcpus > self.fleet.cores).any())
        self.feedback.update(pool.fullness, now, pool.risk, pool.device_demand)
        return survey

    def own_goal(self, strategy: str | Goal) -> Goal:
        """Return the goal whatever room is left. Moves and sleep follow it, so they do not flap."""
        if isinstance(strategy, Goal):
            return strategy
        return self.feedback.goal if strategy == "auto" else goals.STRATEGY_GOALS[strategy]

    def goal(self, strategy: str | Goal) -> Goal:
        """Return the goal that ranks hosts."""
        is_fixed = strategy == "auto" and self.feedback.fixed
        if isinstance(strategy, Goal) or is_fixed:
            return self.own_goal(strategy)
        state, room = self.feedback.state, self.feedback.room
        return goals.of_strategy(strategy, state, room, self._is_overcommitted)

    def packs_devices(self, strategy: str | Goal) -> bool:
        """The model chooses among free devices once it knows that whole hosts are wanted too."""
        return not (
            self._has_ranked and self._survey.fills_devices and self.goal(strategy).keeps_room
        )

    def goal_reason(self, strategy: str) -> str:
        is_own = self.goal(strategy) == self.own_goal(strategy)
        if strategy == "auto":
            note = ROOM_NOTES.get(self.feedback.room, ", with few places left for a flavor")
            return self.feedback.reason + ("" if is_own else note)
        if is_own:
            return f"the {strategy} strategy"
        if self.feedback.room == "exhausted":
            return f"the {strategy} strategy, after a rejection"
        return f"the {strategy} strategy, with few places left for a flavor"
