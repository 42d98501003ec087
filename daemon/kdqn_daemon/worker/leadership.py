"""Electing the one daemon that polls, trains, publishes and scales.

Whoever holds a tooz lock leads. A lock can be lost without its holder being told, as when MariaDB
restarts, so the winner also signs the database, and leads only while its signature stands.
"""

import contextlib
import hashlib
import socket
import urllib.parse
import uuid
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import tooz
from oslo_config import cfg
from oslo_log import log
from tooz import coordination
from tooz.drivers import mysql

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import values
from kdqn_daemon.store.database import Database

LOG = log.getLogger(__name__)
SIGNATURE = "leader"


class Leadership:
    def __init__(self, conf: cfg.ConfigOpts, database: Database) -> None:
        self._database = database
        self._conf = conf
        # Clouds that share a backend have their own databases, and so their own elections.
        digest = hashlib.sha256(str(database.url.database).encode()).hexdigest()[:16]
        self._lock_name = f"kdqn-leader-{digest}".encode()
        self._name = f"{socket.gethostname()}/{uuid.uuid4().hex[:8]}"
        self._coordinator: Any = None
        self._lock: Any = None

    def leads(self, connection: sa.Connection | None = None) -> bool:
        """Ask just before acting. Asked inside a write, the answer holds until that commits."""
        if self._lock is None:
            return False
        if connection is None:
            with self._database.reading() as connection:
                return self.leads(connection)
        return bool(values.get(connection, SIGNATURE) == self._name)

    def campaign(self) -> str:
        """Take the lead if it is free, or give it up if it was lost. Returns who leads."""
        with self._database.reading() as connection:
            leader = values.get(connection, SIGNATURE)
        if self._lock is not None and leader != self._name:
            LOG.warning("The lead has passed to %s", leader)
            self.resign()
        elif self._lock is None:
            self._try_to_win()
        return f"another daemon, {leader}" if self._lock is None else f"this daemon, {self._name}"

    def resign(self) -> None:
        lock, coordinator = self._lock, self._coordinator
        self._lock = self._coordinator = None
        with contextlib.suppress(Exception):  # a backend that is gone has let go already
            lock.release()
        with contextlib.suppress(Exception):
            coordinator.stop()

    def _try_to_win(self) -> None:
        try:
            if self._coordinator is None:
                self._coordinator = _coordinator(
                    self._conf, self._database.url, self._name.encode()
                )
                self._coordinator.start(start_heart=True)
            lock = self._coordinator.get_lock(self._lock_name)
            if not lock.acquire(blocking=False):
                return
            self._lock = lock
            with self._database.writing() as connection:
                values.put(connection, SIGNATURE, self._name)
        except (tooz.ToozError, OSError) as error:
            self.resign()
            raise KdqnError(f"Cannot hold an election: {error}") from error
        LOG.info("This daemon leads, as %s", self._name)


def _coordinator(conf: cfg.ConfigOpts, database: sa.URL, member: bytes) -> Any:
    if url := conf.coordination.backend_url:
        return _configured_coordinator(url, member)
    if database.get_backend_name() == "sqlite":
        locks = Path(conf.state_path, "locks").absolute()
        return coordination.get_coordinator(f"file://{locks}", member)
    # Not through a URL: tooz decodes no %-escapes, so none could hold a password with / or #.
    host = f"[{database.host}]" if ":" in (database.host or "") else database.host or ""
    address = f"{database.username or ''}:{database.password or ''}@{host}:{database.port or ''}"
    parts: Any = urllib.parse.SplitResult("mysql", address, f"/{database.database}", "", "")
    options = {name: list(values) for name, values in database.normalized_query.items()}
    return mysql.MySQLDriver(member, parts, options)


def _configured_coordinator(url: str, member: bytes) -> Any:
    """The libraries' own errors would quote parts of the URL, and so perhaps of the password."""
    try:
        parts = urllib.parse.urlsplit(url)
        if not parts.netloc or parts.netloc.count("@") == url.count("@"):
            return coordination.get_coordinator(url, member)
    except ValueError:
        pass
    except (ImportError, RuntimeError):
        raise KdqnError("[coordination] backend_url names no installed driver of tooz") from None
    raise KdqnError("[coordination] backend_url is not a URL, or its password holds /, ? or #")
