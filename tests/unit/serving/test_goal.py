"""The goal tells the truth."""

import dataclasses
import time

import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Request, Server
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.clock import Clock
from nova_kdqn import client
from tests.unit.serving.test_sockets import SIZE, message
from tools import daemon_thread
from tools.daemon_process import wait_for

HOST = resources.plain(64, 262144, 1000)


@pytest.fixture
def daemon():
    """Two zones of four hosts. Each host in the north holds one small server."""
    with daemon_thread.running() as running:
        zones = ["north"] * 4 + ["south"] * 4
        facts = [Host(f"u{n}", f"h{n}", 64, HOST, zone=zone) for n, zone in enumerate(zones)]
        running.call("set_hosts", hosts=[dataclasses.asdict(each) for each in facts])
        place(running, SIZE, range(4))
        yield running


def place(daemon, size, rows, prefix="s"):
    common = {"resources": size, "project": "", "started": 0}
    servers = [{"uuid": f"{prefix}{n}", "host": f"u{n}", **common} for n in rows]
    daemon.call("servers_placed", servers=servers)


def reject(daemon, uuid, resources=(), zone="", **more):
    daemon.call("rejected", request=Request(Server(uuid, dict(resources), zone=zone), **more))


def state(daemon):
    return daemon.call("goal")["goal_reason"].partition(":")[0]


def demand(daemon):
    """Return each flavor's share of the vCPUs that were asked for, by its size."""
    flavors, _, by_scope, _ = daemon.placer.lifecycle.history.demand.mix
    shares = zip(flavors, (by_scope.sum(axis=1) / by_scope.sum()).tolist(), strict=True)
    return {flavor.vcpus: share for flavor, share in shares if share}


@pytest.mark.parametrize(
    ("asked", "wanted", "is_counted"),
    [
        ({"resources": resources.plain(999, 1024, 0)}, "slack", False),  # larger than any host
        ({"resources": SIZE | {"VGPU": 1}}, "slack", False),
        ({"resources": SIZE, "zone": "nowhere"}, "slack", False),
        ({"resources": SIZE, "count": 1000}, "slack", False),
        ({}, "slack", False),
        ({"resources": SIZE, "zone": "north"}, "slack", True),  # such as a fifth that must be apart
        ({"resources": HOST}, "slack", True),
        ({"resources": HOST, "zone": "north"}, "full", True),
        ({"resources": HOST, "count": 5}, "full", True),
    ],
)
def test_only_a_lack_of_room_moves_it(daemon, asked, wanted, is_counted):
    reject(daemon, "new", **asked)
    assert state(daemon) == wanted
    assert daemon.placer.lifecycle.history.requests == is_counted


def test_room_on_its_own_host_is_no_room_for_a_move(daemon):
    place(daemon, HOST | {"VCPU": 62, "MEMORY_MB": 1}, [1, 2, 3], "filler")
    reject(daemon, "s0", resources=SIZE, zone="north", move=True)
    assert state(daemon) == "full"


def test_a_rejected_request_counts_once_and_a_refused_resize_at_its_new_size(daemon):
    client.exchange(daemon.socket_path, message(request_id="boot"), 60)
    reject(daemon, "server", resources=SIZE, request_id="boot")
    larger = resources.plain(6, 8192, 0)
    reject(daemon, "server", resources=larger, request_id="resize", move=True)
    assert demand(daemon) == {6: 0.75, 2: 0.25}


def test_it_is_fresh_without_a_boot(daemon):
    assert "2% allocated" in daemon.call("status")["goal_reason"]
    place(daemon, resources.plain(60, 1, 0), range(8), "large")
    assert state(daemon) == "filling"
    daemon.call("set_servers", servers=[], before=1)
    daemon.now += 3600
    assert state(daemon) == "slack"


def test_under_another_strategy_it_is_that_strategys(daemon):
    daemon.placer.settings.strategy = "cost"
    assert daemon.call("status")["goal"]["cost"] == 1
    assert daemon.call("goal")["goal_reason"] == "the cost strategy"
    shown = daemon.call("goal", weights={"energy": 1})
    assert shown["goal"]["cost"] == 1
    assert "only for requests that ask for auto" in shown["goal_reason"]


