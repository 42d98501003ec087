"""Made-up outcomes."""

import time

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.nodes import Host
from kdqn_daemon.fleet.outcomes import Sighting
from kdqn_daemon.store import hosts, servers


def sightings(count, days, until, sizes, seed=0):
    """Servers that came and went in the days before until, about 20 at a time."""
    random, span = np.random.default_rng(seed), days * 86400
    starts = until - span * random.random(count)
    ends = np.minimum(starts + random.exponential(20 * span / count, count), until)
    return [
        Sighting(
            f"past-{number}",
            end,
            f"project-{number % 7}",
            resources.plain(*sizes[number % len(sizes)]),
            "",
            start,
            end,
            deleted=True,
        )
        for number, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
    ]


def store_a_cloud_with_a_disabled_host(connection):
    """The hosts are "enabled" and "disabled", each filled by a server, and "never used"."""
    names, size, now = (
        ["enabled", "disabled", "never used"],
        resources.plain(8, 1024, 10),
        time.time(),
    )
    hosts.save(connection, [Host(HostFacts(n, n, 8, size), n, "", n == "enabled") for n in names])
    servers.record(connection, [Sighting(n, now, "", size, n, now - 3600) for n in names[:2]])
