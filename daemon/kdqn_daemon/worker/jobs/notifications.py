"""The job that stores outcomes as Nova announces them."""

import dataclasses
import threading
import time

from kdqn_daemon.cloud import notifications
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.outcomes import Event, Sighting
from kdqn_daemon.store import servers
from kdqn_daemon.worker.context import Context

RETRY_SECONDS = 2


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
        return f"listening; last outcome {time.time() - self._last_heard:.0f} s ago"

    def _connect(self, url: str) -> None:
        try:
            notifications.listen(self._context.conf, url, self._keep)
        except Exception as error:
            self._fault = error

    def _keep(self, outcome: Sighting | Event) -> bool:
        self._last_heard = time.time()
        outcome = dataclasses.replace(outcome, node=self._context.node_of(outcome.node))
        try:
            with self._context.database.writing() as connection:
                news = servers.record(connection, [outcome])
        except KdqnError:  # the other jobs report the outage
            self._context.stopping.wait(RETRY_SECONDS)
            return False
        self._context.outcomes["notification"] += len(news)
        return True
