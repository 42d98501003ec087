"""The job that publishes clusters as host aggregates, and the way to take them back."""

from collections.abc import Callable, Mapping

import sqlalchemy as sa
from openstack.connection import Connection
from oslo_log import log

from kdqn_daemon.cloud import aggregates
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.service.context import Context
from kdqn_daemon.store import values
from kdqn_daemon.store.database import Database

LOG = log.getLogger(__name__)
OWNED = "aggregates"


def publisher(
    cloud: Connection, database: Database, allowed: Callable[[sa.Connection], bool] = lambda _: True
) -> aggregates.Publisher:
    def save(owned: aggregates.Owned) -> None:
        with database.writing() as connection:
            if not allowed(connection):
                raise KdqnError("Another daemon has taken the lead")
            values.put(connection, OWNED, owned)

    with database.reading() as connection:
        return aggregates.Publisher(cloud, values.get(connection, OWNED, {}), save)


def _wanted(context: Context) -> Mapping[str, set[str]]:
    service = {host.facts.uuid: host.service for host in context.hosts}
    return {
        context.conf.aggregates.prefix + cluster["label"]: members
        for cluster in context.daemon("clusters")
        if (members := {service[uuid] for uuid in cluster["hosts"] if uuid in service})
    }


def publish(context: Context) -> str:
    if not context.hosts_known.wait(10) or not (wanted := _wanted(context)):
        return "waiting for the hosts"  # knowing nothing is no reason to delete everything
    nova = publisher(context.cloud, context.database, context.leadership.leads)
    for change in nova.publish(wanted):
        LOG.info("Aggregates: %s", change)
    if nova.foreign:
        raise KdqnError(
            f"Aggregate {nova.foreign[0]} exists and is not ours; change [aggregates] prefix"
        )
    return f"{len(wanted)} published"
