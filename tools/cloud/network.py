"""The cloud's own network namespace, which has only a loopback device.

Nothing outside can reach its ports, and each checkout can have a cloud on the same ones.
"""

import os

from tools.cloud import layout, processes

NAME = "network"


def _is_root() -> bool:
    return os.geteuid() == 0


def create() -> None:
    """Start a process whose only work is to keep the namespace."""
    made = layout.ROOT / "network-made"
    # Any user may make a network namespace within a user namespace.
    user = [] if _is_root() else ["--map-current-user", "--keep-caps"]
    script = 'PATH=$PATH:/usr/sbin; ip link set lo up && touch "$0" && exec sleep infinity'
    argv = ["unshare", "--net", *user, "sh", "-c", script, made]
    processes.start(processes.Service(NAME, argv, ready=made.exists))


def _keeper() -> int:
    if not (process := processes.find(NAME)):
        raise processes.CloudFailure("The cloud is down. Start it with make cloud.")
    return process.pid


def is_inside() -> bool:
    return os.path.samefile("/proc/self/ns/net", f"/proc/{_keeper()}/ns/net")


def inside(*command: str) -> list[str]:
    """Return the words that run a command in the namespace."""
    if is_inside():
        return list(command)
    user = [] if _is_root() else ["--user", "--preserve-credentials"]
    return ["nsenter", f"--target={_keeper()}", "--net", *user, "--", *command]
