"""The trainer process: python -m kdqn_daemon.trainer.main, with the daemon's arguments.

It stores one candidate with its verdict, or finds that the model in use has lost. It prints one
line of JSON, and the worker promotes or rolls back.
"""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

from kdqn_daemon import launch
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.worker import main as worker


def lower_priority() -> None:
    """Take one core, only when nothing else wants it, and die first if memory runs out."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.nice(19)
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main(argv: list[str]) -> None:
    lower_priority()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    worker.stop_with_parent()
    launch.hide_eventlet()
    from kdqn_daemon.trainer import candidate
    from kdqn_daemon.worker import context

    try:
        print(json.dumps(candidate.learn(context.read_config(argv))))
    except KdqnError as error:
        print(json.dumps({"error": str(error)}))


if __name__ == "__main__":
    main(sys.argv[1:])
