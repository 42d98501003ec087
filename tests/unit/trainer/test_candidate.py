import time
import types

import pytest

from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError, Series
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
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


@pytest.mark.parametrize("answers", [True, False])
def test_training_takes_each_servers_load_from_prometheus_if_it_answers(
    tmp_path, monkeypatch, answers
):
    options = "[prometheus]\nurl = http://prometheus.invalid\n"
    context = make_context(tmp_path, options + "[rebalancing]\nserver_load_query = cores\n")
    cases, hosts = [], [Host("a", "a", 16, resources.plain(64, 65536, 500))]

    def challenge(case, rival, *_):
        cases.append(case)
        return types.SimpleNamespace(candidate=rival, trained_on=0, judged_on=0)

    def series(_, query, start, end, step):
        if not answers:
            raise PrometheusError("No answer")
        times = range(start, end + 1, step)
        return [Series({"uuid": f"past-{n}"}, [(at, n / 2) for at in times]) for n in (1, 3)]

    with context.database.writing() as connection:
        histories.store(connection, histories.lives(4, 1, time.time(), [(2, 1024, 1)]), hosts)
    monkeypatch.setattr(promotion, "challenge", challenge)
    monkeypatch.setattr(Prometheus, "range", series)
    candidate.learn(context.conf)
    (case,) = cases
    shares = None if case.usage is None else case.usage[0, case.trace.series].tolist()
    assert shares == ([0.5, 0.25, 0.5, 0.75] if answers else None)
