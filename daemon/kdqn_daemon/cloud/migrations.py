"""Finished moves and resizes, from Nova's list of migrations."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from openstack.connection import Connection

from kdqn_daemon.cloud import connection, fields

MICROVERSION = "2.59"  # it has pages, and changes-since
FINISHED = ("finished", "confirming", "confirmed", "completed", "done")

Json = Mapping[str, Any]


class Migration(NamedTuple):
    time: float
    source: str  # the hypervisor's node name
    old_flavor: int | None  # a row number of Nova's database, which no other API shows
    new_flavor: int | None


def by_server(cloud: Connection, since: float) -> dict[str, list[Migration]]:
    """Return each server's migrations, newest first."""
    found = collections.defaultdict(list)
    query = {"changes-since": fields.timestamp(since)}
    while page := connection.get_json(cloud.compute, "/os-migrations", MICROVERSION, **query)[
        "migrations"
    ]:
        for each in page:
            if each["status"] in FINISHED and (time := fields.seconds(each["created_at"])) >= since:
                flavors = each["old_instance_type_id"], each["new_instance_type_id"]
                found[each["instance_uuid"]].append(Migration(time, each["source_node"], *flavors))
        query["marker"] = page[-1]["uuid"]
    return dict(found)


def flavors_by_row(known: Mapping[int, Json], listed: Sequence[Json]) -> dict[int, Json]:
    """Add the flavors whose rows follow from those that are known. listed is in order of row.

    Between two known rows, the numbers follow from the order unless a flavor there was deleted.
    """
    place_of = {flavor["name"]: place for place, flavor in enumerate(listed, 1)}
    anchors = [(row, place_of.get(flavor["original_name"])) for row, flavor in known.items()]
    rows: dict[int, Json] = {}
    for (row, place), (next_row, next_place) in itertools.pairwise(
        [(0, 0), *sorted((row, place) for row, place in anchors if place)]
    ):
        if next_row - row == next_place - place:
            rows.update(enumerate(listed[place:next_place], row + 1))
    return rows | dict(known)
