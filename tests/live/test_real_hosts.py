"""Guests that really run, on three hosts with libvirt and QEMU, moved by the public commands."""

import json
import time

import pytest

from kdqn_daemon.store import moves as store
from tests.live.driving import eventually, prometheus, run
from tools.cloud import guests, layout, real_hosts

# The servers here are seconds old, and no move of so young a one is worth the usual least gain.
EAGER = "[rebalancing]\nleast_gain = 0\ninterval = 2\n"
UNMEASURED = "[hosts]\nload_query =\n"
# The whole cloud shares a few cores, so a guest that spins gets only a part of one, and the
# exporter has no figure for waiting. One that gets a tenth of a core is taken to want it all.
WANTED = "clamp_max(10 * rate(libvirt_domain_info_cpu_time_seconds_total[15s]), 1)"
HOST_LOAD = f"clamp_max(sum by (node) ({WANTED}) / 2, 1) or 0 * sum by (node) (libvirt_up)"
MEASURED = (
    f"[hosts]\nload_query = {HOST_LOAD}\nload_label = node\n"
    f"[rebalancing]\nserver_load_query = {WANTED}\n"
)
NO_CERTIFICATES = "[libvirt]\nlive_migration_scheme = tls\n"
LATE_ERROR_SECONDS = 5  # Nova may mark a server ERROR a second or two after a rollback

pytestmark = pytest.mark.skipif(bool(real_hosts.obstacle()), reason=str(real_hosts.obstacle()))
on_local_disks = pytest.mark.parametrize("storage", ["local"], indirect=True)


@pytest.fixture(scope="module", params=["local", "shared"])
def storage(request, cloud, any_daemon):
    """Adds the real hosts with each kind of storage, and takes them out again."""
    try:
        real_hosts.add(shared_storage=request.param == "shared")
        yield request.param
    finally:
        real_hosts.remove()
        any_daemon.restart()
        eventually(lambda: any_daemon.call("status")["hosts"] == len(layout.HOSTS))


@pytest.fixture
def configure(storage, any_daemon, servers):
    """configure(options) restarts the daemon, whose file the commands read too."""

    def restart(options=UNMEASURED):
        any_daemon.restart(EAGER + options)
        everyone = len(layout.HOSTS) + len(layout.REAL_HOSTS)
        eventually(lambda: any_daemon.call("status")["hosts"] == everyone)

    yield restart
    any_daemon.reset()
    run("kdqn", "rebalance", "pause")  # which cancels what waits
    # Deleting a server that moves would leak its allocation.
    eventually(lambda: all(each["status"] != "MIGRATING" for each in servers.listing().values()))
    run("kdqn", "rebalance", "resume")
    with any_daemon.database().writing() as connection:
        connection.execute(store.MOVES.delete())


@pytest.fixture
def source_options(storage, servers):
    """source_options(options) restarts r1's nova-compute with them, until the test ends."""
    yield lambda options: real_hosts.restart_compute("r1", options)
    servers.delete_all()
    real_hosts.restart_compute("r1")


class Guests:
    def __init__(self, cloud, servers):
        self._cloud, self._servers, self._first = cloud, servers, {}

    def boot(self, hosts, image="idle", flavor=layout.REAL_FLAVOR, **fields):
        """Return servers whose guests have begun to count. With None, the scheduler chooses."""
        fields |= {"availability_zone": layout.REAL_ZONE}
        fields |= {"imageRef": self._cloud.image.find_image(image).id}
        ids = [self._servers.request(flavor, **fields, **{"host": h} if h else {}) for h in hosts]
        self._servers.hosts(ids)
        self._first |= {server: self._counter(server) for server in ids}
        return ids

    def _counter(self, server):
        return eventually(lambda: guests.counter(self._cloud, server))

    def hosts(self, ids):
        """Require that each is active and has run on since its boot, and return their hosts."""
        self._servers.settled(ids)
        for server, now in [(server, self._counter(server)) for server in ids]:
            first = self._first[server]
            assert now.boot == first.boot and now.seconds >= first.seconds
            eventually(lambda server=server, now=now: self._counter(server).seconds > now.seconds)
        return self._servers.hosts(ids)

    def migrations(self, ids):
        listed = self._cloud.compute.get("/os-migrations", microversion="2.59").json()["migrations"]
        return [[each["status"] for each in listed if each["instance_uuid"] == id] for id in ids]


