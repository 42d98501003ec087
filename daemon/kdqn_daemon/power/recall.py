"""The arrivals of a cloud, worked out from its history."""

import math

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import History
from kdqn_daemon.power.arrivals import Arrivals
from kdqn_daemon.rebalancing import recall


def update(arrivals: Arrivals | None, history: History) -> Arrivals:
    """The history takes the place of what was known of its time."""
    lives = recall.by_server(history.stays)
    lives = [pair for pair in lives if all(resources.size(pair[0].server.resources)[:2])]
    gone = sorted((last.end, n) for n, (first, last) in enumerate(lives) if first.host)
    gone = [(end, number) for end, number in gone if end < math.inf]
    if arrivals is None:
        # Nova may have archived its deleted servers, so it is believed from the first that it has.
        known = [end for end, _ in gone[:1]] or [first.start for first, _ in lives if first.start]
        arrivals = Arrivals(max(history.since, min(known, default=history.now)))
    since = max(history.since, arrivals.since)
    arrivals.keep(arrivals.since, since)
    for first, _ in sorted(lives, key=lambda pair: pair[0].start):
        if first.start >= since:
            arrivals.requested(first.server, first.start)
            if not first.host:
                arrivals.rejected(first.server, first.start)
    for end, number in gone:
        if end >= since:
            arrivals.deleted(lives[number][1].server, end)
    return arrivals
