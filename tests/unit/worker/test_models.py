import itertools
import time
from pathlib import Path

import numpy as np
import pytest

from kdqn_daemon.cli import main
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.outcomes import Sighting
from kdqn_daemon.learning import promotion
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import past, workload
from kdqn_daemon.store import models, servers
from kdqn_daemon.worker.jobs import learning
from kdqn_daemon.worker.jobs.model import ModelFollower
from tests import histories
from tests.unit.worker_fixtures import make_context

FLEET = [HostFacts(name, name, 8, resources.plain(16, 32768, 100)) for name in "ab"]


def add(context, name, won=True, created=0):
    with context.database.writing() as connection:
        models.add(connection, models.Entry(name, created, "", 3, 1, 0.5, won), name.encode())


def in_use(context):
    with context.database.reading() as connection:
        return models.in_use(connection)


def test_history_becomes_a_case_in_which_a_gap_is_not_idleness():
    def server(name, started, ended=None, node="a", **fields):
        return Sighting(name, 0, "p", resources.plain(1, 512, 1), node, started, ended, **fields)

    history = [
        server("new", 3700, node="a host since removed"),
        server("ancient", 10, ended=3500),
        server("gone before", 10, ended=20),
        server("never ran", 3100, ended=3200, launched=False),
    ]
    case = past.case_of(FLEET, history, 3000, [(3000, {"a": 0.2}), (3600, {"a": 0.4, "b": 0.9})])
    assert case.trace.names.tolist() == ["ancient", "new"]
    assert (case.trace.start.tolist(), case.trace.end.tolist()) == ([0, 700], [500, np.inf])
    assert case.trace.series.tolist() == [0, 2]
    assert np.allclose(case.usage, [[0.2, 0.9, 0.5], [0.3, 0.9, 0.5], [0.4, 0.9, 0.5]])


def test_training_is_shown_nothing_of_the_held_back_stretch():
    case = workload.generate(1, hosts=6, days=1, overcommit=4)
    known, moment = promotion.split(case)
    assert 0.6 < len(known.trace) / len(case.trace) < 0.8
    assert known.trace.start.max() < moment
    assert known.trace.end[np.isfinite(known.trace.end)].max() < moment
    assert len(known.usage) * 300 <= moment


def test_the_gate_passes_only_a_better_model():
    case = workload.generate(4, hosts=10, days=2)
    good, poor, since = Model.load(), Model.untrained(0), promotion.split(case)[1]
    verdicts = [
        promotion.judge(*pair, case, since, "auto")
        for pair in [(good, poor), (poor, good), (good, good)]
    ]
    assert [verdict.won for verdict in verdicts] == [True, False, False]


def test_luck_seldom_passes_the_gate():
    def twin(random):
        weights = Model.untrained(0).weights.items()
        return Model({k: w * random.normal(1, 0.02, w.shape).astype(w.dtype) for k, w in weights})

    verdicts = []
    for seed in range(12):
        case, random = workload.generate(seed, hosts=8, days=1), np.random.default_rng(seed)
        since = promotion.split(case)[1]
        for pair in itertools.permutations([twin(random), twin(random)]):
            verdicts.append(promotion.judge(*pair, case, since, "auto"))
    lucky = [verdict for verdict in verdicts if verdict.gain > promotion.MARGIN]
    assert sum(verdict.won for verdict in lucky) < len(lucky) / 3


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
        runs.append(add(context, "new", won))
        if meanwhile:
            with context.database.writing() as connection:
                models.promote(connection, meanwhile)
        return {"model": "new"}

    monkeypatch.setattr(learning, "_run_trainer", train)
    context.leadership.campaign()
    assert learning.train_when_due(context) == "waiting for history: 0 of 40 boots"
    with context.database.writing() as connection:
        servers.record(connection, histories.sightings(40, 1, time.time(), [(1, 512, 1)]))
    assert learning.train_when_due(context) == learning.train_when_due(context)
    context.leadership.resign()
    assert (len(runs), in_use(context)) == (1, serving)


def test_promote_and_rollback(tmp_path, capsys):
    context = make_context(tmp_path)
    add(context, "winner")
    add(context, "loser", won=False)
    for words, status, serving in [
        ("rollback", 1, None),
        ("promote absent", 1, None),
        ("promote winner", 0, "winner"),
        ("promote loser", 1, "winner"),
        ("promote loser --force", 0, "loser"),
        ("rollback", 0, "winner"),
        ("rollback", 0, None),
    ]:
        assert main.main(["model", *words.split(), *context.argv]) == status
        assert in_use(context) == serving
    assert "Traceback" not in capsys.readouterr().err


def test_old_models_are_dropped_unless_a_rollback_could_need_them(tmp_path):
    context = make_context(tmp_path)
    add(context, "promoted")
    with context.database.writing() as connection:
        models.promote(connection, "promoted")
    for number in range(1, 30):
        add(context, f"model-{number}", created=number)
    with context.database.reading() as connection:
        kept = [entry.fingerprint for entry in models.entries(connection)]
    assert kept == [*(f"model-{number}" for number in range(29, 9, -1)), "promoted"]


def test_the_promoted_model_serves_after_a_start_without_the_database(tmp_path):
    context, loaded = make_context(tmp_path), []
    context.daemon = lambda command, path: loaded.append(path and Path(path).read_bytes())
    add(context, "winner")
    with context.database.writing() as connection:
        models.promote(connection, "winner")
    ModelFollower(context)()
    cut_off = make_context(tmp_path, f"[database]\nconnection = sqlite:///{tmp_path}/kdqn.conf")
    cut_off.daemon = context.daemon
    with pytest.raises(KdqnError):
        ModelFollower(cut_off)()
    assert loaded == [b"winner", b"winner"]
