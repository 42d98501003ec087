"""Finished moves and resizes, from Nova's list of migrations."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from openstack.connection import Connection

from kdqn_daemon.cloud import connection, fields, servers

MICROVERSION = "2.59"  # it has pages, and changes-since
FINISHED = ("finished", "confirming", "confirmed", "completed", "done")
MOVING = ("create", "live-migration", "migrate", "resize", "revertResize", "evacuate", "unshelve")
# The steps of those that run on the server's new host.
ARRIVALS = (
    *(servers.BUILD_STEP, "compute_post_live_migration_at_destination", "compute_finish_resize"),
    *("compute_finish_revert_resize", "compute_rebuild_instance", "compute_unshelve_instance"),
)

Json = Mapping[str, Any]


class Migration(NamedTuple):
    uuid: str
    time: float
    source: str  # the name of the hypervisor, or of its service
    old_flavor: int | None = None  # a row number of Nova's database, which no other API shows
    new_flavor: int | None = None
    has_moved: bool = True  # false while it is under way, and if it failed or was reverted


def by_server(cloud: Connection, since: float) -> dict[str, list[Migration]]:
    """Return the migrations that have changed since then. Nova lists none of a deleted server."""
    found, query = collections.defaultdict(list), {"changes-since": fields.timestamp(since)}
    for each in connection.listing(cloud.compute, "/os-migrations", MICROVERSION, "uuid", **query):
        flavors = each["old_instance_type_id"], each["new_instance_type_id"]
        time, has_moved = fields.seconds(each["created_at"]) // 1, each["status"] in FINISHED
        migration = Migration(each["uuid"], time, each["source_node"], *flavors, has_moved)
        found[each["instance_uuid"]].append(migration)
    return dict(found)


def of_deleted(cloud: Connection, uuid: str) -> list[Migration]:
    """Work a server's moves out from its actions, newest first."""
    actions = [each for each in servers.actions(cloud, uuid)[::-1] if each["action"] in MOVING]
    found, host = [], None
    for action in actions if len(actions) > 1 else ():
        steps = servers.steps(cloud, uuid, action["request_id"])
        arrived = [s["host"] for s in steps if s["event"] in ARRIVALS and s["result"] == "Success"]
        if host and arrived:
            time, is_resize = (
                fields.seconds(action["start_time"]) // 1,
                action["action"] == "resize",
            )
            found.append(Migration(action["request_id"], time, host, 0 if is_resize else None))
        host = arrived[-1] if arrived else host
    return found[::-1]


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
