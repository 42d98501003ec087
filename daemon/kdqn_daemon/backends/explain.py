"""Finding the latest decision about a server, whichever daemon made it."""

from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.serving import control
from kdqn_daemon.store import decisions
from kdqn_daemon.store.database import Database

LOG = log.getLogger(__name__)


def latest_decision(conf: cfg.ConfigOpts, server: str) -> decisions.Record | None:
    """The local daemon has the newest records and the database all others. Either may be down."""
    local, unreachable = None, None
    try:
        local = control.call(conf.socket_path, "explain", server=server)
    except control.DaemonUnreachable as error:
        unreachable = error
    try:
        with Database(conf).reading() as connection:
            found = list(filter(None, [local, decisions.latest(connection, server)]))
            if found:
                return decisions.with_landing(connection, max(found, key=lambda r: r["time"]))
    except KdqnError as error:
        if not unreachable:
            LOG.warning("Only this daemon's recent decisions were searched. %s", error)
    if unreachable:
        raise unreachable
    return local
