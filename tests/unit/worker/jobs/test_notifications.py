import dataclasses
import types

import pytest

from kdqn_daemon.cloud import notifications
from kdqn_daemon.fleet.outcomes import ServerRecord
from kdqn_daemon.store import servers
from kdqn_daemon.worker.jobs import notifications as job
from tests.unit.worker_fixtures import make_context


@pytest.fixture
def context(tmp_path):
    return make_context(tmp_path, "[notifications]\ntransport_url = fake:/\n")


@pytest.fixture
def deliver(context, monkeypatch):
    handlers = []
    monkeypatch.setattr(notifications, "listen", lambda conf, url, keep: handlers.append(keep))
    job.Listener(context)()
    return handlers[0]


BOOTED = ServerRecord("vm", 10, "project", {"VCPU": 1}, "a", started=5)


def running(context):
    with context.database.reading() as connection:
        return servers.running(connection)


def test_an_outcome_is_held_through_an_outage(context, deliver, tmp_path, monkeypatch):
    (obstacle := tmp_path / "kdqn.db").mkdir()
    pauses = []

    def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 3 * job.MOST_ATTEMPTS:
            obstacle.rmdir()

    monkeypatch.setattr(job, "time", types.SimpleNamespace(sleep=pause, monotonic=float))
    deliver(BOOTED)
    assert running(context) == [BOOTED]


def test_an_outcome_that_the_database_refuses_holds_up_no_other(context, deliver, monkeypatch):
    monkeypatch.setattr(job, "RETRY_SECONDS", 0)
    deliver(dataclasses.replace(BOOTED, uuid="nobody's", project=None))
    deliver(BOOTED)
    assert running(context) == [BOOTED]
