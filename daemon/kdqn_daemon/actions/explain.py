"""Finding what last happened to a server's requests: a decision, or a rejection."""

from typing import Any, NamedTuple

from openstack.connection import Connection
from oslo_config import cfg
from oslo_log import log
from oslo_utils import uuidutils

from kdqn_daemon.actions import rejections
from kdqn_daemon.cloud import servers
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement.journal import DecisionRecord
from kdqn_daemon.serving import control
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import decisions, moves
from kdqn_daemon.store.database import Database

LOG = log.getLogger(__name__)
NAMESAKES_SHOWN = MOVES_SHOWN = 10


class Account(NamedTuple):
    server: str
    name: str | None  # if it was given by name
    decision: DecisionRecord | None
    rejection: rejections.Diagnosis | None
    moves: list[dict[str, Any]]  # as kdqn rebalance history shows them


def account(conf: cfg.ConfigOpts, cloud: Connection | None, server: str) -> Account | None:
    """server is a UUID or, given a cloud, a name."""
    name = None
    if cloud and not uuidutils.is_uuid_like(server):
        name, server = server, _uuid_of(cloud, server)
    try:
        decision = latest_decision(conf, server)
    except control.DaemonUnreachable:
        if not (cloud and (event := rejections.listed(cloud, server))):
            raise
        decision = None
    else:
        event = rejections.recorded(conf, server)
    if cloud and not event and not (decision and decision.landed):
        try:  # without notifications, the records hear of it only at the next poll
            event = rejections.listed(cloud, server)
        except CloudError as error:
            LOG.warning("Only the records were searched. %s", error)
    rejection = rejections.diagnosed(conf, cloud, event) if event else None
    moved = _moves(conf, server)
    return (
        Account(server, name, decision, rejection, moved)
        if decision or rejection or moved
        else None
    )


def _moves(conf: cfg.ConfigOpts, server: str) -> list[dict[str, Any]]:
    try:
        with Database(conf).reading() as connection:
            return [each.shown() for each in moves.latest(connection, MOVES_SHOWN, server)]
    except KdqnError:  # latest_decision has warned of it
        return []


def _uuid_of(cloud: Connection, name: str) -> str:
    found = servers.named(cloud, name)
    if not found:
        raise KdqnError(f"No server is named {name!r}. For a deleted one, give its UUID.")
    if len(found) > 1:
        lines = [
            f"{s['id']}  {s['status']}  {s['created']}  project {s['tenant_id']}" for s in found
        ]
        title = f"{len(found)} servers are named {name!r}. Give the UUID of one:"
        raise KdqnError("\n  ".join([title, *lines[:NAMESAKES_SHOWN]]))
    return found[0]["id"]


def latest_decision(conf: cfg.ConfigOpts, server: str) -> DecisionRecord | None:
    """The local daemon has the newest records and the database all others. Either may be down."""
    local, unreachable = None, None
    try:
        local = control.ask(conf.socket_path, Commands.explain, server=server)
    except control.DaemonUnreachable as error:
        unreachable = error
    try:
        with Database(conf).reading() as connection:
            found = list(filter(None, [local, decisions.latest(connection, server)]))
            if found:
                return decisions.with_landing(connection, max(found, key=lambda r: r.time))
    except KdqnError as error:
        if not unreachable:
            LOG.warning("Only this daemon's recent decisions were searched. %s", error)
    if unreachable:
        raise unreachable
    return local
