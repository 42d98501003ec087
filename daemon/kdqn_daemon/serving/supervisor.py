"""Keeps the worker process running, and knows when it is not."""

import asyncio
import contextlib
import subprocess
import sys
import time
from collections.abc import Sequence

from oslo_log import log

LOG = log.getLogger(__name__)

RESTART_SECONDS = 5
STOP_SECONDS = 10
SILENCE_SECONDS = 120  # it sends its notes every second, but starts slowly on a busy machine


class Supervisor:
    def __init__(self) -> None:
        self.restarts = 0
        self._notes: dict[str, str] = {}
        self._heard_at = time.monotonic()
        self._fault: str | None = None

    def hear(self, notes: dict[str, str]) -> None:
        self._notes, self._heard_at, self._fault = notes, time.monotonic(), None

    @property
    def fault(self) -> str | None:
        silence = time.monotonic() - self._heard_at
        return self._fault or (f"silent for {silence:.0f} s" if silence > SILENCE_SECONDS else None)

    @property
    def notes(self) -> dict[str, str]:
        """What a dead worker said last would pass for news."""
        return {} if self.fault else self._notes

    async def run(self, argv: Sequence[str]) -> None:
        """Run the worker until cancelled. It also stops by itself if its standard input closes."""
        command = [sys.executable, "-m", "kdqn_daemon.worker.main", *argv]
        while True:
            try:
                worker = await asyncio.create_subprocess_exec(*command, stdin=subprocess.PIPE)
            except OSError as error:
                self._fault = f"cannot be started: {error}"
            else:
                self._fault = f"ended with status {await _wait(worker)}"
            LOG.error("The worker %s. Ranking goes on, and it is started again", self._fault)
            self.restarts += 1
            await asyncio.sleep(RESTART_SECONDS)


async def _wait(worker: asyncio.subprocess.Process) -> int:
    try:
        return await worker.wait()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            worker.terminate()
            try:
                await asyncio.wait_for(worker.wait(), STOP_SECONDS)
            except TimeoutError:
                worker.kill()
                await worker.wait()
        raise
