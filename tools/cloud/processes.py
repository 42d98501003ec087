"""Starting and stopping the cloud's processes, and no others."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import psutil

from tools.cloud import layout

START_SECONDS = 240
STOP_SECONDS = 15


class CloudFailure(Exception):
    pass


@dataclass(frozen=True)
class Service:
    name: str
    argv: Sequence[object]
    environment: dict[str, object] = field(default_factory=dict)
    ready: Callable[[], bool] = lambda: True
    patient: bool = False  # stop it with SIGTERM, since it has work to finish


def listens(address: int | str) -> bool:
    """address is a port on loopback, or a Unix socket's path."""
    with socket.socket(socket.AF_INET if isinstance(address, int) else socket.AF_UNIX) as probe:
        return (
            probe.connect_ex(("127.0.0.1", address) if isinstance(address, int) else address) == 0
        )


def failure(name: str, what: str) -> CloudFailure:
    log = layout.LOGS / f"{name}.log"
    tail = "\n".join(log.read_text(errors="replace").splitlines()[-25:])
    return CloudFailure(f"{name} {what}. The end of {log}:\n{tail}")


def inherited_environment() -> dict[str, str]:
    """The caller's credentials and proxies are for other clouds."""
    return {
        key: value
        for key, value in os.environ.items()
        if not key.startswith("OS_") and not key.lower().endswith("_proxy")
    }


def _spawn(name: str, argv: Sequence[object], environment: dict[str, object]) -> subprocess.Popen:
    with open(layout.LOGS / f"{name}.log", "ab") as log:
        return subprocess.Popen(
            [str(word) for word in argv],
            env=inherited_environment() | {key: str(value) for key, value in environment.items()},
            cwd=layout.SOURCE,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def run(name: str, *argv: object) -> None:
    if _spawn(name, argv, {}).wait():
        raise failure(name, "failed")


def find(name: str) -> psutil.Process | None:
    """The start time tells our process from a later one that has its id."""
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        pid, started = (layout.PIDS / name).read_text().split()
        process = psutil.Process(int(pid))
        if abs(_started(process) - float(started)) < 1 and _alive(process):
            return process
    return None


def _started(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def running() -> list[str]:
    return sorted(path.name for path in layout.PIDS.glob("*") if find(path.name))


def start(*services: Service) -> None:
    """Start those that do not run, side by side, and wait until all are ready."""
    for service in services:
        if not find(service.name):
            process = psutil.Process(_spawn(service.name, service.argv, service.environment).pid)
            (layout.PIDS / service.name).write_text(f"{process.pid} {_started(process)}")
    deadline = time.monotonic() + START_SECONDS
    for service in services:
        while not service.ready():
            if not find(service.name):
                raise failure(service.name, "exited")
            if time.monotonic() > deadline:
                raise failure(service.name, f"is not ready after {START_SECONDS} s")
            time.sleep(0.2)


def stop(name: str, *, patient: bool = False) -> None:
    """End a service and all its descendants."""
    if not (leader := find(name)):
        return
    family = [leader, *leader.children(recursive=True)]
    if patient:
        leader.terminate()
        _await_exit(family)
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
    _await_exit(family)


def _await_exit(family: list[psutil.Process]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while any(map(_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.05)
