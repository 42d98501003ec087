"""Answers Nova's requests, from memory alone. Runs on one thread, so it needs no locks."""

import collections
import dataclasses
import time
from collections.abc import Callable

import numpy as np

from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement import tiers
from kdqn_daemon.placement.candidates import FIELD, Candidates, Floats, Inventory
from kdqn_daemon.placement.failures import Failures
from kdqn_daemon.placement.journal import HOSTS_SHOWN, Decision, Journal
from kdqn_daemon.placement.ledger import Entry, Ledger
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.pool import Rows
from kdqn_daemon.placement.ranking import SEARCH_WIDTH, UNCLUSTERED, Query, Ranker, Ranking
from nova_kdqn import names, protocol

ANY_PROJECT = "*"
TIMED_REQUESTS = 1000
COUNTERS = ("requests", "decisions", "bad_requests", "abandoned", "fallbacks", "expired")


@dataclasses.dataclass
class Settings:
    mode: str = "active"
    strategy: str = "auto"
    pending_seconds: float = 120
    failure_penalty_seconds: float = 600
    search_width: int = SEARCH_WIDTH


def _pending_key(server: str) -> str:
    return f"{server} pending"  # a server that is moving also still sits on its source


class Placer:
    def __init__(
        self, model: Model, settings: Settings, clock: Callable[[], float] = time.time
    ) -> None:
        self.settings, self.clock = settings, clock
        self.ranker = Ranker(model, settings.search_width)
        self.inventory = Inventory(self.ranker)
        self.ledger, self.journal = Ledger(), Journal()
        self.failures = Failures(settings.failure_penalty_seconds)
        self.counters = collections.Counter(dict.fromkeys(COUNTERS, 0))
        self.latencies: collections.deque[float] = collections.deque(maxlen=TIMED_REQUESTS)
        self.app_strategies: dict[str, dict[str, str]] = {}

    def answer(self, body: bytes, send: Callable[[bytes], None]) -> None:
        """Send the framed reply to a request's body. Raises ProtocolError.

        The reply goes first, so that Nova need not wait while the decision is recorded and booked.
        """
        request, packed = protocol.decode_request(body)
        now, active = self.clock(), self.settings.mode == "active"
        self.expire(now)
        candidates = self.inventory.candidates(request, packed, now)
        self.counters["requests"] += 1
        self.counters["fallbacks"] += request.fallbacks

        # Nova asks once more about a batch's last server, only to pick alternates.
        earlier = self.journal.latest(request.server)
        same_request = earlier and earlier.fields["request_id"] == request.request_id
        size = Size(request.vcpus, request.memory_mb, request.disk_gb)
        is_repeat = bool(same_request and request.request_id and not request.move)
        if not is_repeat:
            self.settle(request.server)
        if earlier and same_request:
            outlook = earlier.outlook
        else:
            outlook = self.ranker.history.request(size, request.project, now)

        strategy, source = self._strategy(request)
        levels = self._tiers(request, size, candidates, now)
        query = Query(size, request.project, outlook, strategy)
        ranking = self.ranker.rank(query, candidates.rows, now, request.limit, levels)
        order = ranking.order.tolist()
        send(protocol.encode_reply(protocol.Reply(order, active)))
        if not is_repeat:
            self.counters["decisions"] += 1
            self._record(request, query, source, candidates.rows, levels, ranking, now)
            if active:  # in shadow mode our first choice is not where the server goes
                self._book(request, query, candidates, order[0], now)

    def expire(self, now: float) -> None:
        for entry in self.ledger.expire(now):
            self.ranker.pool.remove(_pending_key(entry.server))
            self.counters["expired"] += 1

    def settle(self, server: str, host: str | None = None) -> None:
        """Stop counting a server as pending. host is where it now runs, if anywhere."""
        if entry := self.ledger.get(server):
            (self.ledger.land if entry.host == host else self.ledger.cancel)(server)
            self.ranker.pool.remove(_pending_key(server))

    def _strategy(self, request: protocol.Request) -> tuple[str, str]:
        if request.strategy in names.STRATEGIES:
            return request.strategy, "the flavor or a hint"
        for scope in (request.project, ANY_PROJECT):
            if strategy := self.app_strategies.get(scope, {}).get(request.app):
                return strategy, f"application {request.app}"
        unknown = f", since {request.strategy!r} is no strategy" if request.strategy else ""
        return self.settings.strategy, f"the default{unknown}"

    def _at_least(self, reported: Floats, rows: Rows, floors: dict) -> Floats:
        """Raise what the candidates report to the ledger's floors, which go by UUID."""
        row_of = self.ranker.pool.row_of
        known = {row_of[host]: floor for host, floor in floors.items() if host in row_of}
        if not known:
            return reported
        least = np.zeros((len(row_of), *reported.shape[1:]))
        least[list(known)] = list(known.values())
        return np.maximum(reported, least.take(rows, axis=0))

    def _tiers(
        self, request: protocol.Request, size: Size, candidates: Candidates, now: float
    ) -> tiers.Tiers:
        pool, (rows, used, reports) = self.ranker.pool, candidates
        used = self._at_least(used, rows, self.ledger.floors)
        pool.report(rows, used)
        short = pool.capacity_of(rows) - used < np.array(size) - 0.01
        is_full = short[:, 0] | short[:, 1] | (short[:, 2] & bool(size.disk_gb))
        members = reports[:, FIELD.members]
        if request.group:
            members = self._at_least(members, rows, self.ledger.members(request.group))
        failed = self.failures.observe(request.hosts, reports, now)
        return tiers.assign(reports, is_full, request.policy, members, failed)

    def _book(
        self, request: protocol.Request, query: Query, found: Candidates, place: int, now: float
    ) -> None:
        entry = Entry(
            server=request.server,
            host=request.hosts[place],
            size=query.size,
            level=found.used[place].copy(),
            group=request.group,
            members=found.reports[place, FIELD.members],
            expires=now + self.settings.pending_seconds,
        )
        self.ledger.book(entry)
        key, row = _pending_key(request.server), int(found.rows[place])
        self.ranker.pool.add(key, row, query.size, query.project, query.outlook.lasting, now)

    def _record(
        self,
        request: protocol.Request,
        query: Query,
        source: str,
        rows: Rows,
        levels: tiers.Tiers,
        ranking: Ranking,
        now: float,
    ) -> None:
        ranker, shown = self.ranker, ranking.best[:HOSTS_SHOWN]
        predictions = ranker.model.predict(ranking.inputs, ranking.context, ranking.goal, shown)
        scores = (ranking.scores[shown] - ranking.scores.mean()).tolist()
        hosts = []
        for place, score in zip(ranking.searched[shown].tolist(), scores, strict=True):
            number = ranker.cluster_of[rows[place]]
            hosts.append(
                {
                    "uuid": request.hosts[place],
                    "host": request.names[place],
                    "cluster": None if number == UNCLUSTERED else ranker.clusters[number].label,
                    "score": round(score, 4),
                    "note": tiers.note(int(levels[place])) if levels[place] else "",
                }
            )
        is_auto = query.strategy == "auto"
        fields = {
            "time": now,
            "request_id": request.request_id,
            "server": request.server,
            "project": request.project,
            **query.size._asdict(),
            "move": request.move,
            "mode": self.settings.mode,
            "strategy": query.strategy,
            "strategy_source": source,
            "goal_reason": ranker.feedback.reason if is_auto else f"the {query.strategy} strategy",
            "model": ranker.model.fingerprint,
            "candidates": len(request.hosts),
            "searched": len(ranking.searched),
        }
        self.journal.add(Decision(fields, query.outlook, ranking.goal, hosts, predictions))
