"""The job that copies decision records to the database."""

import json

from kdqn_daemon.files import typed_json
from kdqn_daemon.placement.journal import DecisionRecord
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import decisions
from kdqn_daemon.worker.context import Context

BATCH = 500


class Recorder:
    """The serving process keeps its recent records, so those of an outage are copied after it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._run = ""
        self._after = 0

    def __call__(self) -> None:
        while True:
            answer = self._context.daemon(Commands.records, after=self._after, limit=BATCH)
            if answer.run != self._run:  # a new serving process counts from the start
                with self._context.database.reading() as connection:
                    self._after = decisions.last_sequence(connection, answer.run)
                self._run = answer.run
                continue
            if not (
                records := [
                    typed_json.parse(DecisionRecord, json.loads(text)) for text in answer.records
                ]
            ):
                return
            with self._context.database.writing() as connection:
                decisions.add(connection, answer.run, records)
            self._after = records[-1].sequence
            if len(records) < BATCH:
                return
