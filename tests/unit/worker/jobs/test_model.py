from pathlib import Path

import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import models
from kdqn_daemon.worker.jobs.model import ModelFollower
from tests.unit.worker_fixtures import add_model, make_context


def test_the_promoted_model_serves_after_a_start_without_the_database(tmp_path):
    context, loaded = make_context(tmp_path), []
    context.daemon = lambda command, path: loaded.append(path and Path(path).read_bytes())
    add_model(context, "winner")
    with context.database.writing() as connection:
        models.promote(connection, "winner")
    ModelFollower(context)()
    cut_off = make_context(tmp_path, f"[database]\nconnection = sqlite:///{tmp_path}/kdqn.conf")
    cut_off.daemon = context.daemon
    with pytest.raises(KdqnError):
        ModelFollower(cut_off)()
    assert loaded == [b"winner", b"winner"]
