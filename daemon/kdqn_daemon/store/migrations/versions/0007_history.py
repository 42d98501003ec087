"""The History's allocations, a moved server's name and project, and the host to blame."""

import collections
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from kdqn_daemon.store.schema import NAME, TIME, UUID

revision = "0007"
down_revision = "0006"

GAP = "Servers that ended before the upgrade have no group, and keep their last size and zone."
VALUES = sa.table("shared_values", sa.column("name"), sa.column("value", sa.JSON))


def upgrade() -> None:
    # MariaDB cannot undo a change of tables, so a step may be there from a run that was cut short.
    connection = op.get_bind()
    present = {each["name"] for each in sa.inspect(connection).get_columns("moves")}
    for column in (
        sa.Column("blamed", UUID),
        sa.Column("name", NAME, nullable=False, server_default=""),
        sa.Column("project", NAME, nullable=False, server_default=""),
    ):
        if column.name not in present:
            op.add_column("moves", column)
    allocations = op.create_table(
        "allocations",
        sa.Column("server", NAME, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("host", UUID),
        sa.Column("started", TIME, nullable=False),
        sa.Column("ended", TIME),
        sa.Column("details", sa.JSON, nullable=False),
        if_not_exists=True,
    )
    op.create_index("ix_allocations_host", "allocations", ["host"], if_not_exists=True)
    op.execute("UPDATE moves SET blamed = destination WHERE state = 'failed'")
    shared = {row.name: row.value for row in connection.execute(sa.select(VALUES))}
    hosts = list(map(_flat, shared.get("hosts", [])))
    if rows := list(_allocations(connection, {host["name"]: host for host in hosts})):
        connection.execute(allocations.delete())
        connection.execute(allocations.insert(), rows)
    times = [row["ended"] or row["started"] for row in rows]
    changes = {"hosts": hosts} if hosts else {}
    if rows:
        now = shared.get("polled_until") or max(times)
        changes |= {"history": {"since": 0, "now": now, "gaps": [GAP]}}  # type: ignore[dict-item]
    for name, value in changes.items():
        connection.execute(VALUES.delete().where(VALUES.c.name == name))
        connection.execute(VALUES.insert().values(name=name, value=value))


def _flat(host: dict[str, Any]) -> dict[str, Any]:
    if "facts" not in host:
        return host
    status = "asleep" if host.get("asleep") else "up" if host["usable"] else "disabled"
    names = {"service": host["service"], "address": host["address"]}
    facts = {name: value for name, value in host["facts"].items() if name != "cells"}
    return facts | names | {"status": status, "numa_nodes": host.get("numa_cells", 0)}


def _allocations(connection: sa.Connection, hosts: dict[str, Any]) -> Iterator[dict[str, Any]]:
    columns = ("server", "number", "host", "started", "ended", "details")

    def table(name: str, json: str, *times: str) -> sa.Table:
        """Left to reflection, MariaDB would give JSON as text, and times as decimals."""
        typed = sa.Column(json, sa.JSON), *(sa.Column(each, TIME) for each in times)
        return sa.Table(name, sa.MetaData(), *typed, autoload_with=connection)

    events = table("events", "request", "time")
    servers = table("servers", "resources", "started", "ended")
    arrivals, departures = collections.defaultdict(list), collections.defaultdict(list)
    failed = {}
    for event in connection.execute(events.select().order_by(events.c.id)):
        if event.kind == "placed":
            arrivals[event.server].append((event.time, event.node))
        elif event.kind == "gone":
            departures[event.server].append(event.time)
        elif (asked := event.request) and asked.get("resources") and not asked.get("move"):
            details = {
                name: asked[name] for name in ("resources", "project", "zone") if asked[name]
            }
            failed[event.server] = event.server, 0, None, event.time, event.time, details
    for server in connection.execute(servers.select().where(servers.c.launched)):
        failed.pop(server.uuid, None)
        end, zone = server.ended, hosts.get(server.node, {}).get("zone", "")
        details = {"resources": server.resources, "project": server.project, "zone": zone}
        own = arrivals[server.uuid][:-1]
        nodes = [*(node for _, node in own), server.node]
        starts = [server.started, *(time for time, _ in arrivals[server.uuid][1:])]
        starts = sorted(min(max(each, server.started), end or each) for each in starts)
        for number, (node, start, until) in enumerate(
            zip(nodes, starts, [*starts[1:], end], strict=True)
        ):
            if number < len(own):  # it may have been shelved in between
                until = min([until, *(each for each in departures[server.uuid] if each >= start)])
            row = server.uuid, number, hosts.get(node, {}).get("uuid", "unknown"), start, until
            yield dict(zip(columns, (*row, details), strict=True))
    yield from (dict(zip(columns, row, strict=True)) for row in failed.values())
