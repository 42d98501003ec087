"""What the trainer process does: from the stored outcomes to a stored, judged candidate."""

import tempfile
import time
from pathlib import Path

from oslo_config import cfg

from kdqn_daemon.actions import histories
from kdqn_daemon.learning import promotion
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.simulation import past
from kdqn_daemon.store import models
from kdqn_daemon.store.database import Database

DAY = 86400


def learn(conf: cfg.ConfigOpts) -> str | None:
    """Return the candidate's fingerprint; None if training found nothing better to try."""
    database, now = Database(conf), time.time()
    since = now - min(conf.learning.history_days, conf.database.retention_days) * DAY
    with database.reading() as connection:
        history = histories.recorded(connection, since)
        case = past.for_training(history, histories.recorded_usage(connection, history))
        rival = models.load_in_use(connection, conf.placement.model_path)
    # A new seed for each new history, so that a failed attempt is not simply repeated.
    settings = Settings(seed=len(case.trace), effort=conf.learning.effort, threads=1)
    result = promotion.challenge(case, rival, conf.strategy, settings)
    candidate, sizes = result.candidate, (result.trained_on, result.judged_on)
    if candidate.fingerprint == rival.fingerprint:
        return None
    entry = models.Entry(candidate.fingerprint, now, rival.fingerprint, *sizes, *result.verdict)
    with tempfile.TemporaryDirectory() as directory, database.writing() as connection:
        candidate.save(file := Path(directory, "model.npz"))
        models.add(connection, entry, file.read_bytes())
    return candidate.fingerprint
