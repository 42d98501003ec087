"""Live migrations on real Nova: by a saved plan, by the leader, by a drain, and through faults."""

import json
import signal
import subprocess

import pytest

from kdqn_daemon.simulation import exports
from kdqn_daemon.store import moves as store
from tests.live.driving import NODE, eventually, prometheus, run
from tools.cloud import layout, neutron

# The servers here are seconds old, and no move of so young a one is worth the usual least gain.
EAGER = "[rebalancing]\nleast_gain = 0\nmoves_per_day = 1000\ninterval = 2\n"
UNMEASURED = "[hosts]\nload_query =\n"
CONSOLIDATING = f"[DEFAULT]\nstrategy = cost\n{UNMEASURED}{EAGER}mode = move\nmoves_at_once = 1\n"


class Operator:
    def __init__(self, daemon, folder):
        self._daemon, self._extra, self._plan = daemon, folder / "extra.conf", folder / "plan.csv"
        self.configure("")

    def configure(self, options):
        """options continue the section [rebalancing], for commands alone."""
        self._extra.write_text(UNMEASURED + EAGER + options)

    def argv(self, *words):
        files = self._daemon.config_file, self._extra
        return [*words, *(f"--config-file={file}" for file in files)]

    def __call__(self, *words, status=0):
        done = run("kdqn", *self.argv(*words, "-f", "json"), check=False)
        assert done.returncode == status, done.stdout + done.stderr
        self.said = done.stderr
        return json.loads(done.stdout)

    def plan_file(self, *moves):
        self._plan.write_text(
            "\n".join(map(",".join, [("server", "source", "destination"), *moves]))
        )
        return self._plan

    def states(self, *servers):
        with self._daemon.database().reading() as connection:
            return [[each.state for each in store.latest(connection, 9, uuid)] for uuid in servers]


@pytest.fixture
def kdqn(any_daemon, servers, tmp_path):
    """Runs a command. Afterwards nothing is left waiting, stopped or set aside."""
    any_daemon.restore()
    yield Operator(any_daemon, tmp_path)
    for file in layout.MIGRATIONS.iterdir():
        file.unlink()
    run("kdqn", "rebalance", "pause")
    eventually(
        lambda: not any(each["status"] == "MIGRATING" for each in servers.listing().values())
    )
    any_daemon.restore()
    run("kdqn", "rebalance", "resume")
    with any_daemon.database().writing() as connection:
        connection.execute(store.MOVES.delete())  # a host's load counts only from its last move


def boot_on(servers, hosts, flavor="small", **fields):
    ids = [servers.request(flavor, host=host, **fields) for host in hosts]
    assert servers.hosts(ids) == list(hosts)
    return ids


def boot_spread(servers):
    """Packing larger ones would cost a place for an earlier test's flavor, and so be refused."""
    return boot_on(servers, ["a1", "a2", "a3", "a4"], "tiny")


def migrations(cloud, ids):
    """The status of each live migration that Nova knows, by server."""
    listed = cloud.compute.get("/os-migrations", microversion="2.59").json()["migrations"]
    return [[each["status"] for each in listed if each["instance_uuid"] == id] for id in ids]


def hang(*ids):
    for server in ids:
        (layout.MIGRATIONS / server).touch()


def fail(*ids):
    for server in ids:
        (layout.MIGRATIONS / server).write_text("fail")


def test_a_saved_plan_consolidates_a_spread_cloud(cloud, servers, kdqn, tmp_path):
    free, (locked,) = boot_on(servers, ["a1", "a2", "a2", "a3"]), boot_on(servers, ["a4"])
    servers.act(locked, "lock")
    plan = kdqn("rebalance", "plan", "--strategy", "energy", "--out", tmp_path / "saved.csv")
    assert plan["before"]["hosts_in_use"] == 4 and plan["after"]["hosts_in_use"] <= 2
    assert not any(migrations(cloud, free))

    made = kdqn("rebalance", "apply", tmp_path / "saved.csv")
    assert [each["state"] for each in made] == ["done"] * len(plan["moves"])
    hosts = servers.hosts([*free, locked])
    assert len(set(hosts)) == plan["after"]["hosts_in_use"] and hosts[-1] == "a4"
    first = plan["moves"][0]
    explained = kdqn("explain", first["server"])
    told = explained["summary"].replace(first["server"], "")  # a UUID may hold "a1"
    assert "was moved" in told and first["source"] not in told
    assert [(m["destination"], m["reason"]) for m in explained["moves"]] == [
        (first["destination"], first["reason"])
    ]

    again = kdqn("rebalance", "apply", tmp_path / "saved.csv", status=1)
    assert {each["state"] for each in again} == {"skipped"}
    assert sum(map(len, migrations(cloud, free))) == len(made)


