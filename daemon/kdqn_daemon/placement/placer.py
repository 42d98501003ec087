"""Answers Nova's requests, from memory alone. Runs on one thread, so it needs no locks."""

import collections
import dataclasses
from collections.abc import Callable

import numpy as np

from kdqn_daemon.fleet import bookings, fit, resources
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Rows
from kdqn_daemon.placement import candidates, strategies, tiers
from kdqn_daemon.placement.candidates import Candidates
from kdqn_daemon.placement.clock import Clock
from kdqn_daemon.placement.failures import Failures
from kdqn_daemon.placement.history import Outlook
from kdqn_daemon.placement.journal import HOSTS_SHOWN, Decision, DecisionRecord, Journal, RankedHost
from kdqn_daemon.placement.known_hosts import KnownHosts
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.measurements import Measurements
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.ranking import SEARCH_WIDTH, Ranking, Tiers
from kdqn_daemon.placement.refusals import Refusals
from nova_kdqn import protocol

TIMED_REQUESTS = 1000
COUNTERS = ("requests", "decisions", "bad_requests", "abandoned", "fallbacks", "expired")


@dataclasses.dataclass
class Settings:
    mode: str = "active"
    strategy: str = "auto"
    pending_seconds: float = 120
    failure_penalty_seconds: float = 600
    search_width: int = SEARCH_WIDTH
    max_concurrent_builds: int = 10


