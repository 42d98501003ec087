"""The leader's collection, and the History that it keeps."""

import dataclasses
import math
import random
import time

import pytest

from kdqn_daemon.cloud import fields
from kdqn_daemon.cloud.compute_services import SLEEPING
from kdqn_daemon.collector import reader
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.simulation import exports
from kdqn_daemon.store import history, servers, values
from kdqn_daemon.worker.collecting import Collection
from tests.unit.collector.fake_cloud import DAY, NODE


def stored(context):
    with context.database.reading() as connection:
        return history.load(connection)


def hosts_of(found, server):
    return [each.host for each in found.by_server[server]]


def random_cloud(cloud, seed):
    """Fill it with every kind of restriction. Returns a function that changes it a little."""
    dice, names = random.Random(seed), [f"h{n}" for n in range(16)]
    for number, name in enumerate(names):
        features = {"cpu_info": {"features": ["sse", "avx"][: 1 + (number > 1)]}}
        version = {"hypervisor_version": 8002000 + (number == 5)}
        cloud.add_host(name, 32, 128, "ab"[number % 2], ram_ratio=1.5, **features, **version)
    cloud.add_aggregate("all", names, kdqn__idle_watts="100", kdqn__peak_watts="300")
    for number, key in enumerate(("kdqn__move", "kdqn__migration_domain", "filter_tenant_id")):
        cloud.add_aggregate(key, dice.sample(names, 1 + bool(number)), **{key: "false"})
    cloud.add_flavor("large", 8, 16, 40)
    cloud.add_flavor("shy", specs={"kdqn:move": "no"})
    cloud.add_flavor("spread", specs={"kdqn:strategy": "load"})
    odd = [{"locked": True}, {"metadata": {"kdqn:move": "false"}}, {"status": "SHUTOFF"}]
    odd += [{"group": (policy, policy)} for policy in ("soft-anti-affinity", "soft-affinity")] * 2

    def change(count, days):
        for _ in range(count):
            uuid, host, ago = f"s{len(cloud.servers)}", dice.choice(names), dice.uniform(0, days)
            flavor = dice.choice(["small"] * 12 + ["large", "shy", "spread"])
            more = dice.choice(odd) if dice.random() < 0.2 else {}
            cloud.boot(uuid, host, flavor, ago, **more)
            if dice.random() < 0.2:
                cloud.move(uuid, dice.choice([n for n in names if n != host]), ago / 2)
            if dice.random() < 0.3:
                cloud.delete(uuid, ago / 4)

    change(36, 60)
    cloud.boot("failed", None, "large", 1)
    cloud.services["h8"] |= dice.choice([{"status": "disabled"}, {"state": "down"}])
    cloud.add_host("spare", 32, 128, "a")
    cloud.services["spare"] |= {"status": "disabled", "disabled_reason": SLEEPING}
    return change


def contents(found):
    """An export knows hosts by name alone."""
    fleet = found.fleet()
    hosts = [dataclasses.replace(h, uuid="", service="", address="") for h in fleet.hosts]
    name = {host.uuid: host.name for host in fleet.hosts}
    past = [each._replace(host=name[each.host]) for each in found.allocations]
    residents = {uuid: e._replace(host=name[e.host]) for uuid, e in fleet.servers.items()}
    return hosts, residents, fleet.usage.used.tolist(), past, found.rejections, found.flavors


@pytest.mark.parametrize("seed", range(5))
def test_a_cloud_is_the_same_live_in_the_database_and_in_an_export(
    cloud, context, kdqn, tmp_path, seed
):
    change = random_cloud(cloud, seed)
    context.collection.history()
    change(5, 0.001)
    live = context.collection.history()
    kdqn("export", "--os-cloud", "fake", folder := tmp_path / "export")
    assert contents(live) == contents(stored(context)) == contents(exports.read_history(folder))

    (tmp_path / "alone.conf").write_text(f"[DEFAULT]\nstate_path = {tmp_path}/none\n")
    plan = "rebalance", "plan", "--strategy", "energy", "--moves", 99, "-f", "json"
    sources = [], ["--export", folder], ["--os-cloud=fake", f"--config-file={tmp_path}/alone.conf"]
    first, *others = (kdqn(*plan, *source)[0] for source in sources)
    assert first["moves"] and others == [first] * 2


