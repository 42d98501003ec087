"""A boot never fails because of us."""

import time

import pytest

from nova_kdqn import advice, client, reports
from tests import rogues
from tests.unit.plugin.cloud import SMALL, names, uneven_hosts
from tools.nova_handlers import CONF, Scheduler, request_spec


def impatient(socket_path):
    nova = Scheduler(socket_path)
    CONF.set_override("timeout_ms", 200, "kdqn")
    return nova


@pytest.mark.parametrize("fault", rogues.REPLIES)
def test_a_wrong_answer_gives_the_stock_order_and_is_counted(socket_path, fault):
    nova = impatient(socket_path)
    with rogues.serving(socket_path, rogues.REPLIES[fault]):
        assert names(nova.order(uneven_hosts(3), request_spec(SMALL))) == ["h0", "h1", "h2"]
    assert advice.BREAKER.fallbacks == 1


def test_a_sound_answer_from_the_same_stand_in_does_change_the_order(socket_path):
    with rogues.serving(socket_path, rogues.framed({"order": [2, 0, 1], "active": True})):
        order = Scheduler(socket_path).order(uneven_hosts(3), request_spec(SMALL))
    assert names(order) == ["h2", "h0", "h1"]


def test_no_daemon_leaves_every_host_and_weight_as_stock(socket_path):
    hosts, spec = uneven_hosts(60), request_spec(SMALL)
    stock = [each.weight for each in Scheduler().get_weighed_hosts(hosts, spec)]
    nova = Scheduler(socket_path)
    weighed = nova.get_weighed_hosts(nova.get_filtered_hosts(hosts, spec), spec)
    assert [each.weight for each in weighed] == stock


def test_a_batch_pays_for_one_timeout_even_after_the_pause(socket_path):
    nova, spec = impatient(socket_path), request_spec(SMALL, num_instances=50)
    CONF.set_override("retry_seconds", 0, "kdqn")
    with rogues.serving(socket_path, None) as connections:
        for index in range(51):
            nova.order(uneven_hosts(3), spec, index)
        assert connections() == 1


def test_the_breaker_lets_one_caller_retry_after_the_pause(monkeypatch):
    breaker, now = client.Breaker(), time.monotonic()
    breaker.open(1000)
    assert not breaker.allows(1000)
    monkeypatch.setattr(time, "monotonic", lambda: now + 1500)
    assert [breaker.allows(1000), breaker.allows(1000)] == [True, False]
    assert breaker.close(0)
    assert breaker.allows(1000)


def test_the_daemon_hears_once_of_the_passes_that_it_missed(daemon, nova):
    CONF.set_override("retry_seconds", 0, "kdqn")
    CONF.set_override("socket_path", daemon.socket_path + ".gone", "kdqn")
    nova.order(uneven_hosts(3), request_spec(SMALL))
    CONF.set_override("socket_path", daemon.socket_path, "kdqn")
    for _ in range(2):
        nova.order(uneven_hosts(3), request_spec(SMALL))
    assert daemon.call("status")["counters"]["fallbacks"] == 1


def test_a_bug_in_the_plugin_gives_the_stock_order(nova, monkeypatch):
    monkeypatch.setattr(reports, "of", lambda *_: 1 / 0)
    assert names(nova.order(uneven_hosts(3), request_spec(SMALL, "energy"))) == ["h0", "h1", "h2"]


def test_shadow_mode_records_but_changes_and_books_nothing(daemon, nova):
    daemon.placer.settings.mode = "shadow"
    hosts, spec = uneven_hosts(60), request_spec(SMALL, "energy")
    assert nova.order(hosts, spec) == hosts
    assert daemon.call("explain", server=spec.instance_uuid)["mode"] == "shadow"
    assert daemon.call("status")["pending"] == 0


def test_a_wrong_option_stops_the_scheduler_at_start_up(tmp_path):
    from nova_kdqn.filters import KdqnFilter

    (tmp_path / "nova.conf").write_text("[kdqn]\ntimeout_ms = soon\n")
    CONF([], default_config_files=[str(tmp_path / "nova.conf")])
    with pytest.raises(ValueError, match="timeout_ms"):
        KdqnFilter()
