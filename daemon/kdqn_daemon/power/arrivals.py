"""The requests of the last four weeks, and when their servers left."""

import dataclasses
import math
from collections.abc import Hashable

from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.rebalancing import demand

KEPT_SECONDS = 28 * 86400  # a small cloud may see its large bursts only once in weeks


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

    def keep(self, since: float, until: float = math.inf) -> None:
        """Forget the events outside those times."""
        self.since = max(self.since, since)
        self.came = [each for each in self.came if since <= each[0] < until]
        self.left = [each for each in self.left if since <= each[0] < until]
        self.refused = [each for each in self.refused if since <= each[0] < until]