def test_a_restarted_worker_adds_no_lifetime_twice(daemon):
    daemon.now = 10**6
    past = [{"uuid": "old", "resources": SIZE, "project": "p", "started": 0, "ended": 60}]
    for _ in range(2):
        daemon.call("remember", servers=past)
    assert daemon.placer.lifecycle.history.requests == 1


def test_bookings_and_penalties_end_although_the_clock_is_set_back(monkeypatch):
    with daemon_thread.running(Clock(), pending_seconds=0.1, failure_penalty_seconds=0.1) as daemon:
        client.exchange(daemon.socket_path, message(), 60)
        daemon.call("build_failed", server="other", host="u1")
        yesterday = time.time() - 86400
        monkeypatch.setattr(time, "time", lambda: yesterday)
        wait_for(lambda: daemon.call("status")["counters"]["expired"], "the booking to expire")
        wait_for(lambda: not daemon.call("status")["penalised_hosts"], "the penalty to end")
        client.exchange(daemon.socket_path, message(server="later"), 60)
        assert daemon.call("explain", server="later")["time"] == yesterday


@pytest.mark.parametrize("strategy", ["energy", "cost", "load", "sla"])
@pytest.mark.parametrize("is_starved", [False, True])
def test_a_strategy_yields_to_utilisation_after_a_rejection(daemon, strategy, is_starved):
    lifecycle = daemon.placer.lifecycle
    own = lifecycle.goal(strategy)
    if is_starved:
        lifecycle.feedback.note_starved(0.5, daemon.now)
    reject(daemon, "new", resources=HOST, zone="north")
    assert state(daemon) == ("starved" if is_starved else "full")
    goal = lifecycle.goal(strategy)
    assert (goal[own.index(1)], goal.utilisation) == pytest.approx((0.1, 0.9))
    assert "after a rejection" in lifecycle.goal_reason(strategy)
    assert lifecycle.own_goal(strategy) == own


def test_load_yields_before_it_spreads_over_the_last_places_of_a_flavor(daemon):
    daemon.now = 10**6
    lifecycle = daemon.placer.lifecycle
    past = [{"uuid": "old", "resources": HOST, "project": "p", "started": 0, "ended": 60}]
    assert state(daemon) == "slack"
    assert lifecycle.goal("load").balance == 1

    daemon.call("remember", servers=past)
    place(daemon, SIZE, range(4, 7))
    assert state(daemon) == "slack"
    assert lifecycle.goal("load").utilisation == pytest.approx(0.9)
    assert "few places left" in lifecycle.goal_reason("load")
    assert lifecycle.goal("energy").energy == 1


def test_a_rejection_that_a_sleeping_host_has_room_for_moves_no_goal(daemon):
    place(daemon, SIZE, range(4, 7))
    daemon.placer.fleet.sleep(7)
    reject(daemon, "new", resources=HOST, zone="south")
    assert state(daemon) == "slack"


def test_auto_goes_on_saving_until_a_flavor_is_short_of_places(daemon):
    daemon.now = 10**6
    lifecycle, large = daemon.placer.lifecycle, resources.plain(46, 1024, 0)
    place(daemon, large, range(8), "large")
    assert state(daemon) == "filling"
    assert lifecycle.goal("auto") == goals.SAVING_GOAL
    assert "places for every flavor" in lifecycle.goal_reason("auto")
    assert lifecycle.own_goal("auto") == goals.AUTO_GOALS["filling"]

    past = {"uuid": "old", "resources": large, "project": "p", "started": 0, "ended": 60}
    daemon.call("remember", servers=[past])
    assert state(daemon) == "filling"
    assert lifecycle.goal("auto") == goals.STRATEGY_GOALS["capacity"]
    assert "few places left" in lifecycle.goal_reason("auto")


def test_no_room_is_kept_for_a_flavor_that_can_boot_nowhere(daemon):
    client.exchange(daemon.socket_path, message(request_id="boot"), 60)
    huge = message(server="huge", request_id="other", resources=resources.plain(999, 1024, 0))
    client.exchange(daemon.socket_path, huge, 60)
    assert demand(daemon) == {2: 1}
