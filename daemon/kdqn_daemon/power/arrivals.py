"""The requests of the last week, and when their servers left."""

import dataclasses
from collections.abc import Hashable

from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.rebalancing import demand

KEPT_SECONDS = 7 * 86400


@dataclasses.dataclass
class Arrivals:
    """A kind is a number for all that a server asks of its host. Events come in order."""

    since: float  # no earlier request is known
    flavors: list[Server] = dataclasses.field(default_factory=list)  # by kind
    came: list[tuple[float, int]] = dataclasses.field(default_factory=list)  # time and kind
    left: list[tuple[float, int]] = dataclasses.field(default_factory=list)
    refused: list[tuple[float, int, Server]] = dataclasses.field(default_factory=list)
    _kinds: dict[Hashable, int] = dataclasses.field(default_factory=dict)

    def kind(self, server: Server) -> int:
        if (key := demand.key(server)) not in self._kinds:
            self._kinds[key] = len(self.flavors)
            self.flavors.append(demand.flavor_of(server))
        return self._kinds[key]

    def requested(self, server: Server, when: float) -> None:
        self.came.append((when, self.kind(server)))

    def rejected(self, server: Server, when: float) -> None:
        """Follows requested()."""
        self.refused.append((when, self.kind(server), server))

    def deleted(self, server: Server, when: float) -> None:
        self.left.append((when, self.kind(server)))

    def forget_old(self, now: float) -> None:
        self.since = max(self.since, now - KEPT_SECONDS)
        self.came = [each for each in self.came if each[0] >= self.since]
        self.left = [each for each in self.left if each[0] >= self.since]
        self.refused = [each for each in self.refused if each[0] >= self.since]
