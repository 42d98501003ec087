"""The daemon's time."""

import time


class Clock:
    """Whatever expires goes by now(), so that setting the machine's clock does not touch it."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        """Seconds since the epoch, as the machine had them at the start."""
        return time.monotonic() + self._offset

    def wall(self) -> float:
        """The machine's time, for records that are compared with Nova's."""
        return time.time()

    def from_wall(self, moment: float) -> float:
        return moment + self.now() - self.wall()
