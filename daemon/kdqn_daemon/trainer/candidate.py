"""What the trainer process does: from the stored outcomes to a stored, judged candidate."""

import sys
import tempfile
import time
from pathlib import Path

from oslo_config import cfg

from kdqn_daemon.actions import histories
from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError
from kdqn_daemon.collector import load
from kdqn_daemon.fleet.history import History
from kdqn_daemon.learning import promotion
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.simulation import past
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case
from kdqn_daemon.store import models
from kdqn_daemon.store.database import Database

DAY = 86400
FEWEST_UNSEEN = 0.1  # of min_servers: the boots on which a promoted model is judged again


def _with_server_load(case: Case, history: History, conf: cfg.ConfigOpts) -> Case:
    """The database keeps only the hosts' load, which is enough if Prometheus does not answer."""
    if not (conf.prometheus.url and load.matters(history.hosts)):
        return case
    zero = int(past.origin(history))
    times = range(zero, int(history.now) + 1, TICK_SECONDS)
    try:
        found = load.past_server_load(Prometheus.from_config(conf), conf, history, times)
        return past.with_server_load(case, found, zero)
    except PrometheusError as error:
        print(f"Training on the hosts' load alone: {error}", file=sys.stderr)
        return case


def learn(conf: cfg.ConfigOpts) -> dict[str, str]:
    """Return a fingerprint: the candidate's as "model", or the serving one's as "lost", or none."""
    database, now = Database(conf), time.time()
    since = now - min(conf.learning.history_days, conf.database.retention_days) * DAY
    with database.reading() as connection:
        history = histories.recorded(connection, since)
        case = past.for_training(history, histories.recorded_usage(connection, history))
        rival = models.load_in_use(connection, conf.placement.model_path)
        *_, before, promoted = None, None, *models.promotions(connection)
        earlier = models.load(connection, before, conf.placement.model_path)
        entry = next((e for e in models.entries(connection) if e.fingerprint == promoted), None)
    case = _with_server_load(case, history, conf)
    if conf.learning.promote and entry and entry.won:  # else an operator has chosen it
        unseen = max(entry.created - past.origin(history), promotion.split(case)[1])
        is_due = (case.trace.start > unseen).sum() >= conf.learning.min_servers * FEWEST_UNSEEN
        if is_due and promotion.has_lost(rival, earlier, case, unseen):
            return {"lost": entry.fingerprint}
    # A new seed for each new history, so that a failed attempt is not simply repeated.
    settings = Settings(seed=len(case.trace), effort=conf.learning.effort, threads=1)
    result = promotion.challenge(case, rival, settings)
    candidate, sizes = result.candidate, (result.trained_on, result.judged_on)
    if candidate.fingerprint == rival.fingerprint:
        return {}
    entry = models.Entry(candidate.fingerprint, now, rival.fingerprint, *sizes, *result.verdict)
    with tempfile.TemporaryDirectory() as directory, database.writing() as connection:
        candidate.save(file := Path(directory, "model.npz"))
        models.add(connection, entry, file.read_bytes())
    return {"model": candidate.fingerprint}
