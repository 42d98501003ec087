"""The inventory that the leader read last, and a history of how busy each host's VMs were."""

import dataclasses
import json
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa

from kdqn_daemon.files import typed_json
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.fleet.resources import Resources
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.store import values
from kdqn_daemon.store.schema import BLOB, METADATA

BUSY_SHARES = sa.Table(
    "host_usage",
    METADATA,
    sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("shares", BLOB, nullable=False),  # deflated JSON, by node
)


def save(connection: sa.Connection, hosts: Sequence[Host]) -> None:
    if list(hosts) != load(connection):
        values.put(connection, "hosts", list(map(dataclasses.asdict, hosts)))
        values.put(connection, "hosts_edition", uuid.uuid4().hex)


def generation(connection: sa.Connection) -> str | None:
    """Changes whenever the inventory does, and is much cheaper to read."""
    return values.get(connection, "hosts_edition")


def load(connection: sa.Connection) -> list[Host]:
    rows = values.get(connection, "hosts", [])
    return [Host(**row | {"status": Status(row["status"])}) for row in rows]


def save_usage(connection: sa.Connection, used: Mapping[str, Resources]) -> None:
    """Kept apart from the inventory, since it changes far more often."""
    if used != usage(connection):
        values.put(connection, "usage", used)
        values.put(connection, "usage_edition", uuid.uuid4().hex)


def usage_generation(connection: sa.Connection) -> str | None:
    return values.get(connection, "usage_edition")


def usage(connection: sa.Connection) -> dict[str, Resources]:
    """By host UUID, what Placement has allocated of the classes outside resources.BASIC."""
    return values.get(connection, "usage", {})


def save_huge_pages(connection: sa.Connection, by_name: Mapping[str, float]) -> None:
    """A scheduler sees only the hosts that have room, so what was known of the others stays."""
    if (known := huge_pages(connection)) != known | dict(by_name):
        values.put(connection, "huge_pages", known | dict(by_name))


def huge_pages(connection: sa.Connection) -> dict[str, float]:
    return values.get(connection, "huge_pages", {})


def save_failover(connection: sa.Connection, exposed: int, shapes: Sequence[Server]) -> None:
    found = {"exposed": exposed, "shapes": [each._asdict() for each in shapes]}
    values.put(connection, "failover", found)


def failover(connection: sa.Connection) -> tuple[int | None, list[Server]]:
    """Return how many hosts are exposed, and the shapes whose last places keep others safe."""
    found = values.get(connection, "failover", {})
    return found.get("exposed"), typed_json.parse(list[Server], found.get("shapes", []))


def add_busy_shares(connection: sa.Connection, time: int, shares: Mapping[str, float]) -> None:
    """shares are of the vCPUs allocated on each node. The first sample of a time stands."""
    if connection.scalar(sa.select(BUSY_SHARES.c.time).filter_by(time=time)) is None:
        content = json.dumps({node: round(share, 2) for node, share in shares.items()})
        connection.execute(
            BUSY_SHARES.insert().values(time=time, shares=zlib.compress(content.encode()))
        )


def busy_shares_since(
    connection: sa.Connection, since: float
) -> Iterator[tuple[int, dict[str, float]]]:
    for time, shares in connection.execute(
        sa.select(BUSY_SHARES).where(BUSY_SHARES.c.time >= since)
    ):
        yield time, json.loads(zlib.decompress(shares))


def prune(connection: sa.Connection, before: float) -> None:
    connection.execute(BUSY_SHARES.delete().where(BUSY_SHARES.c.time < before))
