"""The worker process: python -m kdqn_daemon.worker.main --config-file FILE.

It stops on SIGTERM, and when its standard input closes: the serving process holds the other end,
so the worker cannot outlive it, even after a kill -9.
"""

import os
import signal
import sys
import threading

from kdqn_daemon import launch
from kdqn_daemon.errors import KdqnError


def stop_with_parent() -> None:
    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def main(argv: list[str]) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # meant for the serving process
    stop_with_parent()
    launch.hide_eventlet()
    from kdqn_daemon.worker import context, periodic, schedule

    try:
        shared = context.from_command_line(argv)
        table = schedule.table(shared.conf)
    except KdqnError as error:
        sys.exit(str(error))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: shared.stopping.set())
    periodic.run(table, shared)
    # Jobs that are stuck in a call, and the messaging library's threads, must not delay the exit.
    # It also frees the leader's lock, at the moment when no job can act any more.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])
