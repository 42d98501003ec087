"""The daemon's two sockets on a thread of this process, under a clock that the caller sets."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.placer import Placer, Settings
from kdqn_daemon.serving import control, server
from kdqn_daemon.serving.commands import Commands


class DaemonThread:
    def __init__(self, socket_path: str, settings: Settings) -> None:
        self.socket_path, self.now = socket_path, 0.0
        self.placer = Placer(Model.load(), settings, lambda: self.now)

    def call(self, command: str, /, **arguments: Any) -> Any:
        return control.call(self.socket_path, command, **arguments)


@contextlib.contextmanager
def running(**settings: Any) -> Iterator[DaemonThread]:
    with (
        tempfile.TemporaryDirectory(prefix="kdqn-") as folder,
        server.listening(path := f"{folder}/kdqn.sock", 0o660) as ranking,
        server.listening(control.admin_path(path), 0o600) as admin,
    ):
        daemon = DaemonThread(path, Settings(**settings))
        ready, done = threading.Event(), threading.Event()

        async def serve() -> None:
            first = await server.RankingServer(daemon.placer).start(ranking)
            second = await server.start_admin(Commands(daemon.placer), admin)
            ready.set()
            await asyncio.to_thread(done.wait)
            first.close()
            second.close()

        thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
        thread.start()
        ready.wait()
        try:
            yield daemon
        finally:
            done.set()
            thread.join()
