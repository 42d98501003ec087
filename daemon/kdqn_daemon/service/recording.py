"""Jobs that copy decision records to the database, and keep that within its limits."""

import json
import time

from kdqn_daemon.service.context import Context
from kdqn_daemon.store import decisions, hosts, servers

BATCH = 500
DAY = 86400


class Recorder:
    """The serving process keeps its recent records, so those of an outage are copied after it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._run = None
        self._after = 0

    def __call__(self) -> None:
        while True:
            answer = self._context.daemon("records", after=self._after, limit=BATCH)
            if answer["run"] != self._run:  # a new serving process counts from the start
                with self._context.database.reading() as connection:
                    self._after = decisions.last_sequence(connection, answer["run"])
                self._run = answer["run"]
                continue
            if not (records := [json.loads(text) for text in answer["records"]]):
                return
            with self._context.database.writing() as connection:
                decisions.add(connection, answer["run"], records)
            self._after = records[-1]["sequence"]
            if len(records) < BATCH:
                return


def prune(context: Context) -> None:
    options = context.conf.database
    before = time.time() - options.retention_days * DAY
    with context.database.writing() as connection:
        decisions.prune(connection, before, options.max_decisions)
        servers.prune(connection, before)
        hosts.prune(connection, before)
