"""Finding what last happened to a server's requests: a decision, a rejection or a move."""

import contextlib
import dataclasses
import uuid

from openstack.connection import Connection
from oslo_utils import uuidutils

from kdqn_daemon.actions import rebalancer, rejections
from kdqn_daemon.actions.caller import Caller, Name
from kdqn_daemon.actions.summary import Account, sentence
from kdqn_daemon.cloud import servers
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.errors import KdqnError, NotFound
from kdqn_daemon.fleet.outcomes import Event
from kdqn_daemon.placement.journal import DecisionRecord
from kdqn_daemon.serving import control
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import decisions
from kdqn_daemon.store import servers as stored

NAMESAKES_SHOWN = MOVES_SHOWN = 10


@dataclasses.dataclass
class Explanation:
    summary: str  # it names no host
    account: Account


def explain(caller: Caller, server: Name) -> Explanation:
    """Say why a server was placed or moved where it was, or why Nova found no host for it."""
    name, cloud = None, caller.source.cloud
    if cloud and not uuidutils.is_uuid_like(server):
        name, server = server, _uuid_of(cloud, server)
    events, moves = list[Event](), list[rebalancer.PlannedMove]()
    with contextlib.suppress(KdqnError):  # _latest_decision tells of it
        moves = rebalancer.history(caller, server, MOVES_SHOWN)[::-1]
        with caller.database.reading() as connection:
            events = stored.events_of(connection, server)
    requests = [each for each in events if each.kind in ("placed", "rejected")]
    refusal = next((each for each in requests[-1:] if each.kind == "rejected"), None)
    try:
        decision = _latest_decision(caller, server)
    except control.DaemonUnreachable:
        if not (cloud and (refusal := rejections.listed(cloud, server))):
            raise
        decision = None
    if cloud and not refusal and not (decision and decision.landed):
        try:  # without notifications, the records hear of it only at the next poll
            refusal = rejections.listed(cloud, server)
        except CloudError as error:
            caller.notes.append(f"Only the records were searched. {error}")
    rejection = rejections.diagnosed(caller, refusal) if refusal else None
    if not (decision or rejection or moves):
        advice = "" if cloud else " Give the server's UUID, or --os-cloud to look up a name."
        raise NotFound(
            f"No decision about {name or server!r}.{advice} Forced hosts, rebuilds, bare metal "
            "and boots that Nova decided alone leave no record."
        )
    failed = [each.node or "unknown" for each in events if each.kind == "build_failed"]
    return _explained(Account(server, name, decision, rejection, moves, failed))


def exported(caller: Caller, server: str) -> Explanation:
    if not (found := rejections.exported(caller.source.present(), server)):
        raise NotFound(f"The export has no failed boot of {server!r}. Give its UUID.")
    return _explained(Account(server, None, None, found, [], []))


def _explained(account: Account) -> Explanation:
    return Explanation(sentence(account), account)


def for_tenant(caller: Caller, server: uuid.UUID) -> str:
    """Say in one sentence what last happened to a server. It names no host."""
    try:  # with a caller of its own, since notes and errors may name hosts
        return explain(Caller(caller.source, caller.name), str(server)).summary
    except NotFound:
        raise unknown(server) from None
    except KdqnError as error:
        raise CloudError("The records cannot be read at present") from error


def unknown(server: uuid.UUID) -> NotFound:
    return NotFound(f"There is no record of the server {server}")


def owner(caller: Caller, server: uuid.UUID) -> str | None:
    """Return its project, as far as the records say."""
    try:
        with caller.database.reading() as connection:
            projects = [each.project for each in stored.find(connection, [str(server)])]
            events = stored.events_of(connection, str(server))
            decision = decisions.latest(connection, str(server))
    except KdqnError as error:
        raise CloudError("The records cannot be read at present") from error
    projects += [each.request.server.project for each in events if each.request]
    return next(filter(None, [*projects, decision.project if decision else ""]), None)


def _uuid_of(cloud: Connection, name: str) -> str:
    found = servers.named(cloud, name)
    if not found:
        raise NotFound(f"No server is named {name!r}. For a deleted one, give its UUID.")
    if len(found) > 1:
        lines = [
            f"{s['id']}  {s['status']}  {s['created']}  project {s['tenant_id']}" for s in found
        ]
        title = f"{len(found)} servers are named {name!r}. Give the UUID of one:"
        raise KdqnError("\n  ".join([title, *lines[:NAMESAKES_SHOWN]]))
    return found[0]["id"]


def _latest_decision(caller: Caller, server: str) -> DecisionRecord | None:
    """The local daemon has the newest records and the database all others. Either may be down."""
    local, unreachable = None, None
    try:
        local = control.ask(caller.conf.socket_path, Commands.explain, server=server)
    except control.DaemonUnreachable as error:
        unreachable = error
    try:
        with caller.database.reading() as connection:
            found = list(filter(None, [local, decisions.latest(connection, server)]))
            if found:
                return decisions.with_landing(connection, max(found, key=lambda r: r.time))
    except KdqnError as error:
        if not unreachable:
            caller.notes.append(f"Only this daemon's recent decisions were searched. {error}")
    if unreachable:
        raise unreachable
    return local
