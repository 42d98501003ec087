"""The two Unix sockets. Whatever a client does costs only its own connection."""

import asyncio
import contextlib
import functools
import grp
import json
import os
import select
import socket
import stat
import time
from collections.abc import Iterator
from typing import Any

from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.service import control
from kdqn_daemon.service.commands import Commands
from kdqn_daemon.service.placer import Placer
from nova_kdqn import protocol

LOG = log.getLogger(__name__)

MAX_CONNECTIONS = 512
MAX_BUFFERED_BYTES = 4 * protocol.MAX_BYTES  # over all unfinished requests
IDLE_SECONDS = 5


def _remove_stale(path: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise KdqnError(f"socket_path: {path} exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            os.unlink(path)
            return
    raise KdqnError(f"socket_path: another daemon is serving on {path}")


@contextlib.contextmanager
def listening(path: str, mode: int, group: str | None = None) -> Iterator[socket.socket]:
    try:
        group_id = grp.getgrnam(group).gr_gid if group else -1
    except KeyError:
        raise KdqnError(f"socket_group: there is no group {group!r}") from None
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            _remove_stale(path)
            listener.bind(path)
            os.chown(path, -1, group_id)
            os.chmod(path, mode)
            listener.listen(MAX_CONNECTIONS)  # only now can anyone connect
        except OSError as error:
            raise KdqnError(f"socket_path: cannot listen on {path}: {error}") from error
        try:
            yield listener
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


class RankingServer:
    def __init__(self, placer: Placer) -> None:
        self.placer = placer
        self.waiting: dict[_Connection, None] = {}  # oldest first
        self.buffered_bytes = 0

    async def start(self, listener: socket.socket) -> asyncio.Server:
        return await asyncio.get_running_loop().create_unix_server(
            lambda: _Connection(self), sock=listener, backlog=MAX_CONNECTIONS // 2
        )

    def make_room(self) -> None:
        """Drop the oldest first: a sound client is done long before it is the oldest."""
        while len(self.waiting) > MAX_CONNECTIONS or self.buffered_bytes > MAX_BUFFERED_BYTES:
            next(iter(self.waiting)).refuse("too many unfinished requests")


class _Connection(asyncio.Protocol):
    def __init__(self, server: RankingServer) -> None:
        self._server, self._placer = server, server.placer
        self._received, self._accepted = bytearray(), time.perf_counter()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, transport.abort)
        self._server.waiting[self] = None
        self._server.make_room()

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        if self._received:
            self._placer.counters["bad_requests"] += 1
        self._release()

    def _release(self) -> None:
        self._server.waiting.pop(self, None)
        self._server.buffered_bytes -= len(self._received)
        self._received = bytearray()

    def _finish(self, reply: bytes) -> None:
        self._release()
        if not self._transport.is_closing():
            self._transport.write(reply)
            self._transport.close()

    def _answer(self, reply: bytes) -> None:
        self._placer.latencies.append(time.perf_counter() - self._accepted)
        self._finish(reply)

    def refuse(self, reason: str) -> None:
        counters = self._placer.counters
        counters["bad_requests"] += 1
        if counters["bad_requests"].bit_count() == 1:  # ever more rarely, so the log cannot flood
            LOG.warning("Refused a request (%d so far): %s", counters["bad_requests"], reason)
        self._finish(protocol.encode_error(reason))

    def _has_hung_up(self) -> bool:
        poll = select.poll()
        poll.register(self._transport.get_extra_info("socket"), select.POLLHUP)
        return bool(poll.poll(0))

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._server.buffered_bytes += len(data)
        try:
            if (body := protocol.unframe(self._received)) is None:
                self._server.make_room()
            elif self._has_hung_up():  # Nova has gone on without us, so book nothing
                self._placer.counters["abandoned"] += 1
                self._finish(b"")
            else:
                self._placer.answer(body, self._answer)
        except protocol.ProtocolError as error:
            self.refuse(str(error))
        except Exception:
            LOG.exception("Ranking failed")
            self._finish(protocol.encode_error("ranking failed; see the daemon's log"))


async def _run_command(commands: Commands, reader: asyncio.StreamReader) -> dict[str, Any]:
    try:
        call = json.loads(await asyncio.wait_for(reader.readline(), control.TIMEOUT_SECONDS))
        if call["version"] != control.VERSION:
            raise KdqnError("The kdqn command and the daemon are of different releases")
        if call["command"].startswith("_") or not hasattr(commands, call["command"]):
            raise KdqnError(f"The daemon has no command {call['command']!r}")
        return {"result": await getattr(commands, call["command"])(**call["arguments"])}
    except KdqnError as error:
        return {"error": str(error)}
    except Exception as error:
        LOG.debug("An admin call failed", exc_info=True)
        return {"error": f"The daemon could not run that call: {error!r}"}


async def _serve_admin(
    commands: Commands, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
        writer.write(json.dumps(await _run_command(commands, reader)).encode() + b"\n")
        await asyncio.wait_for(writer.drain(), control.TIMEOUT_SECONDS)


async def start_admin(commands: Commands, listener: socket.socket) -> asyncio.Server:
    handler = functools.partial(_serve_admin, commands)
    return await asyncio.start_unix_server(handler, sock=listener, limit=control.MAX_BYTES)