def test_a_deleted_servers_moves_are_kept_or_else_found_in_its_actions(cloud, context):
    for name in "ab":
        cloud.add_host(name)
    for uuid in ("seen", "unseen"):
        cloud.boot(uuid, "a")
        cloud.move(uuid, "b", days_ago=5)
    cloud.delete("unseen", days_ago=1)
    context.collection.history()
    cloud.delete("seen")
    found = context.collection.history()
    assert hosts_of(found, "seen") == hosts_of(found, "unseen") == ["A", "B"]
    assert not found.fleet().servers


def test_an_allocation_that_a_deletion_leaves_counts_until_it_is_freed(cloud, context):
    cloud.add_host("a")
    cloud.boot("s", "a")
    context.collection.history()
    leak = dict(cloud.allocations["A"])
    cloud.delete("s")
    cloud.allocations["A"] |= leak
    (resident,) = context.collection.history().fleet().servers.values()
    assert "only an allocation" in resident.server.held
    cloud.allocations["A"].clear()
    assert not context.collection.history().fleet().servers
    assert list(stored(context).by_server) == ["s"]


def test_at_rest_a_read_takes_a_few_calls_however_many_hosts(cloud, context):
    for number in range(300):
        cloud.add_host(f"h{number}")
        cloud.boot(f"s{number}", f"h{number}")
    context.collection.history()
    cloud.calls.clear()
    assert len(context.collection.history().fleet().servers) == 300
    assert len(cloud.calls) <= 12


def test_the_servers_of_a_down_cell_stay_and_an_archived_one_goes(cloud, context):
    for name in ("near", "far"):
        cloud.add_host(name)
        cloud.boot(f"on {name}", name)
    context.collection.history()
    cloud.down_cell = {"far"}
    del cloud.servers["on near"], cloud.allocations["NEAR"]["on near"]
    found = Collection(context).history()
    assert found.hazards == [reader.CELL_DOWN]
    assert [each.end for each in found.allocations] == [math.inf] * 2

    cloud.down_cell.clear()
    assert list(Collection(context).history().fleet().servers) == ["on far"]
    with context.database.reading() as connection:
        assert [server.uuid for server in servers.running(connection)] == ["on far"]


def polls(cloud):
    """Return the time that each listing of servers went back to, or None if it listed all."""
    queries = [query for path, query in cloud.calls if path.endswith("servers/detail")]
    return [
        fields.seconds(q["changes-since"][0]) if "changes-since" in q else None for q in queries
    ]


def test_a_failed_audit_is_not_repeated_with_each_poll(cloud, context):
    context.conf.set_override("audit_interval", 1000, "cloud")
    context.collection.history()
    context.collection._collector._audit_due = 0
    cloud.broken, cloud.calls = {"servers"}, []
    with pytest.raises(KdqnError):
        context.collection.history()
    cloud.broken.clear()
    context.collection.history()
    assert [each is None for each in polls(cloud)] == [True, False]


@pytest.mark.parametrize("clock_was_ahead", [0, 3600])
def test_a_new_leader_polls_on_from_where_the_last_one_was(cloud, context, clock_was_ahead):
    began = int(time.time())
    context.collection.history()
    with context.database.writing() as connection:
        summary = values.get(connection, history.SUMMARY)
        values.put(connection, history.SUMMARY, summary | {"now": began + clock_was_ahead})
    Collection(context).history()
    first, second = filter(None, polls(cloud))
    assert first < began - 29 * DAY
    assert began <= second + reader.OVERLAP_SECONDS <= time.time()


def test_a_server_that_is_still_being_built_holds_its_room(cloud, context):
    cloud.add_host("a")
    cloud.boot("s", "a", status="BUILD", **{NODE: None, "OS-SRV-USG:launched_at": None})
    assert hosts_of(context.collection.history(), "s") == ["A"]
