"""A publisher of aggregates that notes its own in the database."""

from collections.abc import Callable

import sqlalchemy as sa
from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.cloud import aggregates
from kdqn_daemon.cloud.connection import from_config
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import values
from kdqn_daemon.store.database import Database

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


def remove(conf: cfg.ConfigOpts, force: bool = False) -> tuple[list[str], list[str]]:
    """Delete the daemon's own. Return what was done, and why any that are in use were kept."""
    nova = publisher(from_config(conf), Database(conf))
    return list(nova.publish({}, force=force)), nova.held_back
