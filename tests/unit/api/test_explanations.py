import time

from kdqn_daemon.fleet.outcomes import Event
from kdqn_daemon.placement.journal import RankedHost
from kdqn_daemon.store import decisions, servers
from tests.unit.worker_fixtures import decision

SERVER = "00000000-0000-4000-8000-000000000001"


def store(context, *events):
    record = decision(1, SERVER, time.time() - 9, project="project", candidates=2)
    record.ranking = [RankedHost("a", "kvm1", None, 0, "", {"energy": {"hour": 0.5}})]
    with context.database.writing() as connection:
        decisions.add(connection, "run", [record])
        servers.record(connection, [Event(SERVER, kind, time.time(), at) for kind, at in events])


def test_a_failed_build_is_told_and_its_host_is_named_only_to_operators(context, http, kdqn):
    store(context, ("build_failed", "kvm1"), ("placed", "kvm2"))
    told = f"The server {SERVER} failed to build on 1 host, and was then built on another."
    found, _ = kdqn("explain", SERVER, "-f", "json")
    assert (found["summary"], found["failed_builds"]) == (told, ["kvm1"])
    answer = http("GET", f"/servers/{SERVER}/summary", "member")
    assert answer.json["result"] == told and "kvm" not in answer.text


def test_the_predictions_are_behind_a_flag(context, daemon, kdqn):
    store(context, ("placed", "kvm1"))
    assert "Higher is better" not in kdqn("explain", SERVER)[0]
    assert "Higher is better" in kdqn("explain", SERVER, "--predictions")[0]
