"""Putting back a SQLite file that was deleted under a running daemon."""

import contextlib
import sqlite3
from pathlib import Path

from kdqn_daemon.files import text


class HeldFile:
    """A deleted file lives on while it is open, so nothing in it need be lost."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self._mode = path.stat().st_mode
        self._connection = sqlite3.connect(path, timeout, check_same_thread=False)
        self._connection.execute("PRAGMA schema_version")  # opens the write-ahead log too

    def is_gone(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            if (found := self.path.stat()).st_size:  # a new connection leaves an empty file
                self._mode = found.st_mode
                return False
        return True

    def put_back(self) -> None:
        """Write the file again, and let go of the deleted one."""
        with self._connection as old:
            old.execute("BEGIN IMMEDIATE")
            with text.replacing(self.path) as scratch:
                scratch.write_bytes(old.serialize())
                for suffix in ("-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            self.path.chmod(self._mode)
            # A writer that is waiting for its turn must fail, and not write where nobody reads.
            old.execute("DROP TABLE alembic_version")
        self._connection.close()
