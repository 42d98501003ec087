"""Runs a real kdqn-daemon in a scratch folder, for the demo, the benchmarks and the tests."""

import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kdqn_daemon.serving import control

PROGRAMS = Path(sys.executable).parent
RELOADED = "After the reload"


def wait_for(condition: Callable[[], Any], what: str, seconds: float = 120) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what}")
        time.sleep(0.02)
    return result


class Daemon:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.socket_path = str(folder / "kdqn.sock")
        self.config, self.log = folder / "kdqn.conf", folder / "kdqn.log"

    def configure(self, lines: str = "") -> None:
        """lines continue the [DEFAULT] section."""
        paths = f"socket_path = {self.socket_path}\nstate_path = {self.folder}/state"
        self.config.write_text(f"[DEFAULT]\n{paths}\n{lines}\n")

    def reload(self, lines: str | None = None) -> None:
        """Send SIGHUP, with a new configuration if one is given, and wait until it is read."""
        if lines is not None:
            self.configure(lines)
        reloads = self.log.read_text().count(RELOADED)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log.read_text().count(RELOADED) > reloads, "the reload")

    def start(self) -> None:
        command = [PROGRAMS / "kdqn-daemon", "--config-file", self.config]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        wait_for(self._answers, "the daemon to start")

    def _answers(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"The daemon stopped:\n{self.log.read_text()}")
        try:
            return bool(self.call("status"))
        except control.DaemonUnreachable:
            return False

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()

    def call(self, command: str, /, **arguments: Any) -> Any:
        return control.call(self.socket_path, command, **arguments)

    def kdqn(self, *words: str) -> subprocess.CompletedProcess[str]:
        command = [PROGRAMS / "kdqn", *words, "--config-file", self.config]
        return subprocess.run(command, capture_output=True, text=True)


@contextlib.contextmanager
def running(lines: str = "") -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory(prefix="kdqn-") as folder:
        daemon = Daemon(Path(folder))
        daemon.configure(lines)
        try:
            daemon.start()
            yield daemon
        finally:
            daemon.stop()
