"""The arrivals of a cloud, worked out from its history."""

import math

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import History
from kdqn_daemon.power.arrivals import Arrivals
from kdqn_daemon.rebalancing import recall


def arrivals(history: History) -> Arrivals:
    """Nova may have archived its deleted servers, so the history starts with the first it shows."""
    lives = recall.by_server(history.stays)
    lives = [pair for pair in lives if all(resources.size(pair[0].server.resources)[:2])]
    ends = [last.end for first, last in lives if first.host and last.end < math.inf]
    starts = [first.start for first, _ in lives if first.start]
    since = max(history.since, min(ends or starts, default=history.now))
    found = Arrivals(since)
    for first, _ in sorted(lives, key=lambda pair: pair[0].start):
        if first.start >= since:
            found.requested(first.server, first.start)
        if not first.host:
            found.rejected(first.server, first.start)
    for first, last in sorted(lives, key=lambda pair: pair[1].end):
        if first.host and since <= last.end < math.inf:
            found.deleted(last.server, last.end)
    return found