def test_room_is_made_for_a_flavor_that_then_boots(flavor, servers, kdqn, tmp_path):
    boot_on(servers, ["a1", "a2", "a3", "a4"], flavor(2, 20))
    big = flavor(4, 48)
    servers.refused(big, availability_zone="zone-a")
    wish = "--room-for", 2, big, "--zone", "zone-a"
    assert len(kdqn("rebalance", "plan", *wish, "--out", tmp_path / "room.csv")["moves"]) == 2
    kdqn("rebalance", "apply", tmp_path / "room.csv")
    servers.hosts([servers.request(big, availability_zone="zone-a") for _ in range(2)])


def test_the_leader_relieves_a_hot_host_but_not_blindly(
    cloud, any_daemon, servers, kdqn, scrape, busy_share
):
    ids, (gauge, port) = boot_on(servers, ["a1"] * 3, "large"), busy_share
    options = (
        f"[DEFAULT]\nstrategy = sla\n[hosts]\nload_query = busy_share\nload_label = node\n{EAGER}"
    )
    any_daemon.restart(options + "mode = record\ninterval = 2\n")
    eventually(lambda: "no fresh answer" in any_daemon.notes().get("rebalancing", ""))
    assert run("kdqn", "rebalance", "status", check=False).returncode == 1

    for host in layout.HOSTS:
        gauge.labels(host).set(0.99 if host == "a1" else 0.01)
    scrape(port)
    eventually(lambda: ["recorded"] in kdqn.states(*ids))
    assert not any(migrations(cloud, ids))

    any_daemon.restart(options + "mode = move\n")
    eventually(lambda: any("done" in states for states in kdqn.states(*ids)))
    eventually(lambda: any_daemon.notes().get("rebalancing", "").startswith("idle"))
    assert sorted(migrations(cloud, ids)) == [[], [], ["completed"]]
    assert servers.hosts(ids).count("a1") == 2
    assert "a1 is overloaded" in kdqn("rebalance", "history", "--limit", 1)[0]["reason"]


def test_a_drain_keeps_groups_and_names_what_stays(cloud, apart, servers, set_service, kdqn):
    set_service("a1", status="enabled")  # so that it is enabled again afterwards
    members = [boot_on(servers, [host], hints=apart)[0] for host in ("a1", "a2", "a3")]
    together = cloud.compute.create_server_group(name="together", policy="affinity")
    pair = [boot_on(servers, ["a1"], hints={"group": together.id})[0] for _ in range(2)]
    plain, locked, stopped = boot_on(servers, ["a1"] * 3)
    (unwilling,) = boot_on(servers, ["a1"], metadata={"kdqn:move": "false"})
    servers.act(locked, "lock")
    servers.act(stopped, "os-stop")
    servers.hosts([stopped], "SHUTOFF")
    causes = {locked: "locked", unwilling: "kdqn:move"}
    causes |= dict.fromkeys(pair, "affinity group")

    rows = {each["server"]: each for each in kdqn("drain", "a1", "--dry-run", status=1)}
    assert all(cause in rows[server]["note"] for server, cause in causes.items())
    assert not any(migrations(cloud, list(rows)))

    rows = kdqn("drain", "a1", status=1)
    assert {each["server"] for each in rows if each["state"] == "done"} == {
        members[0],
        plain,
        stopped,
    }
    assert servers.hosts([stopped], "SHUTOFF") != ["a1"]
    assert all(kdqn.said.index(server) < kdqn.said.index(": sent") for server in causes)
    assert servers.hosts(members) == ["a4", "a2", "a3"]
    assert [each.status for each in cloud.compute.services(host="a1")] == ["disabled"]

    for server in (*pair, locked, stopped):
        cloud.compute.delete_server(server)
    cloud.compute.delete_server_group(together)
    eventually(lambda: len(servers.listing()) == len(members) + 2)
    assert [each["state"] for each in kdqn("drain", "a1", "--ignore-opt-outs")] == ["done"]
    assert "a1" not in {each[NODE] for each in servers.listing().values()}


