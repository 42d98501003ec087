import types

from kdqn_daemon.learning import promotion
from kdqn_daemon.trainer import candidate
from tests import histories
from tests.unit.worker_fixtures import make_context


def test_training_keeps_a_disabled_host_with_its_servers(tmp_path, monkeypatch):
    context, fleets = make_context(tmp_path), []

    def challenge(case, rival, *_):
        fleets.append([host.name for host in case.fleet])
        return types.SimpleNamespace(candidate=rival, trained_on=0, judged_on=0)

    with context.database.writing() as connection:
        histories.store_a_cloud_with_a_disabled_host(connection)
    monkeypatch.setattr(promotion, "challenge", challenge)
    candidate.learn(context.conf)
    assert fleets == [["enabled", "disabled"]]
