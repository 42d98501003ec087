import hashlib
import pickle

import numpy as np
import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import arrays
from kdqn_daemon.placement import model
from kdqn_daemon.placement.compiled import scoring
from kdqn_daemon.placement.features import CONTEXT
from kdqn_daemon.placement.formulas import FEATURES
from kdqn_daemon.placement.goals import AUTO_GOALS
from kdqn_daemon.placement.model import Model
from tests.unit.released.test_release import DATA

HEADS = model.SHAPES["heads"]


@pytest.mark.parametrize("hosts", [1, 7, 300])
def test_the_score_is_the_goal_times_the_predictions_that_explain_shows(hosts):
    random, shipped, goal = np.random.default_rng(0), Model.load(), AUTO_GOALS["slack"]
    inputs = random.normal(size=(len(FEATURES), hosts)).astype(np.float32)
    context = random.normal(size=len(CONTEXT)).astype(np.float32)
    scores = scoring.apply(inputs, context, (*shipped.scorer(goal),))
    values = shipped.predict(inputs, context, goal, np.arange(hosts))[..., -1] @ np.array(goal)
    assert scores - scores.mean() == pytest.approx(values - values.mean(), abs=1e-3)


def test_a_model_survives_its_file(tmp_path):
    original = Model(Model.untrained(1).weights, {"seed": 1})
    original.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert (loaded.fingerprint, loaded.about) == (original.fingerprint, {"seed": 1})


def test_a_version_2_file_keeps_its_fingerprint(tmp_path):
    _, stored = arrays.load(model.SHIPPED, model.KIND, 2)
    written = b"".join(stored[name].tobytes() for name in model.SHAPES if name in stored)
    Model.load().save(tmp_path / "again")
    for each in (Model.load(), Model.load(tmp_path / "again")):
        assert each.fingerprint == hashlib.sha256(written).hexdigest()[:12]


def rewritten(version=2, kind=model.KIND, **changes):
    return lambda path: arrays.save(path, kind, version, {}, Model.load().weights | changes)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(model.SHIPPED.read_bytes()[:900]), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps({"a": 1})), "not a placement model"),
        (rewritten(version=4), "format version 4"),
        (rewritten(kind="workflow model"), "holds a workflow model"),
        (rewritten(hidden=np.zeros(3)), "hidden is missing or has a wrong shape"),
        (rewritten(blend=np.ones(3)), "blend is missing or has a wrong shape"),
        (rewritten(heads=np.full(HEADS, np.nan)), "not a finite number"),
        (rewritten(heads=np.full(HEADS, 1j)), "not real numbers"),
        (rewritten(heads=np.full(HEADS, 1e30)), "which no training gives"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, write, cause):
    write(path := tmp_path / "broken.npz")
    with pytest.raises(KdqnError, match=rf"broken\.npz.*{cause}"):
        Model.load(path)


def test_a_version_1_file_keeps_its_fingerprint_and_its_scores(tmp_path):
    old, goal = Model.load(DATA / "placement.npz"), AUTO_GOALS["slack"]
    inputs = np.sin(np.arange(3.0 * len(FEATURES))).reshape(-1, 3).astype(np.float32)
    context = np.cos(np.arange(len(CONTEXT))).astype(np.float32)
    # The code that wrote the file gave these figures.
    old.save(tmp_path / "again")
    for each in (old, Model.load(tmp_path / "again")):
        assert each.fingerprint == "eddcd65d3398"
        assert scoring.apply(inputs, context, (*each.scorer(goal),)) == pytest.approx(
            [-4.5201, -1.2249, 1.2489], abs=1e-3
        )
        predicted = each.predict(inputs, context, goal, np.arange(1))[0, 0]
        assert predicted == pytest.approx([-0.4752, -0.2668, -3.098], abs=1e-3)
