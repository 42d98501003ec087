import time

import pytest

from kdqn_daemon.store import models, values
from kdqn_daemon.worker.jobs import learning
from tests import histories
from tests.unit.worker_fixtures import add_model, make_context, model_in_use


@pytest.mark.parametrize(
    ("won", "options", "meanwhile", "serving"),
    [
        (True, "", None, "new"),
        (False, "", None, None),
        (True, "promote = false", None, None),
        (True, "", "chosen", "chosen"),
    ],
)
def test_what_becomes_of_a_candidate(tmp_path, monkeypatch, won, options, meanwhile, serving):
    context, runs = make_context(tmp_path, f"[learning]\nmin_servers = 40\n{options}"), []

    def train(context):
        runs.append(add_model(context, "new", won))
        if meanwhile:
            with context.database.writing() as connection:
                models.promote(connection, meanwhile)
        return {"model": "new"}

    monkeypatch.setattr(learning, "_run_trainer", train)
    context.leadership.campaign()
    assert learning.train_when_due(context) == "waiting for history: 0 of 40 boots"
    with context.database.writing() as connection:
        histories.store(connection, histories.lives(40, 1, time.time(), [(1, 512, 1)]))
    assert learning.train_when_due(context) == learning.train_when_due(context)
    context.leadership.resign()
    assert (len(runs), model_in_use(context)) == (1, serving)


def test_a_clock_set_back_a_long_way_does_not_put_training_off(tmp_path):
    context = make_context(tmp_path)
    last = {"time": time.time() + 365 * 86400, "note": "trained", "error": None}
    with context.database.writing() as connection:
        values.put(connection, learning.LAST_TRAINING, last)
    assert learning.train_when_due(context).startswith("waiting for history")
