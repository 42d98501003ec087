"""Our ranking server beside the least that asyncio's own needs, in turns, on 20 hosts.

python -m benchmarks.socket_server
"""

import asyncio
import contextlib
import multiprocessing
import socket
import tempfile
import time

import numpy as np

from benchmarks import soak
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.placer import Placer, Settings
from kdqn_daemon.serving import sockets
from kdqn_daemon.serving.ranking_server import RankingServer
from nova_kdqn import protocol

REQUESTS = 3000
PAUSE_SECONDS = 0.003  # boots do not come back to back


class Plain(asyncio.Protocol):
    """With none of the limits that a real one would need."""

    def __init__(self, placer: Placer) -> None:
        self._placer, self._received = placer, b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        if message := protocol.unframe(self._received):
            self._placer.answer(*protocol.decode_request(message), self._send)

    def _send(self, reply: protocol.Reply) -> None:
        self._transport.write(protocol.encode_reply(reply))
        self._transport.close()


async def serve(kind: str, listener: socket.socket) -> None:
    placer = Placer(Model.load(), Settings(pending_seconds=1))
    if kind == "ours":
        await RankingServer(placer).start(listener)
    else:
        await asyncio.get_running_loop().create_unix_server(lambda: Plain(placer), sock=listener)
    await asyncio.Event().wait()


def run(kind: str, listener: socket.socket) -> None:
    asyncio.run(serve(kind, listener))


def main() -> None:
    times: dict[str, list[float]] = {"ours": [], "asyncio": []}
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for kind in times:
            listener = stack.enter_context(sockets.listening(f"{folder}/{kind}", 0o600))
            process = multiprocessing.get_context("fork").Process(target=run, args=(kind, listener))
            process.start()
            stack.callback(process.terminate)
        for number in range(REQUESTS):
            for kind, seconds in times.items():
                time.sleep(PAUSE_SECONDS)
                began = time.perf_counter()
                assert soak.ask(f"{folder}/{kind}", number) == "right"
                seconds.append(time.perf_counter() - began)
    ours, theirs = (1000 * np.percentile(seconds, [50, 99]) for seconds in times.values())
    for name, first, second in zip(("median", "p99"), ours, theirs, strict=True):
        print(
            f"{name}: ours {first:.2f} ms, asyncio's {second:.2f} ms ({second / first:.2f} times)"
        )


if __name__ == "__main__":
    main()
