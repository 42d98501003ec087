"""The leader's jobs that run a maintenance round, and that watch the room for failover."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable

from kdqn_daemon.actions import exclusions, planning
from kdqn_daemon.actions.round_runner import RoundRunner
from kdqn_daemon.capacity import failover
from kdqn_daemon.cloud.compute_services import Services
from kdqn_daemon.collector import load
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.rebalancing import from_history
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.store import hosts, models, moves
from kdqn_daemon.worker.context import Context


def running(context: Context) -> Callable[[], str | None]:
    conf = context.conf

    def read() -> PlanningInput:
        with context.database.reading() as connection:
            model = models.load_in_use(connection, conf.placement.model_path)
            records = moves.remembered(connection, time.time())
        history, allowed = exclusions.resolved(context.collection.history(), conf, context.cloud)
        if history.hazards:
            raise KdqnError(history.hazards[0])
        how = planning.placing(conf, model)
        return from_history.planning_input(load.with_recent(history, conf), how, allowed, records)

    def hand_over(host: str) -> None:
        command = [sys.executable, "-m", "kdqn_daemon.worker.handover", host, *context.argv]
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        threading.Thread(target=child.wait, daemon=True).start()

    services, leads = Services(context.cloud), context.leadership.leads
    return RoundRunner(conf, services, context.database, read, hand_over, leads).step


def check_failover(context: Context) -> str | None:
    history = context.collection.history(max_age=2 * context.conf.cloud.poll_interval)
    exposed, shapes = failover.scarce(history)
    with context.database.writing() as connection:
        hosts.save_failover(connection, exposed, shapes)
    return f"the loss of any of {exposed} hosts would strand a server" if exposed else None
