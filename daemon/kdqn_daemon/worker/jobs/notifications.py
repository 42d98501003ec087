"""The job that stores outcomes as Nova announces them."""

import dataclasses
import threading
import time

from oslo_log import log

from kdqn_daemon.cloud import notifications
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.outcomes import Event, ServerRecord
from kdqn_daemon.store import servers
from kdqn_daemon.worker.context import Context

LOG = log.getLogger(__name__)
RETRY_SECONDS = 2
MOST_ATTEMPTS = 10  # while the database is up; an outage is waited out


class Listener:
    """All daemons share one queue, so each notification is stored by one of them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._last_heard: float | None = None
        self._fault: Exception | None = None
        # A thread each, since connecting waits for as long as a broker is down.
        self._connecting = [
            threading.Thread(target=self._connect, args=[url], daemon=True)
            for url in context.conf.notifications.transport_url
        ]
        for thread in self._connecting:
            thread.start()

    def __call__(self) -> str:
        for thread in self._connecting:
            thread.join(RETRY_SECONDS)
        if self._fault:
            raise KdqnError(f"Cannot listen: {self._fault}")
        if any(thread.is_alive() for thread in self._connecting):
            raise KdqnError("No answer from the broker at [notifications] transport_url")
        if self._last_heard is None:
            return "listening; no outcome yet"
        return f"listening; last outcome {time.monotonic() - self._last_heard:.0f} s ago"

    def _connect(self, url: str) -> None:
        try:
            notifications.listen(self._context.conf, url, self._keep)
        except Exception as error:
            self._fault = error

    def _keep(self, outcome: ServerRecord | Event) -> None:
        self._last_heard = time.monotonic()
        outcome = dataclasses.replace(outcome, node=self._context.node_of(outcome.node))
        # Tried again here, since a quorum queue drops a message that comes back too often.
        attempts = 0
        while attempts < MOST_ATTEMPTS:
            try:
                with self._context.database.writing() as connection:
                    attempts += 1
                    fresh = servers.record(connection, [outcome])
            except KdqnError:  # the other jobs report an outage
                time.sleep(RETRY_SECONDS)
            else:
                self._context.outcomes["notification"] += len(fresh)
                return
        LOG.warning("The database refuses %s; leaving it to the poll", outcome)
