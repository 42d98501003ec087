"""The job that forgets old applications and choices of strategy."""

import time

from kdqn_daemon.actions import app_planning
from kdqn_daemon.store import applications
from kdqn_daemon.worker.context import Context


def prune(context: Context) -> None:
    days = max(context.conf.database.retention_days, context.conf.applications.history_days)
    with context.database.writing() as connection:
        applications.prune(connection, time.time() - days * app_planning.DAY_SECONDS)