def test_a_drain_of_two_hosts_is_undone(cloud, servers, set_service, kdqn):
    for host in ("a1", "a2"):
        set_service(host, status="enabled")  # so that it is enabled again afterwards
    *running, stopped, locked, deleted = boot_on(servers, ["a1", "a2", "a1", "a2", "a2"])
    servers.act(stopped, "os-stop")
    servers.hosts([stopped], "SHUTOFF")
    assert [each["state"] for each in kdqn("drain", "a1", "a2")] == ["done"] * 5
    assert {each[NODE] for each in servers.listing().values()} <= {"a3", "a4"}

    servers.act(locked, "lock")
    cloud.compute.delete_server(deleted)
    eventually(lambda: deleted not in servers.listing())
    rows = {each["server"]: each for each in kdqn("drain", "a1", "a2", "--undo", status=1)}
    assert servers.hosts(running) == ["a1", "a2"] and servers.hosts([stopped], "SHUTOFF") == ["a1"]
    assert deleted not in rows and "locked" in rows[locked]["note"]
    assert {each.status for each in cloud.compute.services(binary="nova-compute")} == {"enabled"}


def test_an_order_survives_faults_and_kills(cloud, any_daemon, second_daemon, servers, kdqn):
    slow, deleted, last, failing = ids = boot_on(servers, ["a1"] * 4)
    hang(slow)
    fail(failing)
    plan = kdqn.plan_file(
        (slow, "a1", "a2"), (deleted, "a1", "a2"), (last, "a1", "a4"), (failing, "a1", "a3")
    )
    second_daemon.restart()
    eventually(lambda: second_daemon.notes().get("leader", "").startswith("another daemon"))
    with subprocess.Popen([layout.BIN / "kdqn", *kdqn.argv("rebalance", "apply", plan)]) as command:
        try:
            eventually(lambda: migrations(cloud, [slow]) == [["running"]])
        finally:
            command.kill()
    # The strategy would otherwise add to the fullest host.
    (newcomer,) = [servers.boot("tiny", {"kdqn:strategy": "energy"}, availability_zone="zone-a")]
    assert servers.hosts([newcomer]) != ["a1"]

    any_daemon.kill()
    eventually(lambda: second_daemon.notes().get("leader", "").startswith("this daemon"))
    cloud.compute.delete_server(deleted)
    eventually(lambda: deleted not in servers.listing())
    (layout.MIGRATIONS / slow).unlink()
    eventually(lambda: kdqn.states(*ids) == [["done"], ["skipped"], ["done"], ["failed"]])
    assert migrations(cloud, [slow, failing, last]) == [["completed"], ["error"], ["completed"]]
    assert servers.hosts([slow, failing, last]) == ["a2", "a1", "a4"]


def test_the_next_leader_finishes_a_consolidation(cloud, any_daemon, second_daemon, servers, kdqn):
    ids = boot_spread(servers)
    hang(*ids)
    any_daemon.restart(CONSOLIDATING)
    second_daemon.restart(CONSOLIDATING)
    eventually(lambda: ["running"] in migrations(cloud, ids))
    any_daemon.kill()
    eventually(lambda: second_daemon.notes().get("leader", "").startswith("this daemon"))
    for server in ids:
        (layout.MIGRATIONS / server).unlink()
    eventually(lambda: second_daemon.notes().get("rebalancing", "").startswith("idle: no move"))
    assert len(set(servers.hosts(ids))) <= 2
    for known, stored in zip(migrations(cloud, ids), kdqn.states(*ids), strict=True):
        assert (known, stored) in (([], []), (["completed"], ["done"]))


