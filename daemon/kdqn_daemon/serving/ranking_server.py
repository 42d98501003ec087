"""Serves Nova's socket. Whatever a client does costs only its own connection."""

import asyncio
import errno
import select
import socket
import time
from typing import Self

from oslo_log import log

from kdqn_daemon.placement.placer import Placer
from nova_kdqn import protocol

LOG = log.getLogger(__name__)

MAX_CONNECTIONS = 512
MAX_BUFFERED_BYTES = 4 * protocol.MAX_BYTES  # over all unfinished requests
IDLE_SECONDS = 5


class RankingServer:
    """On bare sockets: an asyncio transport takes several turns of the loop to its first byte."""

    def __init__(self, placer: Placer) -> None:
        self.placer = placer
        self.waiting: dict[_Connection, None] = {}  # oldest first
        self.buffered_bytes = 0

    async def start(self, listener: socket.socket) -> Self:
        self._listener, self.loop = listener, asyncio.get_running_loop()
        listener.setblocking(False)
        self.loop.add_reader(listener, self._accept)
        return self

    def close(self) -> None:
        self.loop.remove_reader(self._listener)
        self._listener.close()
        for connection in list(self.waiting):
            connection.close()

    def _accept(self) -> None:
        try:
            client, _ = self._listener.accept()
        except OSError as error:
            if error.errno == errno.EMFILE and self.waiting:
                next(iter(self.waiting)).close()
            return
        _Connection(self, client).read()

    def make_room(self) -> None:
        """Drop the oldest first: a sound client is done long before it is the oldest."""
        while len(self.waiting) > MAX_CONNECTIONS or self.buffered_bytes > MAX_BUFFERED_BYTES:
            next(iter(self.waiting)).refuse("too many unfinished requests")


class _Connection:
    def __init__(self, server: RankingServer, client: socket.socket) -> None:
        self._server, self._placer, self._socket = server, server.placer, client
        self._received, self._accepted = bytearray(), time.perf_counter()
        self._timer: asyncio.TimerHandle | None = None  # most are over before they need one
        self._is_answered = False
        client.setblocking(False)
        server.waiting[self] = None
        server.make_room()

    def _wait(self) -> None:
        self._timer = self._timer or self._server.loop.call_later(IDLE_SECONDS, self.close)

    def _release(self) -> None:
        self._server.waiting.pop(self, None)
        self._server.buffered_bytes -= len(self._received)
        self._received = bytearray()

    def close(self) -> None:
        if self._received:
            self._placer.counters["bad_requests"] += 1
        self._release()
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._server.loop.remove_reader(self._socket)
            self._server.loop.remove_writer(self._socket)
        self._socket.close()

    def _finish(self, reply: bytes) -> None:
        if not self._is_answered:
            self._is_answered = True
            self._release()
            self._write(reply)

    def _write(self, rest: bytes) -> None:
        try:
            rest = rest[self._socket.send(rest) :]
        except BlockingIOError:
            pass
        except OSError:
            rest = b""
        if rest:
            self._wait()
            self._server.loop.remove_reader(self._socket)
            self._server.loop.add_writer(self._socket, self._write, rest)
        else:
            self.close()

    def read(self) -> None:
        try:
            data = self._socket.recv(2**18)
        except BlockingIOError:
            data = None
        except OSError:
            data = b""
        if data == b"":
            self.close()
            return
        if data:
            self._take(data)
        if self in self._server.waiting:
            if not self._timer:
                self._wait()
                self._server.loop.add_reader(self._socket, self.read)
            self._server.make_room()

    def _answer(self, body: bytes) -> None:
        def send(reply: protocol.Reply) -> None:
            message = protocol.encode_reply(reply)
            self._placer.latencies.append(time.perf_counter() - self._accepted)
            self._finish(message)

        self._placer.answer(*protocol.decode_request(body), send)

    def refuse(self, reason: str) -> None:
        counters = self._placer.counters
        counters["bad_requests"] += 1
        if counters["bad_requests"].bit_count() == 1:  # ever more rarely, so the log cannot flood
            LOG.warning("Refused a request (%d so far): %s", counters["bad_requests"], reason)
        self._finish(protocol.encode_error(reason))

    def _has_hung_up(self) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLHUP)
        return bool(poll.poll(0))

    def _take(self, data: bytes) -> None:
        self._received += data
        self._server.buffered_bytes += len(data)
        try:
            if (body := protocol.unframe(self._received)) is None:
                return
            if self._has_hung_up():  # Nova has gone on without us, so book nothing
                self._placer.counters["abandoned"] += 1
                self._finish(b"")
            else:
                self._answer(body)
        except protocol.ProtocolError as error:
            self.refuse(str(error))
        except Exception:
            LOG.exception("Ranking failed")
            self._finish(protocol.encode_error("ranking failed; see the daemon's log"))
