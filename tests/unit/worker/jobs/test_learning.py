import time

import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.learning import train
from kdqn_daemon.placement.model import Model
from kdqn_daemon.store import models, values
from kdqn_daemon.trainer import candidate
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

    def run(context):
        runs.append(add_model(context, "new", won))
        if meanwhile:
            with context.database.writing() as connection:
                models.promote(connection, meanwhile)
        return {"model": "new"}

    monkeypatch.setattr(learning, "_run_trainer", run)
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


@pytest.mark.parametrize(("is_bad", "won"), [(True, True), (True, False), (False, True)])
def test_a_bad_promotion_is_rolled_back_unless_it_was_forced(tmp_path, monkeypatch, is_bad, won):
    context, now = make_context(tmp_path, "[learning]\nmin_servers = 100\n"), time.time()
    shipped, size = Model.load(), resources.plain(16, 65536, 500)
    model = Model(shipped.weights | {"heads": shipped.weights["heads"] * (-1 if is_bad else 2)})
    model.save(file := tmp_path / "model.npz")
    entry = models.Entry(model.fingerprint, now - 86400, shipped.fingerprint, 3, 1, 0.5, won)
    with context.database.writing() as connection:
        hosts = [Host(name, name, 16, size) for name in "abcdefgh"]
        histories.store(connection, histories.lives(300, 2, now, [(2, 4096, 10)]), hosts)
        models.add(connection, entry, file.read_bytes())
        models.promote(connection, model.fingerprint)
    monkeypatch.setattr(train, "train", lambda _, start, __: train.Result(start, {}, {}))
    monkeypatch.setattr(learning, "_run_trainer", lambda _: candidate.learn(context.conf))
    context.leadership.campaign()
    note = learning.train_when_due(context)
    context.leadership.resign()
    assert ("rolled back" in note) == (model_in_use(context) is None) == (is_bad and won)
