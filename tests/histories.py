"""Made-up outcomes."""

import dataclasses
import math
import time

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import UNKNOWN_HOST, Allocation, in_order
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.fleet.outcomes import ServerRecord
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.store import history, servers


def lives(count, days, until, sizes, seed=0):
    """Servers that came and went in the days before until, about 20 at a time."""
    random, span = np.random.default_rng(seed), days * 86400
    starts = np.sort(until - span * random.random(count))
    ends = np.minimum(starts + random.exponential(20 * span / count, count), until)
    return [
        Allocation(
            Server(f"past-{n}", resources.plain(*sizes[n % len(sizes)]), f"project-{n % 7}"),
            UNKNOWN_HOST,
            start,
            end,
        )
        for n, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
    ]


def store(connection, allocations, hosts=None, rejections=()):
    """Add to the stored History, and to the records of outcomes, as a poll would."""
    known = history.load(connection)
    found = dataclasses.replace(
        known,
        hosts=hosts or known.hosts,
        allocations=in_order([*known.allocations, *allocations]),
        rejections=[*known.rejections, *rejections],
        now=time.time(),
    )
    history.save(connection, found, known)
    names = {host.uuid: host.name for host in found.hosts}
    records = [
        ServerRecord(
            each.uuid, min(end, found.now), each.project, each.resources, names.get(host, ""), start
        )
        for each, host, start, end in allocations
    ]
    ended = [
        dataclasses.replace(record, ended=each.end, deleted=True) if each.end < math.inf else record
        for record, each in zip(records, allocations, strict=True)
    ]
    servers.record(connection, ended)


def store_a_cloud_with_a_disabled_host(connection, rejections=()):
    """The hosts are "enabled" and "disabled", each filled by a server, and "never used"."""
    names, size = ["enabled", "disabled", "never used"], resources.plain(8, 1024, 10)
    hosts = [
        Host(n, n, 8, size, status=Status.UP if n == "enabled" else Status.DISABLED) for n in names
    ]
    running = [Allocation(Server(name, size), name, time.time() - 3600) for name in names[:2]]
    store(connection, running, hosts, rejections)