def test_a_refusal_an_abort_and_a_deletion_on_the_way(cloud, any_daemon, flavor, servers, kdqn):
    slow, doomed = boot_on(servers, ["a1", "a2"])
    # Only Nova's ComputeCapabilitiesFilter knows that no other host will do.
    bound = flavor(1, 1, specs={"capabilities:hypervisor_hostname": "a3"})
    (refused,) = boot_on(servers, ["a3"], bound)
    hang(slow, doomed)
    kdqn.configure("moves_at_once = 3\nabort_seconds = 40\nabort_seconds_per_gib = 0\n")
    plan = kdqn.plan_file((slow, "a1", "a4"), (doomed, "a2", "a4"), (refused, "a3", "a4"))
    argv = [layout.BIN / "kdqn", *kdqn.argv("rebalance", "apply", plan, "-f", "json")]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as command:
        eventually(lambda: migrations(cloud, [doomed]) == [["running"]])
        cloud.compute.delete_server(doomed)
        rows = json.loads(command.communicate(timeout=300)[0])
    assert [each["state"] for each in rows] == ["aborted", "skipped", "refused"]
    assert "No valid host" in rows[2]["note"] and command.returncode == 1
    assert servers.hosts([slow, refused]) == ["a1", "a3"]
    assert kdqn("rebalance", "status")[0]["servers_set_aside"] == 2

    # Nova leaks the source's allocation. The advice must free it, or a2 would never be empty.
    assert "nova-manage placement audit" in rows[1]["note"]
    (layout.MIGRATIONS / doomed).unlink()
    eventually(lambda: "running" not in migrations(cloud, [doomed])[0])
    nova_conf = f"--config-file={layout.ETC / 'nova.conf'}"
    run("nova-manage", nova_conf, "placement", "audit", "--delete", check=False)
    source = next(cloud.placement.resource_providers(name="a2")).id
    assert not cloud.placement.get(f"/resource_providers/{source}/allocations").json()[
        "allocations"
    ]


def test_repeated_failures_stop_the_leader_and_raise_an_alert(cloud, any_daemon, servers, kdqn):
    ids = boot_spread(servers)
    fail(*ids)
    any_daemon.restart(CONSOLIDATING + "failures_to_stop = 2\n")
    eventually(lambda: prometheus().instant('ALERTS{alertname="KdqnRebalancerStopped"}'))
    assert kdqn("rebalance", "status", status=1)[0]["state"] == "stopped"
    assert sorted(migrations(cloud, ids)) == [[], [], ["error"], ["error"]]
    assert servers.hosts(ids) == ["a1", "a2", "a3", "a4"]

    for server in ids:
        (layout.MIGRATIONS / server).unlink()
    run("kdqn", "rebalance", "resume")
    eventually(lambda: len(set(servers.hosts(ids))) <= 2)


@pytest.mark.parametrize("by", ["Ctrl-C", "--cancel"])
def test_a_drain_can_be_cancelled_and_spends_no_budget(cloud, servers, set_service, kdqn, by):
    set_service("a1", status="enabled")
    ids = boot_on(servers, ["a1"] * 2)
    hang(*ids)
    # A shell's background job ignores SIGINT, and so would a command that the test starts.
    drain = ["env", "--default-signal=INT", layout.BIN / "kdqn", *kdqn.argv("drain", "a1")]
    with subprocess.Popen(drain) as command:
        eventually(lambda: ["running"] in migrations(cloud, ids))
        command.send_signal(signal.SIGINT) if by == "Ctrl-C" else kdqn("drain", "a1", "--cancel")
        eventually(lambda: ["cancelled"] in kdqn.states(*ids))
        for server in ids:
            (layout.MIGRATIONS / server).unlink()
        assert command.wait(120)
    eventually(lambda: sorted(kdqn.states(*ids)) == [["cancelled"], ["done"]])
    assert [each.status for each in cloud.compute.services(host="a1")] == ["enabled"]
    assert kdqn("rebalance", "status")[0]["moves_in_24_hours"] == 0