@pytest.fixture
def running(cloud, storage, servers):
    return Guests(cloud, servers)


def kdqn(*words, status=0):
    done = run("kdqn", *words, "-f", "json", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def plan_file(folder, server, source, destination):
    (folder / "plan.csv").write_text(f"server,source,destination\n{server},{source},{destination}")
    return folder / "plan.csv"


@pytest.mark.core
@on_local_disks
def test_a_guest_runs_on_through_a_drain(configure, running, set_service):
    configure()
    ids = running.boot([None])
    (source,) = running.hosts(ids)
    set_service(source, status="enabled")  # so that it is enabled again afterwards
    (row,) = kdqn("drain", source)
    assert row["state"] == "done"
    assert running.hosts(ids) == [row["destination"]] != [source]


def test_guests_boot_where_the_daemon_says(storage, configure, any_daemon, running):
    configure()
    for image in guests.IMAGES:
        (server,) = running.boot([None], image)
        (host,) = running.hosts([server])
        assert any_daemon.call("explain", server=server)["ranking"][0]["host"] == host
        disks = "shared" if storage == "shared" else f"{host}/lib/nova/instances"
        assert (layout.REAL_DATA / disks / server / "disk").exists()
    assert any_daemon.call("status")["counters"]["decisions"] == len(guests.IMAGES)


def test_a_saved_plan_consolidates_guests(configure, running, tmp_path):
    configure()
    ids = running.boot(layout.REAL_HOSTS)
    plan = kdqn("rebalance", "plan", "--strategy", "energy", "--out", tmp_path / "plan.csv")
    assert plan["after"]["hosts_in_use"] < plan["before"]["hosts_in_use"] == 3
    made = kdqn("rebalance", "apply", tmp_path / "plan.csv")
    assert [each["state"] for each in made] == ["done"] * len(plan["moves"])
    assert len(set(running.hosts(ids))) == plan["after"]["hosts_in_use"]


def test_the_leader_moves_a_guest_that_is_really_busy(configure, flavor, running):
    idle = running.boot(["r1"] * 3)
    # These cost more to move, so a plan that could not tell the guests apart would leave them.
    busy = running.boot(["r1"] * 2, "busy", flavor(1, 1))

    def is_measured():
        wanted = {each.labels["uuid"]: each.value for each in prometheus().instant(WANTED)}
        return all(wanted.get(id) == 1 for id in busy) and all(wanted[id] < 0.2 for id in idle)

    eventually(is_measured)
    configure(f"{MEASURED}mode = move\n[DEFAULT]\nstrategy = sla\n")
    (move,) = eventually(
        lambda: [each for each in kdqn("rebalance", "history") if each["state"] == "done"], every=3
    )
    assert move["server"] in busy and "r1 is overloaded" in move["reason"]
    eventually(lambda: kdqn("rebalance", "status")[0]["state"] == "idle", every=3)
    assert running.hosts(idle) == ["r1"] * 3
    assert sorted(running.hosts(busy)) == ["r1", move["destination"]]
    assert sorted(running.migrations(idle + busy)) == [[], [], [], [], ["completed"]]


def test_a_drain_empties_a_host_and_keeps_a_group(apart, configure, running, set_service):
    configure()
    set_service("r1", status="enabled")  # so that it is enabled again afterwards
    members = running.boot(["r1"], hints=apart) + running.boot(["r2"], hints=apart)
    others = running.boot(["r1"], "busy") + running.boot(["r1"], "dirty")
    assert [each["state"] for each in kdqn("drain", "r1")] == ["done"] * 3
    assert running.hosts(members) == ["r3", "r2"]
    assert "r1" not in running.hosts(others)


@on_local_disks
def test_a_failure_inside_libvirt_is_blamed_on_the_source(
    configure, running, set_service, source_options
):
    source_options(NO_CERTIFICATES)
    configure()
    set_service("r1", status="enabled")  # so that it is enabled again afterwards
    ids = running.boot(["r1"] * 3)
    rows = kdqn("drain", "r1", status=1)
    time.sleep(LATE_ERROR_SECONDS)
    assert running.hosts(ids) == ["r1"] * 3
    assert sorted(running.migrations(ids)) == [[], [], ["error"]]

    (failed,) = [each for each in kdqn("rebalance", "history") if each["state"] == "failed"]
    assert all(word in failed["note"] for word in ("nova-compute", "log", "r1"))
    assert failed["note"] in [each["note"] for each in rows]
    status = json.loads(run("kdqn", "rebalance", "status", "-f", "json", check=False).stdout)
    assert status[0]["hosts_set_aside"] == "r1"


@on_local_disks
@pytest.mark.parametrize(
    ("action", "state", "host"), [("abort", "aborted", "r1"), ("force_complete", "done", "r2")]
)
def test_novas_own_timeout_ends_a_move_that_does_not_converge(
    cloud, configure, flavor, running, source_options, tmp_path, action, state, host
):
    source_options(
        "[libvirt]\nlive_migration_bandwidth = 4\nlive_migration_completion_timeout = 3\n"
        f"live_migration_timeout_action = {action}\n"
    )
    configure()
    (server,) = running.boot(["r1"], "dirty", flavor(1, 8))
    plan = plan_file(tmp_path, server, "r1", "r2")
    (row,) = kdqn("rebalance", "apply", plan, status=int(state != "done"))
    time.sleep(LATE_ERROR_SECONDS)
    assert (row["state"], running.hosts([server])) == (state, [host])

    # Nova ended it, and kdqn did not.
    log = (layout.LOGS / "r1.log").read_text().splitlines()
    assert [line for line in log if server in line and "not completed after" in line]
    asked = {each.action for each in cloud.compute.server_actions(server)}
    assert asked - {"resetState"} == {"create", "live-migration"}


@on_local_disks
def test_a_round_patches_every_host_through_a_kill_and_a_failure(
    cloud, configure, any_daemon, second_daemon, running, servers, patching
):
    configure(patching.options)
    second_daemon.restart(patching.options)
    everyone, guests = [*layout.HOSTS, *layout.REAL_HOSTS], running.boot(layout.REAL_HOSTS)
    lasting, passing = [servers.boot(host=host) for host in layout.HOSTS], []

    def come_and_go():
        passing.append(servers.request(availability_zone="zone-a"))
        found = servers.listing()
        for server in [id for id in passing[:-2] if found[id]["status"] == "ACTIVE"]:
            cloud.compute.delete_server(server)
            passing.remove(server)

    patching.flag("hold-a2").touch()
    patching.flag("fail-r2").touch()
    patching.flag("hold-r2").touch()
    run("kdqn", "maintenance", "start", "--all", "--hosts-at-once", 3)
    for _ in range(2):  # whichever of the two comes first
        held = {flag.name[5:] for flag in patching.flag("").glob("hold-*")}
        host = eventually(
            lambda held=held: come_and_go() or min(held & set(patching.handed()), default=None),
            900,
            every=3,
        )
        if host == "a2":  # its command outlives the leader
            any_daemon.kill()
            eventually(lambda: second_daemon.notes().get("leader", "").startswith("this daemon"))
            any_daemon.start()
        patching.flag(f"hold-{host}").unlink()
        if host == "r2":
            patching.wait(come_and_go, r2="failed", round="stopped")
            assert [each.status for each in cloud.compute.services(host="r2")] == ["disabled"]
            run("kdqn", "maintenance", "done", "r2")
            run("kdqn", "maintenance", "resume")

    patching.wait(come_and_go, round="finished", **dict.fromkeys(everyone, "done"))
    assert sorted(patching.handed()) == sorted(everyone)
    assert running.hosts(guests) and servers.hosts(lasting + passing)
    assert all(1 <= len(each) <= 2 for each in running.migrations(guests + lasting))
    assert {each.status for each in cloud.compute.services(binary="nova-compute")} == {"enabled"}
