"""[rebalancing] mode = approve, and the audit trail of it."""

import time

import pytest

from kdqn_daemon.rebalancing import planner
from kdqn_daemon.store import moves
from kdqn_daemon.worker import proposing
from kdqn_daemon.worker.jobs.rebalancing import Planning
from tests.unit.rebalancing.clouds import planning_input_of, random_cloud


class Leader:
    def __init__(self, context):
        self.context, self.ahead = context, 0
        self._planning = Planning(context, lambda: time.time() + self.ahead)

    def step(self, later=0):
        self.ahead += later
        return self._planning()

    def waiting(self):
        with self.context.database.reading() as connection:
            return [(e.move.server, e.destination_name) for e in moves.under_way(connection)]


@pytest.fixture
def leader(cloud, context, daemon, tmp_path):
    """It has proposed plan 1, which moves "s" from a to b."""
    for name in "ab":
        cloud.add_host(name)
    cloud.boot("anchor", "b", locked=True)
    cloud.boot("s", "a")
    for name, value in {"mode": "approve", "headroom_percent": 0}.items():
        context.conf.set_override(name, value, "rebalancing")
    with open(tmp_path / "kdqn.conf", "a") as file:
        print("[rebalancing]\nmode = approve", file=file)
    made = Leader(context)
    assert made.step() == "proposing: plan 1 waits for approval"
    return made


def plans(kdqn):
    return [(row["state"], row["note"]) for row in kdqn("rebalance", "list", "-f", "json")[0]]


def test_nothing_moves_until_the_plan_is_approved_and_then_once(leader, kdqn, remote):
    assert leader.step(later=600).startswith("proposing: plan 1") and not leader.waiting()
    shown, _ = kdqn(*remote, "rebalance", "show", 1, "-f", "json")
    assert (shown["before"]["hosts_in_use"], shown["after"]["hosts_in_use"]) == (2, 1)
    assert shown == kdqn("rebalance", "show", 1, "-f", "json")[0]
    for _ in range(2):
        kdqn(*remote, "rebalance", "approve", 1, "--reason", "it saves a host")
        leader.step()
    assert leader.waiting() == [("s", "b")]
    assert plans(kdqn) == [("started", "admin approved it: it saves a host")]
    trail = [(e["actor"], e["action"], e["subject"]) for e in kdqn("audit", "-f", "json")[0]]
    assert trail[:3] == [
        ("kdqn", "propose", "plan 1"),
        ("admin", "rebalance approve", "plan 1"),
        ("kdqn", "start", "plan 1"),
    ]
    assert "has started" in kdqn("rebalance", "reject", 1, status=1)[1]


@pytest.mark.parametrize("is_approved", [False, True])
def test_a_plan_that_no_longer_holds_expires(leader, cloud, kdqn, is_approved):
    cloud.services["b"]["status"] = "disabled"
    if is_approved:
        kdqn("rebalance", "approve", 1)
    assert leader.step(later=0 if is_approved else 600).startswith("idle")
    ((state, note),) = plans(kdqn)
    assert state == "expired" and "can no longer move" in note and not leader.waiting()
    assert "Plan 1 is expired" in kdqn("rebalance", "approve", 1, status=1)[1]


def test_a_plan_whose_gain_is_gone_expires(leader, cloud, kdqn):
    cloud.boot("newcomer", "a", locked=True, days_ago=0)
    leader.step(later=600)
    assert plans(kdqn) == [("expired", "there is no longer a need to consolidate")]


def test_a_plan_expires_in_time_even_with_no_daemon(leader, kdqn, monkeypatch):
    later = time.time() + 4 * 3600 + 1
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        assert "nobody approved it in time" in kdqn("rebalance", "approve", 1, status=1)[1]
    assert leader.step(later=4 * 3600 + 1) == "proposing: plan 2 waits for approval"


def test_a_rejected_plan_is_not_proposed_again_until_it_would_have_expired(leader, kdqn):
    kdqn("rebalance", "reject", 1)
    assert leader.step().startswith("idle") and leader.step(later=3600).startswith("idle")
    assert leader.step(later=3 * 3600 + 1).startswith("proposing: plan 2")


def test_an_approved_plan_waits_for_its_window(leader, kdqn):
    hour = (time.gmtime().tm_hour + 2) % 24
    window = [f"Mon-Sun {hour:02}:00-{hour + 1:02}:00"]
    leader.context.conf.set_override("windows", window, "rebalancing")
    kdqn("rebalance", "approve", 1)
    assert "outside the time windows" in leader.step() and not leader.waiting()
    leader.step(later=2 * 3600 - time.time() % 3600 + 1800)
    assert leader.waiting() == [("s", "b")]


def test_a_local_pause_has_the_name_of_whoever_ran_sudo(leader, kdqn, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setenv("SUDO_USER", "ana")
    kdqn("rebalance", "pause", "--reason", "an incident")
    assert leader.step() == "paused: ana paused it: an incident"
    assert "paused" in kdqn("rebalance", "approve", 1, status=1)[1]
    paused, refused = kdqn("audit", "--people", "-f", "json")[0]
    assert (paused["actor"], paused["via"], paused["reason"]) == ("ana", "command", "an incident")
    assert refused["outcome"].startswith("failed: Moves are paused")


@pytest.mark.parametrize("strategy", ["energy", "capacity", "sla", "load", "auto"])
def test_a_plan_holds_while_its_cloud_stays_as_it_is(strategy):
    plans = []
    for seed in range(12):
        fleet, given = random_cloud(seed)
        plans.append(planner.plan(planning_input_of(fleet, strategy, **given)))
    assert any(plan.moves for plan in plans)
    for plan in plans:
        held, stale = proposing.recheck(proposing.proposal_of(plan, 0, 1), plan, 0)
        assert ([move[:3] for move in held], stale) == ([move[:3] for move in plan.moves], "")
