"""The job that starts the trainer when it is due, promotes a model that wins, and undoes that."""

import contextlib
import json
import subprocess
import sys
import time

from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import audit, models, servers, values
from kdqn_daemon.store.database import DatabaseError
from kdqn_daemon.worker.context import Context

LOG = log.getLogger(__name__)
DAY = 86400
LAST_TRAINING = "last_training"
CHECK_SECONDS = 2


def train_when_due(context: Context) -> str:
    options, now = context.conf.learning, time.time()
    with context.database.reading() as connection:
        last = values.get(connection, LAST_TRAINING, {"time": 0, "error": None})
        hours = min(options.interval_hours, 1) if last["error"] else options.interval_hours
        if abs(now - last["time"]) < hours * 3600:  # the clock may have been set back
            return _reported(last)
        boots = servers.count_boots(connection, now - options.history_days * DAY)
        rival = models.in_use(connection)
    if boots < options.min_servers:
        return f"waiting for history: {boots} of {options.min_servers} boots"
    context.notes["learning"] = f"training on {boots} boots"
    result = _run_trainer(context)
    with context.database.writing() as connection:
        if not context.leadership.leads(connection):
            return "the lead has passed to another daemon"
        entry = next(
            (e for e in models.entries(connection) if e.fingerprint == result.get("model")), None
        )
        if (lost := result.get("lost")) and lost == models.in_use(connection):
            models.roll_back(connection)
            values.put(connection, models.ROLLED_BACK, time.time())
            note = f"model {lost} lost to the one before it on later boots, and was rolled back"
            audit.by_daemon(connection, "model rollback", f"model {lost}", note)
        elif entry is None:
            note = "training found nothing better than the model in use"
        elif not entry.won:
            note = f"model {entry.fingerprint} did not beat the one in use"
        elif options.promote and models.in_use(connection) == rival:  # else an operator has chosen
            models.promote(connection, entry.fingerprint)
            note = f"model {entry.fingerprint} won, and was promoted"
            audit.by_daemon(connection, "model promote", f"model {entry.fingerprint}", note)
        else:
            note = f"model {entry.fingerprint} won, and waits for kdqn model promote"
        # A failure counts as a run too, or a trainer that always dies would never rest.
        last = {"time": time.time(), "note": note, "error": result.get("error")}
        values.put(connection, LAST_TRAINING, last)
    LOG.info("Learning: %s", last["error"] or note)
    return _reported(last)


def _reported(last: dict) -> str:
    if last["error"]:
        raise KdqnError(last["error"])
    return last["note"]


def _run_trainer(context: Context) -> dict[str, str]:
    command = [sys.executable, "-m", "kdqn_daemon.trainer.main", *context.argv]
    # Its standard input is never written: when it closes, the trainer knows that we are gone.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        while trainer.poll() is None:
            if context.stopping.wait(CHECK_SECONDS) or _lost_the_lead(context):
                trainer.kill()
                raise KdqnError("Training was interrupted")
        assert trainer.stdout
        lines = trainer.stdout.read().splitlines()
    if trainer.returncode:
        return {"error": f"The trainer ended with status {trainer.returncode}; see standard error"}
    return json.loads(lines[-1])


def _lost_the_lead(context: Context) -> bool:
    with contextlib.suppress(DatabaseError):  # an outage may well end before the training does
        return not context.leadership.leads()
    return False
