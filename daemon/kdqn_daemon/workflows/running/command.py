"""What a worker runs for one task. It is sent whole, so it may import nothing of this package."""

import contextlib
import fcntl
import functools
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
REPEATED = "lost its worker"


class Job(NamedTuple):
    command: list[str]
    streams: dict[str, str]
    directory: str
    log: str
    claim: str = ""  # a file to create, and to keep locked for as long as the command runs


def execute(job: Job) -> tuple[float, str]:
    """Return the seconds that it took, and why it failed, if it did."""
    began = time.monotonic()
    try:
        status = _run(job)
    except FileExistsError:  # Dask runs a job again if its worker comes back at the same address
        return 0, REPEATED
    except (OSError, ValueError) as error:
        return 0, f"could not start: {error}"
    fault = f"exited with {status}" if status > 0 else f"was killed by signal {-status}"
    return time.monotonic() - began, fault if status else ""


def _run(job: Job) -> int:
    with contextlib.ExitStack() as stack:
        claims = [stack.enter_context(open(job.claim, "x")).fileno()] if job.claim else []
        for claim in claims:
            fcntl.flock(claim, fcntl.LOCK_EX)
        mode = os.stat(os.path.dirname(job.log)).st_mode & 0o666
        log = stack.enter_context(open(job.log, "ab", opener=functools.partial(os.open, mode=mode)))
        streams = {
            name: stack.enter_context(
                open(os.path.join(job.directory, file), "rb" if name == "stdin" else "ab")
            )
            for name, file in job.streams.items()
        }
        watchdog = stack.enter_context(
            subprocess.Popen(WATCHDOG, stdin=subprocess.PIPE, process_group=0, pass_fds=claims)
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
