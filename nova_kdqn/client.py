"""Asks the daemon, under a deadline and behind a circuit breaker."""

import socket
import threading
import time

from nova_kdqn import protocol


def exchange(path: str, message: bytes, timeout: float) -> bytes:
    """Return the reply's body. Raises OSError or ProtocolError.

    Each call has a connection of its own, which costs microseconds and leaves nothing to share
    between threads or across a fork.
    """
    deadline = time.monotonic() + timeout
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(path)
        connection.sendall(message)
        received = bytearray()
        while True:
            # A busy scheduler may wake this thread late, so look once more after the deadline.
            left = deadline - time.monotonic()
            connection.settimeout(max(left, 0.001))
            chunk = connection.recv(2**18)
            received += chunk
            if (reply := protocol.unframe(received)) is not None:
                return reply
            if not chunk:
                raise ConnectionError("the daemon hung up")
            if left <= 0:
                raise TimeoutError("timed out")


class Breaker:
    """Opens at the first failure. After a pause, it lets one caller try again."""

    def __init__(self) -> None:
        self.fallbacks = 0  # passes that Nova decided alone, since this process began
        self._reported = 0
        self._retry_at: float | None = None
        self._lock = threading.Lock()

    @property
    def unreported(self) -> int:
        return max(self.fallbacks - self._reported, 0)

    def allows(self, pause: float) -> bool:
        with self._lock:
            if self._retry_at is None:
                return True
            if time.monotonic() < self._retry_at:
                return False
            self._retry_at = time.monotonic() + pause
            return True

    def fell_back(self) -> None:
        with self._lock:
            self.fallbacks += 1

    def open(self, pause: float) -> None:
        with self._lock:
            self._retry_at = time.monotonic() + pause

    def close(self, reported: int) -> bool:
        """Return whether it was open."""
        with self._lock:
            was_open, self._retry_at = self._retry_at is not None, None
            self._reported = min(self._reported + reported, self.fallbacks)
            return was_open
