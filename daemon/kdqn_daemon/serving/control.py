"""The client of the admin socket, which only the daemon's own account and root can open.

A call is one line of JSON, {"version": 1, "command": NAME, "arguments": {...}}, and its answer
is one line, {"result": ...} or {"error": MESSAGE}. serving/commands.py has the commands.
"""

import inspect
import json
import socket
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import pydantic

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import typed_json

VERSION = 1
MAX_BYTES = 128 * 2**20
TIMEOUT_SECONDS = 30
MISMATCH = "The kdqn command and the daemon are of different releases"

P = ParamSpec("P")
T = TypeVar("T")


class DaemonUnreachable(KdqnError):
    pass


def admin_path(socket_path: str) -> str:
    return f"{socket_path}.admin"


def ask(
    socket_path: str,
    command: Callable[Concatenate[Any, P], Awaitable[T]],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Run a method of Commands in the daemon. socket_path is the option, not the admin path."""
    _, *given = inspect.signature(command).bind(None, *args, **kwargs).arguments.items()
    result = call(socket_path, command.__name__, **dict(given))
    try:
        return typed_json.parse(command.__annotations__["return"], result)
    except pydantic.ValidationError as error:
        raise KdqnError(MISMATCH) from error


def call(socket_path: str, command: str, /, **arguments: Any) -> Any:
    """Return a command's result as plain JSON."""
    message = typed_json.dumps({"version": VERSION, "command": command, "arguments": arguments})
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