class Placer:
    def __init__(self, model: Model, settings: Settings, clock: Clock | None = None) -> None:
        self.settings, self.clock = settings, clock or Clock()
        self.fleet = Fleet()
        self.lifecycle = Lifecycle(self.fleet, model, settings.search_width)
        self.known_hosts, self.measurements = KnownHosts(self.fleet), Measurements()
        self.journal, self.failures = Journal(), Failures(settings.failure_penalty_seconds)
        self.refusals = Refusals()
        self.counters = collections.Counter(dict.fromkeys(COUNTERS, 0))
        self.latencies: collections.deque[float] = collections.deque(maxlen=TIMED_REQUESTS)
        self.app_strategies: strategies.Labels = {}
        self.wishes = tiers.Wishes()
        self.for_sleep: tiers.ForSleep | None = None

    def answer(
        self, request: protocol.Request, packed: bytes, send: Callable[[protocol.Reply], None]
    ) -> None:
        """Rank the hosts of a request, given its packed columns. Raises ProtocolError.

        The reply goes first, so that Nova need not wait while the decision is recorded and booked.
        """
        now, active = self.clock.now(), self.settings.mode == "active"
        columns = candidates.read_columns(request, packed)
        earlier = self.journal.latest(request.server)
        same_request = earlier and earlier.record.request_id == request.request_id
        # Nova asks once more about a batch's last server, only to pick alternates.
        is_repeat = bool(same_request and request.request_id and not request.move)
        # Nova's filters have refused some of the hosts that we ranked first.
        revised = earlier if earlier and earlier.record.sequence == request.revises else None
        is_repeat &= not revised
        self.expire(now)
        if not is_repeat:
            self.fleet.cancel(request.server)
        found = self.known_hosts.update(request, columns)
        server = candidates.server_of(request, self.fleet, found.rows)
        self.counters["requests"] += 1
        self.counters["fallbacks"] += request.fallbacks
        if "busy" in columns:
            self.measurements.from_nova(request.hosts, columns["busy"], now)

        if earlier and same_request:
            outlook = earlier.outlook
        elif fit.free_slots(self.fleet, server.shape, if_empty=True).any():
            outlook = self.lifecycle.requested(server, now)
        else:  # no host should keep room for what can boot nowhere
            outlook = self.lifecycle.history.outlook(
                resources.size(server.resources), server.project
            )
        choice = strategies.choose(request, self.app_strategies, self.settings.strategy)
        failed = self.failures.observe(request.hosts, columns, now)
        builds = self.settings.max_concurrent_builds
        packs = self.for_sleep and self.lifecycle.own_goal(choice.strategy).empties_hosts
        avoided = (
            self.wishes,
            self.for_sleep if packs else None,
            self.lifecycle.packs_devices(choice.strategy),
        )
        concerns = tiers.concerns(self.fleet, request, server, found, failed, builds, *avoided)
        concerns += self.refusals.concerns(request, self.lifecycle.ranker.clusters, now)
        levels = tiers.assign(concerns)
        ranking = self.lifecycle.rank(
            server, outlook, choice.strategy, found.rows, now, request.limit, levels
        )
        order = _with_unsearched(ranking, levels, len(found.rows))
        number = self.journal.number(revised) if request.kind and not is_repeat else 0
        send(protocol.Reply(order.tolist(), active, number))
        if not is_repeat:
            self.counters["decisions"] += not revised
            decision = self._decision(request, outlook, choice, found.rows, concerns, ranking)
            if revised:  # it is asked only about the hosts that passed
                decision.record.candidates = revised.record.candidates
                decision.record.searched = revised.record.searched
            self.journal.add(decision, revised)
            if active:  # in shadow mode our first choice is not where the server goes
                self._book(server, outlook, found, tiers.first_with_room(concerns, order), now)

    def expire(self, now: float) -> None:
        for _ in self.fleet.expire(now):
            self.counters["expired"] += 1

    def measure(self) -> None:
        now = self.clock.now()
        self.lifecycle.measured(self.measurements.busy_cores(self.fleet, now), now)

    def _book(
        self, server: Server, outlook: Outlook, found: Candidates, place: int, now: float
    ) -> None:
        def column(name: str) -> float:
            return float(found.columns[name][place]) if name in found.columns else 0

        reported = {name: float(used[place]) for name, used in found.used.items()}
        if server.group:
            reported[bookings.members(server.group)] = column("members")
        self.fleet.book(
            server,
            int(found.rows[place]),
            now,
            outlook.lasting,
            reported=reported,
            builds=column("builds"),
            expires=now + self.settings.pending_seconds,
        )

    def _decision(
        self,
        request: protocol.Request,
        outlook: Outlook,
        choice: strategies.ChosenStrategy,
        rows: Rows,
        concerns: list[tiers.Concern],
        ranking: Ranking,
    ) -> Decision:
        ranker, shown = self.lifecycle.ranker, ranking.best[:HOSTS_SHOWN]
        goal = self.lifecycle.goal(choice.strategy)
        predictions = ranker.model.predict(ranking.inputs, ranking.context, goal, shown)
        scores = (ranking.scores[shown] - ranking.scores.mean()).tolist()
        hosts = [
            RankedHost(
                request.hosts[place],
                request.names[place],
                ranker.cluster(self.fleet, rows[place]),
                round(score, 4),
                tiers.note(concerns, place),
            )
            for place, score in zip(ranking.searched[shown].tolist(), scores, strict=True)
        ]
        record = DecisionRecord(
            time=self.clock.wall(),
            request_id=request.request_id,
            server=request.server,
            project=request.project,
            **resources.size(request.resources)._asdict(),
            resources=request.resources,
            move=request.move,
            mode=self.settings.mode,
            strategy=choice.strategy,
            strategy_source=choice.source,
            ignored=choice.ignored,
            goal_reason=self.lifecycle.goal_reason(choice.strategy),
            model=ranker.model.fingerprint,
            candidates=len(request.hosts),
            searched=len(ranking.searched),
            lasting=round(outlook.lasting, 2),
            goal=goal._asdict(),
            ranking=hosts,
        )
        return Decision(record, outlook, predictions)


def _with_unsearched(ranking: Ranking, levels: Tiers | None, count: int) -> Rows:
    """Return all the candidates in order. Those that were not scored come last in their tiers."""
    order = ranking.order
    if len(order) == count:
        return order
    is_unsearched = np.ones(count, bool)
    is_unsearched[order] = False
    order = np.concatenate([order, np.flatnonzero(is_unsearched)])
    return order if levels is None else order[np.argsort(levels[order], kind="stable")]
