"""The daemon's two sockets on a thread of this process, under a clock that the caller sets."""

import asyncio
import contextlib
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from kdqn_daemon.placement.clock import Clock
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.placer import Placer, Settings
from kdqn_daemon.serving import admin_server, control, sockets
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.fixed_goal import FixedGoal
from kdqn_daemon.serving.ranking_server import RankingServer
from kdqn_daemon.serving.supervisor import Supervisor


class DaemonThread:
    def __init__(self, socket_path: str, settings: Settings, clock: Clock | None) -> None:
        self.socket_path, self.now = socket_path, 0.0
        if clock is None:
            clock = Clock()
            clock.now = clock.wall = lambda: self.now
        self.placer = Placer(Model.load(), settings, clock)

    def call(self, command: str, /, **arguments: Any) -> Any:
        return control.call(self.socket_path, command, **arguments)


@contextlib.contextmanager
def running(clock: Clock | None = None, **settings: Any) -> Iterator[DaemonThread]:
    with (
        tempfile.TemporaryDirectory(prefix="kdqn-") as folder,
        sockets.listening(path := f"{folder}/kdqn.sock", 0o660) as ranking,
        sockets.listening(control.admin_path(path), 0o600) as admin,
    ):
        daemon = DaemonThread(path, Settings(**settings), clock)
        fixed_goal = FixedGoal(daemon.placer.lifecycle.feedback, folder)
        commands = Commands(daemon.placer, fixed_goal, Supervisor(), list)
        ready, done = threading.Event(), threading.Event()

        async def serve() -> None:
            first = await RankingServer(daemon.placer).start(ranking)
            second = await admin_server.start(commands, admin)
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
