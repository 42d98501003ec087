"""Takes in what the worker hears from the cloud, which may come late or more than once."""

from collections.abc import Set

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.resources import Resources
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.placement.history import LONG_LIFE_SECONDS
from kdqn_daemon.placement.journal import Landing
from kdqn_daemon.placement.placer import Placer


def _is_sized(server: Server) -> bool:
    size = resources.size(server.resources)
    return bool(size.vcpus and size.memory_mb)  # bare metal is not


class EventHandler:
    """Times are the machine's, and not those of the placer's steady clock."""

    def __init__(self, placer: Placer) -> None:
        self._placer, self._lifecycle, self._fleet = placer, placer.lifecycle, placer.fleet
        self._clock, self._journal = placer.clock, placer.journal
        self._reported_at: dict[str, float] = {}

    def placed(self, server: Server, host: str, started: float) -> None:
        row, now = self._fleet.row_of.get(host), self._clock.now()
        self._reported_at[server.uuid] = now
        if row is None:  # its host is out of service
            self._fleet.cancel(server.uuid)
            self._fleet.remove(server.uuid)
            return
        known = self._fleet.servers.get(server.uuid)
        # While a move is pending, a repeated report of the source is not its outcome.
        if known and (known.host, known.server.resources) == (host, server.resources):
            return
        decision, started = self._journal.latest(server.uuid), self._clock.from_wall(started)
        outlook = decision.outlook if decision else None
        self._lifecycle.placed(server, row, started, now, outlook, may_be_reported=True)
        if decision:
            decision.record.landed = Landing(host, self._fleet.hosts[row].name)

    @property
    def servers(self) -> Set[str]:
        """All that have a host, even one that is disabled or down."""
        return self._reported_at.keys()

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
            host = decision.record.ranking[0].uuid if decision.record.mode == "active" else None
        self._fleet.cancel(server)
        if host:
            self._placer.failures.add(host, self._clock.now())

    def rejected(self, server: Server, count: int, request_id: str, move: bool) -> None:
        decision = self._journal.latest(server.uuid)
        # A server boots once, but any of its moves may have a decision.
        if decision and move and decision.record.request_id != request_id:
            decision = None
        if decision:  # it has what Placement would claim, devices included
            server = server._replace(resources=decision.record.resources)
        if _is_sized(server):
            self._lifecycle.rejected(server, self._clock.now(), count, is_counted=bool(decision))
