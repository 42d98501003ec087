"""The client of the admin socket, which only the daemon's own account and root can open.

A call is one line of JSON, {"version": 1, "command": NAME, "arguments": {...}}, and its answer
is one line, {"result": ...} or {"error": MESSAGE}. serving/commands.py has the commands.
"""

import json
import socket
from typing import Any

from kdqn_daemon.errors import KdqnError

VERSION = 1
MAX_BYTES = 128 * 2**20
TIMEOUT_SECONDS = 30


class DaemonUnreachable(KdqnError):
    pass


def admin_path(socket_path: str) -> str:
    return f"{socket_path}.admin"


def call(socket_path: str, command: str, /, **arguments: Any) -> Any:
    """Return the command's result. socket_path is the [DEFAULT] option, not the admin path."""
    message = json.dumps({"version": VERSION, "command": command, "arguments": arguments})
    path = admin_path(socket_path)
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect(path)
            connection.sendall(message.encode() + b"\n")
            with connection.makefile("rb") as stream:
                answer = json.loads(stream.readline(MAX_BYTES))
    except (OSError, ValueError) as error:
        raise DaemonUnreachable(
            f"No answer from the daemon at {path}: {error}. Check that kdqn-daemon runs, that "
            "--config-file names its configuration, and that you are its user or root."
        ) from error
    if "error" in answer:
        raise KdqnError(answer["error"])
    return answer["result"]
