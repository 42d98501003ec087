"""Takes in what the worker hears from the cloud, which may come late or more than once."""

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import Server, ServerFacts
from kdqn_daemon.fleet.resources import Resources
from kdqn_daemon.placement.history import LONG_LIFE_SECONDS
from kdqn_daemon.placement.placer import Placer


def _is_sized(server: Server) -> bool:
    size = resources.size(server.resources)
    return bool(size.vcpus and size.memory_mb)  # bare metal is not


class News:
    """Times are the machine's, and not those of the placer's steady clock."""

    def __init__(self, placer: Placer) -> None:
        self._placer, self._lifecycle, self._fleet = placer, placer.lifecycle, placer.fleet
        self._clock, self._journal = placer.clock, placer.journal
        self._reported_at: dict[str, float] = {}

    def placed(self, facts: ServerFacts) -> None:
        row, now = self._fleet.row_of.get(facts.host), self._clock.now()
        if row is None:
            self._fleet.cancel(facts.uuid)
            self._fleet.remove(facts.uuid)
            return
        self._reported_at[facts.uuid] = now
        known = self._fleet.servers.get(facts.uuid)
        # While a move is pending, a repeated report of the source is not its outcome.
        if known and (known.host, known.server.resources) == (facts.host, facts.resources):
            return
        decision = self._journal.latest(facts.uuid)
        server = Server(facts.uuid, facts.resources, facts.project)
        started = self._clock.from_wall(facts.started)
        outlook = decision.outlook if decision else None
        self._lifecycle.placed(server, row, started, now, outlook, may_be_reported=True)
        if decision:
            decision.landed = {"uuid": facts.host, "host": self._fleet.hosts[row].name}

    def gone(self, server: str, ended: float) -> None:
        self._lifecycle.deleted(server, self._clock.from_wall(ended))
        self._reported_at.pop(server, None)

    def unlisted(self, server: str, listed_at: float) -> None:
        if self._reported_at.get(server, 0) < self._clock.from_wall(listed_at):
            self.gone(server, listed_at)

    def usage(self, host: str, used: Resources) -> None:
        if (row := self._fleet.row_of.get(host)) is not None:
            others = {name: np.array([used[name]]) for name in used if name not in resources.BASIC}
            self._fleet.report(np.array([row]), others)

    def lifetime(self, server: Server, started: float, ended: float | None) -> None:
        now = self._clock.wall()
        if _is_sized(server) and now - started >= LONG_LIFE_SECONDS:
            times = map(self._clock.from_wall, (started, now if ended is None else ended))
            self._lifecycle.history.remember(server, *times)

    def build_failed(self, server: str, host: str | None) -> None:
        if host is None and (decision := self._journal.latest(server)):
            host = decision.hosts[0]["uuid"] if decision.fields["mode"] == "active" else None
        self._fleet.cancel(server)
        if host:
            self._placer.failures.add(host, self._clock.now())

    def rejected(self, server: Server, count: int, request_id: str, move: bool) -> None:
        decision = self._journal.latest(server.uuid)
        # A server boots once, but any of its moves may have a decision.
        if decision and move and decision.fields["request_id"] != request_id:
            decision = None
        if decision:  # it has what Placement would claim, devices included
            server = server._replace(resources=decision.fields["resources"])
        if _is_sized(server):
            self._lifecycle.rejected(server, self._clock.now(), count, is_counted=bool(decision))
