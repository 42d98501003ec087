"""The job that keeps the database within its limits."""

import time

from kdqn_daemon.store import audit, decisions, hosts, moves, power, proposals, servers
from kdqn_daemon.worker.context import Context

DAY = 86400


def prune(context: Context) -> None:
    options = context.conf.database
    before = time.time() - options.retention_days * DAY
    with context.database.writing() as connection:
        decisions.prune(connection, before, options.max_decisions)
        servers.prune(connection, before)
        audit.prune(connection, time.time() - options.audit_days * DAY)
        proposals.prune(connection, before)
        hosts.prune(connection, before)
        moves.prune(connection, before, time.time())
        power.prune(connection, before, time.time())