def test_a_move_harms_no_server_and_the_daemon_needs_neutron(
    cloud, any_daemon, flavor, servers, kdqn
):
    sriov, named, plain = boot_on(servers, ["a1"] * 3)
    neutron.add_port(sriov, "direct")
    neutron.add_port(plain)
    boot_on(servers, ["a2"], hints={"different_host": [named]})
    theirs = cloud.compute.create_aggregate(name="theirs")
    cloud.compute.set_aggregate_metadata(theirs, filter_tenant_id="another")
    for host in ("a2", "a3"):
        cloud.compute.add_host_to_aggregate(theirs, host)
    try:
        rows = {each["server"]: each for each in kdqn("drain", "a1", "--dry-run", status=1)}
        assert "direct port" in rows[sriov]["note"] and "hint" in rows[named]["note"]
        assert rows[plain]["destination"] == "a4"
        (layout.FAULTS / "neutron").write_text("503")
        any_daemon.restart(CONSOLIDATING)
        eventually(lambda: "Neutron cannot be read" in any_daemon.notes().get("rebalancing", ""))
    finally:
        any_daemon.reset()
        (layout.FAULTS / "neutron").unlink(missing_ok=True)
        for host in ("a2", "a3"):
            cloud.compute.remove_host_from_aggregate(theirs, host)
        cloud.compute.delete_aggregate(theirs)


def test_a_plan_is_the_same_live_from_the_records_and_from_an_export(
    cloud, servers, kdqn, tmp_path
):
    soft = cloud.compute.create_server_group(name="soft", policy="soft-anti-affinity")
    members = [boot_on(servers, [h], "tiny", hints={"group": soft.id})[0] for h in ("a1", "a2")]
    (shy,) = boot_on(servers, ["a1"], "tiny", metadata={"kdqn:move": "false"})
    (free, fenced) = boot_on(servers, ["a3", "a4"], "tiny")
    gone = servers.boot("tiny", host="a3")
    kdqn("rebalance", "apply", kdqn.plan_file((gone, "a3", "a1")))
    cloud.compute.delete_server(gone)
    eventually(lambda: gone not in servers.listing())
    domain = cloud.compute.create_aggregate(name="domain")
    cloud.compute.set_aggregate_metadata(domain, **{"kdqn:migration_domain": "old"})
    cloud.compute.add_host_to_aggregate(domain, "a4")
    try:
        kdqn("export", folder := tmp_path / "export")
        plan = "rebalance", "plan", "--strategy", "energy", "--moves", 99
        with_records, exported = kdqn(*plan), kdqn(*plan, "--export", folder)
        kdqn.configure(f"[database]\nconnection = sqlite:///{tmp_path}/none.db\n")
        assert kdqn(*plan) == with_records == exported
    finally:
        cloud.compute.remove_host_from_aggregate(domain, "a4")
        cloud.compute.delete_aggregate(domain)
        cloud.compute.delete_server_group(soft)
    (move,) = exported["moves"]
    allowed = (free, "a1"), (free, "a2"), (members[1], "a3")
    assert (move["server"], move["destination"]) in allowed, (shy, fenced)
    assert [each.host for each in exports.read_history(folder).by_server[gone]] == ["a3", "a1"]


def test_a_dead_host_raises_an_alert_and_its_servers_still_count(
    any_daemon, flavor, servers, set_service, kdqn
):
    boot_on(servers, ["a1"], whole := flavor(4, 60))
    set_service("a1", forced_down=True)
    eventually(lambda: prometheus().instant('ALERTS{alertname="KdqnHostDown"}'))
    assert prometheus().instant('kdqn_down_host_servers{host="a1"} == 1')
    assert any_daemon.call("status")["servers"] == 1
    rows = kdqn("capacity", "--flavor", whole)
    assert [each["fits"] for each in rows if each["zone"] == "zone-a"] == [2]
    refused = run("kdqn", "drain", "a1", "--dry-run", check=False)
    assert refused.returncode == 1 and "kdqn failover a1" in refused.stderr


def test_a_project_is_excluded_by_its_name(servers, kdqn):
    boot_spread(servers)
    for entry, moves, warns in [
        ("admin", False, False),
        ("alpha", True, False),
        ("bank", True, True),
    ]:
        kdqn.configure(f"excluded_projects = {entry}\n")
        plan = kdqn("rebalance", "plan", "--strategy", "energy")
        assert (bool(plan["moves"]), "no such project" in kdqn.said) == (moves, warns)
