"""What operators have reported of other autoscalers."""

import math

import numpy as np
import pytest

SIGNALS = {"signals": {"out": "out", "in": "in"}}


@pytest.mark.parametrize("reading", [None, math.nan])
def test_missing_metrics_are_not_zero(world, reading):
    """https://github.com/kedacore/keda/issues/3065; tests/live covers stale ones."""
    web = world.cloud.add("web", size=10, load=0.7)
    world.describe(web={"min_size": 2})
    world.run(2)
    web.load = {} if reading is None else dict.fromkeys(web.members, reading)
    world.run(15)
    assert web.requests == []
    assert world.status()["state"] == "no data"
    assert world.demand(17)[:2] == pytest.approx(8.75)
    assert np.isnan(world.demand(15)).all()


def test_a_counter_reset_is_no_reason_to_scale_in(world):
    """https://github.com/gnocchixyz/gnocchi/issues/1079"""
    web = world.cloud.add("web", size=4, load=0.7)
    world.describe(web={"scale_in_minutes": 0})
    world.run()
    web.load["web-0"] = (31.8 - 303.27) / 300
    world.run(3)
    assert web.requests == []
    assert world.status()["demand"] == pytest.approx(3.5)


def test_a_query_that_matches_no_server_fails_the_status(world):
    """https://github.com/redhat-openstack/openshift-on-openstack/issues/353"""
    web = world.cloud.add("web", size=3, load=1)
    web.load = {"a-stranger": 1}
    world.describe(web={"load": {"member_query": "cpu_util", "full": 0.8}})
    world.run(3)
    code, output = world.kdqn("status")
    assert (code, web.requests) == (1, [])
    assert "3 of 3 members have no fresh measurement, by instance_id, from 'cpu_util'" in output


@pytest.mark.parametrize("old_members", [0, 1])
def test_start_up_cpu_does_not_count(world, old_members):
    """https://github.com/kubernetes/kubernetes/issues/71255"""
    web = world.cloud.add("web", size=old_members, load=0.3)
    web.members["new"], web.load["new"] = world.now, 1
    world.describe(web={"max_size": 3})
    world.run(2)
    web.load["new"] = 0.3
    world.run(5)
    assert max(web.requests, default=1) == 1


def test_a_scale_in_is_not_repeated_while_heat_shows_the_old_size(world):
    """https://github.com/kubernetes/autoscaler/issues/2802"""
    web = world.cloud.add("web", size=6, load=0.55, obeys=False)
    world.describe(web=SIGNALS)
    world.run(3)
    assert web.requests == [5]
    world.restart()
    world.run(3)
    assert "resized" not in world.states()
    web.resize(5, world.now)
    world.run(5, web, demand=3.3)
    assert web.requests == [5]
    assert world.states()[-2:] == ["resized", "steady"]


def test_a_cooldown_is_waited_out(world):
    """https://github.com/reapit/foundations/issues/4734"""
    web = world.cloud.add("web", size=2, load=1, cooldown=300, cooldown_end=world.now + 300)
    world.describe(web=SIGNALS)
    world.run(4, web, demand=2)
    assert (world.states(), len(web.members)) == (["waiting"], 2)
    world.run(1, web, demand=2)
    assert len(web.members) == 3
    world.run(12, web, demand=2)
    assert web.requests == [3]


def test_a_signal_dropped_for_no_visible_reason_is_no_success(world):
    web = world.cloud.add("web", size=2, load=1, obeys=False)
    world.describe(web=SIGNALS)
    world.run(11)
    assert (web.requests, world.status()["state"]) == ([3], "backing off")
    assert "resized" not in world.states()
    web.obeys = True
    world.run(4, web, demand=2)
    assert len(web.members) == 3
