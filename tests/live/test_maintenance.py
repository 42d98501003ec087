"""Maintenance rounds and the loss of a host, on real Nova."""

import pytest

from tests.live.driving import NODE, run
from tests.live.patching import QUICK, kdqn
from tools.cloud import layout


@pytest.mark.core
def test_a_person_services_a_host_and_a_locked_server_holds_another_back(
    cloud, any_daemon, servers, patching
):
    any_daemon.restart(QUICK)
    running, stopped, locked = [servers.boot(host=host) for host in ("a1", "a1", "a2")]
    servers.act(stopped, "os-stop")
    servers.act(locked, "lock")
    servers.hosts([stopped], "SHUTOFF")
    assert locked in run("kdqn", "maintenance", "start", "a1", "a2").stderr

    patching.wait(a1="handed over")
    assert "a1" not in servers.hosts([running]) + servers.hosts([stopped], "SHUTOFF")
    assert [each.status for each in cloud.compute.services(host="a1")] == ["disabled"]
    run("kdqn", "maintenance", "done", "a1")
    patching.wait(a1="done", a2="held back", round="finished")
    assert servers.hosts([locked]) == ["a2"]
    assert {each.status for each in cloud.compute.services(binary="nova-compute")} == {"enabled"}


@pytest.mark.parametrize(("host", "is_safe"), [("a2", True), ("a1", False)])
def test_a_killed_host_evacuates_as_failover_said(
    daemon, flavor, servers, set_service, outage, host, is_safe
):
    large, middle = flavor(4, 48), flavor(2, 20)
    sizes = [(large, "a1"), ("small", "a1"), *((middle, name) for name in ("a2", "a3", "a4"))]
    ids = [servers.boot(size, host=on, availability_zone="zone-a") for size, on in sizes]
    losses = {each["host"]: each["stranded"] for each in kdqn("failover", status=1)}
    assert losses == {"a1": ids[:1], "a2": [], "a3": [], "a4": []}

    outage("bmc")  # or it would switch the host on again
    (layout.OFF / host).touch()
    try:
        set_service(host, forced_down=True)
        steps = kdqn("failover", host, status=int(not is_safe))
        assert len(steps) == sum(on == host for _, on in sizes)
        for step in steps:
            to = {"host": step["destination"]} if step["destination"] else {}
            servers.act(step["server"], "evacuate", to)
            (found,) = servers.settled([step["server"]])
            assert found[NODE] == (step["destination"] or host)
        assert [id for id in ids if servers.listing()[id][NODE] == host] == losses[host]
    finally:
        (layout.OFF / host).unlink()


def test_a_plan_restores_the_room_for_failover(daemon, flavor, servers, tmp_path):
    daemon.restart(QUICK)
    sizes = [(flavor(4, 48), "a1"), *((flavor(2, 20), name) for name in ("a2", "a3", "a4"))]
    for size, on in sizes:
        servers.boot(size, host=on, availability_zone="zone-a")
    kdqn("failover", status=1)
    plan = kdqn("rebalance", "plan", "--failover", "--out", tmp_path / "plan.csv")
    assert len(plan["moves"]) == 1
    kdqn("rebalance", "apply", tmp_path / "plan.csv")
    assert not any(each["stranded"] for each in kdqn("failover"))
