"""Runs [maintenance] command for one host: python -m kdqn_daemon.worker.handover HOST_UUID ...

It outlives the daemon that starts it, and stores the result itself. It claims the host first, so
the command runs once, however often this is started.
"""

import os
import shlex
import signal
import subprocess
import sys
import time

from kdqn_daemon import launch
from kdqn_daemon.errors import KdqnError

RETRY_SECONDS, RETRIES = 10, 30


def run(command: str, host: str, seconds: float) -> str | None:
    """Return what went wrong. Its output goes where the daemon's standard error does."""
    words = [word.replace("{host}", host) for word in shlex.split(command)]
    try:
        with subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, start_new_session=True
        ) as child:
            try:
                status = child.wait(seconds)
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                return f"its command was killed after {seconds:g} s"
    except OSError as error:
        return f"its command could not be run: {error.strerror}"
    return f"its command ended with status {status}" if status else None


def main(host: str, argv: list[str]) -> None:
    launch.hide_eventlet()
    from kdqn_daemon.rebalancing.rounds import RoundState, Stage
    from kdqn_daemon.store import rounds
    from kdqn_daemon.store.database import Database
    from kdqn_daemon.worker import context

    conf = context.read_config(argv)
    database, options = Database(conf), conf.maintenance
    with database.writing() as connection, rounds.changing(connection) as found:
        member, started = found.hosts[host], found.started
        if member.stage != Stage.EMPTY or found.state != RoundState.RUNNING:
            return
        member.enter(Stage.HANDED_OVER, time.time(), "its command is running")
    fault = run(options.command, member.name, options.command_seconds)
    for _ in range(RETRIES):  # the host that was serviced may have held the database
        try:
            with database.writing() as connection, rounds.changing(connection) as found:
                if found.started == started and found.hosts[host].stage == Stage.HANDED_OVER:
                    if fault:
                        found.fail(host, time.time(), fault)
                    else:
                        found.hosts[host].enter(Stage.RETURNING, time.time())
            return
        except KdqnError:
            time.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
