"""A request for which Nova found no host, set against the cloud as it was at that moment."""

import contextlib
import dataclasses
from collections.abc import Set
from typing import Annotated

from openstack.connection import Connection

from kdqn_daemon.actions import capacity, histories, sources
from kdqn_daemon.actions.caller import Caller
from kdqn_daemon.capacity import refusal
from kdqn_daemon.cloud import fields, servers
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files.as_object import AS_OBJECT
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.outcomes import Event
from kdqn_daemon.fleet.server import Request, Server
from kdqn_daemon.power import changes
from kdqn_daemon.store import power

MARGIN_SECONDS = 600  # a boot may wait so long between its request and its refusal
HINDSIGHT = "Hosts, aggregates and flavors are taken as they are now."


@dataclasses.dataclass
class Diagnosis:
    time: float
    move: bool
    resources: dict[str, int | float]
    kind: str
    reason: str
    hosts_left: list[Annotated[refusal.Step, AS_OBJECT]]
    would_help: list[str]
    gaps: list[str]


def listed(cloud: Connection, uuid: str) -> Event | None:
    """Return the refusal of a server's boot, as far as Nova still shows it."""
    if not (server := servers.find(cloud, uuid)) or not servers.found_no_host(cloud, server):
        return None
    request = Request(Server(uuid, {}), servers.count_in_request(cloud, server))
    return Event(uuid, "rejected", fields.seconds(server["created"]), request=request)


def diagnosed(caller: Caller, event: Event) -> Diagnosis | None:
    """The cloud knows more of a request than the records do, until Nova archives the server."""
    since, asleep = event.time - MARGIN_SECONDS, _asleep(caller, event.time)
    if isinstance(caller.source, sources.Live):
        try:
            if found := _diagnosed_in(caller.source.past(since), event, asleep):
                return found
        except CloudError as error:
            caller.notes.append(f"Only the records were used. {error}")
    with caller.database.reading() as connection:
        return _diagnosed_in(histories.recorded(connection, since), event, asleep)


def _asleep(caller: Caller, moment: float) -> set[str]:
    with contextlib.suppress(KdqnError), caller.database.reading() as connection:
        return changes.away_at(power.since(connection, moment), moment)
    return set()


def exported(history: History, uuid: str) -> Diagnosis | None:
    asked = next((each.time for each in history.rejections if each.server.uuid == uuid), 0)
    return _diagnosed_in(history, Event(uuid, "rejected", asked))


def _diagnosed_in(
    history: History, event: Event, asleep: Set[str] = frozenset()
) -> Diagnosis | None:
    request = event.request or Request(Server(event.server, {}))
    own = history.by_server.get(event.server)
    failed = (each for each in history.rejections if each.server.uuid == event.server)
    # A notification tells of a rejection before the next poll does.
    server, moment = next(failed, (request.server, event.time))
    if own and request.move:
        server = own[-1].server._replace(resources=server.resources or own[-1].server.resources)
    if not (history.hosts and server.resources) or bool(own) != request.move:
        return None
    fleet = history.fleet(moment)
    fleet.asleep = set(asleep & fleet.row_of.keys()) - fleet.disabled
    if own:
        fleet.set_hosts([host for host in fleet.hosts if host.uuid != own[-1].host])
    found = refusal.diagnose(fleet, server, request.count, history.flavors)
    its = [each for each in history.flavors if each.name == server.flavor and each.unseen]
    if its and found.kind == "unseen":
        specs = ", ".join(its.pop().unseen)
        found.would_help.append(f"Its flavor {server.flavor} has {specs}, which we cannot check.")
    gaps = [*capacity.gaps_about(history, its), HINDSIGHT]
    asked = event.time, request.move, dict(server.resources)
    return Diagnosis(*asked, found.kind, found.reason, found.steps, found.would_help, gaps)
