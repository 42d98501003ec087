"""Where an action learns of the cloud: from the daemon's records, its APIs, or an export.

Most commands need only one of these, so the libraries are imported late.
"""

import dataclasses
import functools
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from oslo_config import cfg

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.serving import control
from kdqn_daemon.words import utc

if TYPE_CHECKING:
    from openstack.connection import Connection

    from kdqn_daemon.actions.planning import Reading
    from kdqn_daemon.fleet.history import History
    from kdqn_daemon.store.database import Database

T = TypeVar("T")
STALE_POLLS = 5


class Source:
    """The records, as the leader's last poll left them. Reading them costs Nova nothing."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self.conf = conf

    @functools.cached_property
    def database(self) -> "Database":
        from kdqn_daemon.store.database import Database

        return Database(self.conf)

    @functools.cached_property
    def cloud(self) -> "Connection | None":
        from kdqn_daemon.cloud import connection

        return connection.from_config(self.conf) if connection.is_configured(self.conf) else None

    def daemon(self, command: Callable[[Any], Awaitable[T]]) -> T:
        """Ask this controller's serving process, with a method of Commands."""
        return control.ask(self.conf.socket_path, command)

    def past(self, since: float) -> "History":
        """It is enough to count room, but may not name the servers."""
        from kdqn_daemon.store import history

        with self.database.reading() as connection:
            found = history.load(connection, since)
        if not found.now:
            raise KdqnError("No daemon has read the cloud yet; see kdqn status")
        is_stale = time.time() - found.now > STALE_POLLS * max(self.conf.cloud.poll_interval, 60)
        gaps = [f"No daemon has read the cloud since {utc(found.now)}."] * is_stale
        return dataclasses.replace(found, gaps=[*gaps, *found.gaps])

    def present(self) -> "History":
        """It names every server, but may have no past."""
        return self.past(time.time())

    def reading(self) -> "Reading":
        """Return all that a plan rests on."""
        from kdqn_daemon.actions import planning

        return planning.recorded(self.conf, self.database, self.cloud, self.past)


class Live(Source):
    """connect is called when the cloud is first needed."""

    def __init__(self, conf: cfg.ConfigOpts, connect: "Callable[[], Connection]") -> None:
        super().__init__(conf)
        self._connect = connect
        self._reading: Reading | None = None

    @functools.cached_property
    def cloud(self) -> "Connection":
        return self._connect()

    def past(self, since: float) -> "History":
        from kdqn_daemon.actions import histories

        return histories.quick(self.cloud, self.conf, since)

    def present(self) -> "History":
        from kdqn_daemon.actions import histories

        return self._reading.history if self._reading else histories.present(self.cloud, self.conf)

    def reading(self) -> "Reading":
        from kdqn_daemon.actions import planning

        self._reading = planning.Live(self.conf, self.cloud).read()
        return self._reading


class Exported(Source):
    def __init__(self, conf: cfg.ConfigOpts, history: "History") -> None:
        super().__init__(conf)
        self._history = history

    def past(self, since: float) -> "History":
        return self._history

    def reading(self) -> "Reading":
        from kdqn_daemon.actions import planning

        return planning.exported(self._history, self.conf)
