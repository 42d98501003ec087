"""Serves the admin socket. serving/control.py is its client."""

import asyncio
import contextlib
import functools
import json
import socket
from typing import Any

import pydantic
from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import typed_json
from kdqn_daemon.serving import control
from kdqn_daemon.serving.commands import Commands

LOG = log.getLogger(__name__)
_CHECKED = {
    name: pydantic.validate_call(method)
    for name, method in vars(Commands).items()
    if not name.startswith("_")
}


async def _run_command(commands: Commands, reader: asyncio.StreamReader) -> dict[str, Any]:
    try:
        call = json.loads(await asyncio.wait_for(reader.readline(), control.TIMEOUT_SECONDS))
        if call["version"] != control.VERSION:
            raise KdqnError(control.MISMATCH)
        if call["command"] not in _CHECKED:
            raise KdqnError(f"The daemon has no command {call['command']!r}")
        return {"result": await _CHECKED[call["command"]](commands, **call["arguments"])}
    except KdqnError as error:
        return {"error": str(error)}
    except Exception as error:
        LOG.debug("An admin call failed", exc_info=True)
        return {"error": f"The daemon could not run that call: {error!r}"}


async def _serve_admin(
    commands: Commands, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
        writer.write(typed_json.dumps(await _run_command(commands, reader)).encode() + b"\n")
        await asyncio.wait_for(writer.drain(), control.TIMEOUT_SECONDS)


async def start(commands: Commands, listener: socket.socket) -> asyncio.Server:
    handler = functools.partial(_serve_admin, commands)
    return await asyncio.start_unix_server(handler, sock=listener, limit=control.MAX_BYTES)
