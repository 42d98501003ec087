"""The History that a command works on: the cloud's, the database's or an export's."""

import dataclasses
import time
from collections.abc import Iterator

import sqlalchemy as sa
from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.collector import hosts as host_reader
from kdqn_daemon.collector.reader import Collector
from kdqn_daemon.fleet.history import History
from kdqn_daemon.store import history, hosts, power


def measured(connection: sa.Connection) -> host_reader.Measured:
    return host_reader.Measured(power.idle_watts(connection), hosts.huge_pages(connection))


def quick(cloud: Connection, conf: cfg.ConfigOpts, since: float) -> History:
    """It is enough to count room. Raises CloudError."""
    return Collector(cloud, host_reader.patterns(conf), is_quick=True).read(since)


def present(cloud: Connection, conf: cfg.ConfigOpts) -> History:
    """It names every server, but has no past. Raises CloudError."""
    return Collector(cloud, host_reader.patterns(conf)).read(time.time())


def recorded(connection: sa.Connection, since: float) -> History:
    """Return it as the last poll left it."""
    return dataclasses.replace(history.load(connection, since), now=time.time())


def recorded_usage(connection: sa.Connection, found: History) -> Iterator[tuple[int, dict]]:
    uuids = {host.name: host.uuid for host in found.hosts}
    for moment, shares in hosts.busy_shares_since(connection, found.since):
        yield moment, {uuids[node]: shares[node] for node in shares.keys() & uuids}
