"""What a worker runs for one task. It is sent whole, so it may import nothing of this package."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from typing import NamedTuple

import distributed

CHECK_SECONDS = 0.5
# It leads the command's process group, and ends the group if the worker dies and its pipe closes.
WATCHDOG = ["sh", "-c", "read line; kill -KILL 0"]


class Job(NamedTuple):
    command: list[str]
    directory: str
    log: str
    streams: dict[str, str]
    outputs: list[str]


def execute(job: Job) -> tuple[float, str]:
    """Return the seconds that it took, and why it failed, if it did."""
    began = time.monotonic()
    try:
        status = _run(job)
    except (OSError, ValueError) as error:
        return 0, f"could not start: {error}"
    seconds = time.monotonic() - began
    if status:
        return seconds, f"exited with {status}" if status > 0 else f"was killed by signal {-status}"
    missing = [
        file for file in job.outputs if not os.path.exists(os.path.join(job.directory, file))
    ]
    return seconds, f"did not write {missing[0]!r}" if missing else ""


def _run(job: Job) -> int:
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(open(job.log, "ab"))
        for file in job.outputs:
            os.makedirs(os.path.dirname(os.path.join(job.directory, file)), exist_ok=True)
        streams = {
            name: stack.enter_context(
                open(os.path.join(job.directory, file), "rb" if name == "stdin" else "wb")
            )
            for name, file in job.streams.items()
        }
        watchdog = stack.enter_context(
            subprocess.Popen(WATCHDOG, stdin=subprocess.PIPE, process_group=0)
        )
        process = subprocess.Popen(
            job.command,
            cwd=job.directory,
            process_group=watchdog.pid,
            stdin=streams.get("stdin", subprocess.DEVNULL),
            stdout=streams.get("stdout", log),
            stderr=streams.get("stderr", log),
        )
        _wait(process, watchdog.pid)
        return process.wait()


def _wait(process: subprocess.Popen, group: int) -> None:
    """Dask cannot stop a thread. It marks the task as cancelled when the run is interrupted."""
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    while waiter.is_alive() and task.state != "cancelled":
        waiter.join(CHECK_SECONDS)
    os.killpg(group, signal.SIGKILL)
