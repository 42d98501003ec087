"""Hosts that sleep and wake, on real Nova and sushy-tools. The hosts of zone-a are marked."""

import uuid

import pymysql
import pytest

from kdqn_daemon.cloud import compute_services
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.store import moves
from kdqn_daemon.store import power as store
from tests.live.driving import eventually, prometheus, run, run_json
from tests.live.test_rebalancing import CONSOLIDATING, boot_on
from tools.cloud import layout, processes

MARKED = ["a1", "a2", "a3", "a4"]
# Other tests' bursts are in Nova's history, and must not keep these hosts awake.
SLEEPING = (
    "[power]\nmode = sleep\nrejected_percent = 100\ninterval = 2\nsettle_seconds = 3\n"
    "hold_minutes = 0\ncycles_per_day = 99\nleast_history_hours = 0\nspare_hosts = 0\n"
    "wake_seconds = 40\nbmc_timeout = 3\n"
    "[power]\n"  # what follows may override these
)


class Hosts:
    def __init__(self, cloud, daemon):
        self._services, self._database = compute_services.Services(cloud), daemon.database()

    def states(self):
        with self._database.reading() as connection:
            present = {each.name: each.state for each in store.present(connection).values()}
        return {host: present.get(host, PowerState.AWAKE) for host in MARKED}

    def having(self, state):
        return [host for host, found in self.states().items() if found == state]

    def story(self, host):
        with self._database.reading() as connection:
            return store.latest(connection, 99, host)

    def off(self):
        return sorted(file.name for file in layout.OFF.iterdir())

    def service(self, host):
        return self._services.read()[host]

    def let_an_hour_pass(self, host):
        """Nova takes ten minutes to call a silent service down."""
        login = {"user": "openstack", "password": layout.PASSWORD, "port": layout.PORTS["mariadb"]}
        with pymysql.connect(host="127.0.0.1", database="nova", autocommit=True, **login) as db:
            earlier = "last_seen_up = last_seen_up - INTERVAL 1 HOUR"
            db.cursor().execute(f"UPDATE services SET {earlier} WHERE host = %s", [host])
        assert not self.service(host).is_up

    def await_asleep(self, hosts):
        eventually(lambda: self.having(PowerState.ASLEEP) == self.off() == hosts)

    def forget(self):
        with self._database.writing() as connection:
            connection.execute(store.CHANGES.delete())
            connection.execute(moves.MOVES.delete())


@pytest.fixture
def hosts(cloud, any_daemon, servers):
    """Afterwards every host is awake, by the command that needs no daemon."""
    found = Hosts(cloud, any_daemon)
    yield found
    any_daemon.reset()
    for file in layout.FAULTS.iterdir():
        file.unlink()
    run("kdqn", "power", "wake", "--all")
    assert not found.off() and all(found.service(host).is_enabled for host in MARKED)
    run("kdqn", "power", "resume")
    found.forget()
    any_daemon.start()


@pytest.mark.core
def test_a_spread_cloud_sleeps_and_wakes_as_demand_rises(any_daemon, flavor, servers, hosts):
    boot_on(servers, MARKED)
    any_daemon.restart(CONSOLIDATING.replace("cost", "energy") + SLEEPING + "spare_hosts = 1\n")
    asleep = eventually(lambda: len(found := hosts.having(PowerState.ASLEEP)) == 2 and found)
    hosts.await_asleep(asleep)
    assert not set(servers.hosts(servers.ids)) & set(asleep)
    assert {hosts.service(host).reason for host in asleep} == {compute_services.SLEEPING}
    listed = {each["host"]: each["state"] for each in run_json("kdqn", "hosts")}
    assert [host for host in MARKED if listed[host] == "asleep"] == asleep
    assert run_json("kdqn", "power", "status")[0]["asleep"] == 2
    (zone,) = [each for each in run_json("kdqn", "power", "reserve") if each["zone"] == "zone-a"]
    assert [zone[key] for key in ("in_use", "empty", "asleep")] == [1, 1, 2] and zone["cluster"]
    eventually(lambda: prometheus().instant('kdqn_power_hosts{state="asleep"} == 2'))
    whole = flavor(4, 60)
    rows = run_json("kdqn", "capacity", "--flavor", whole)
    assert [each["fits"] for each in rows if each["zone"] == "zone-a"] == [3]

    # Each takes the spare host, so the next one is woken before anything is rejected.
    landed = []
    for awake in (2, 3, 4):
        eventually(lambda awake=awake: len(hosts.having(PowerState.AWAKE)) == awake)
        landed += servers.hosts([servers.request(whole, availability_zone="zone-a")])
    assert sorted(landed[1:]) == asleep and not hosts.off()
    reasons = [each["reason"] for each in run_json("kdqn", "power", "history", asleep[0])]
    assert "zone-a needs a spare host" in reasons
    log = any_daemon.log()
    assert layout.BMC_PASSWORD not in log and f":{layout.PORTS['bmc']}" not in log


def test_a_rejection_wakes_a_third_host_after_two_fail(any_daemon, flavor, servers, hosts):
    boot_on(servers, ["a1"], whole := flavor(4, 60))
    any_daemon.restart(SLEEPING)
    hosts.await_asleep(["a2", "a3", "a4"])
    (layout.FAULTS / "a2").write_text("silent")
    (layout.FAULTS / "a3").write_text("dead")

    # A tenant tries again until it works.
    refused = servers.refused(whole, availability_zone="zone-a")
    eventually(lambda: hosts.story("a2")[-1].state != PowerState.ASLEEP)
    assert "found no host" in hosts.story("a2")[4].reason
    assert run_json("kdqn", "explain", refused)["rejection"]["kind"] == "asleep"

    def boots():
        (found,) = servers.settled([servers.request(whole, availability_zone="zone-a")])
        return found["status"] == "ACTIVE" and found["id"]

    assert servers.hosts([eventually(boots, every=10)]) == ["a4"]
    eventually(lambda: hosts.having(PowerState.FAILED) == ["a2", "a3"])
    assert "silent" in hosts.story("a2")[-1].reason
    hosts.let_an_hour_pass("a3")
    eventually(lambda: hosts.service("a3").reason == compute_services.NOT_WAKING)
    eventually(lambda: prometheus().instant('ALERTS{alertname="KdqnHostFailedToWake"}'))
    assert run("kdqn", "power", "status", check=False).returncode == 1


def test_a_boot_that_races_with_a_sleep_keeps_its_host_on(cloud, any_daemon, servers, hosts):
    """The scheduler claims a host that it chose just before that was disabled."""
    boot_on(servers, ["a1"])
    (stopped,) = boot_on(servers, ["a2"])
    servers.act(stopped, "os-stop")
    servers.hosts([stopped], "SHUTOFF")
    any_daemon.restart(SLEEPING + "settle_seconds = 20\n")
    eventually(lambda: hosts.having(PowerState.DISABLED) == ["a3", "a4"])
    (layout.FAULTS / "a4").write_text("silent")
    provider = next(cloud.placement.resource_providers(name="a3")).id
    claim = {"allocations": {provider: {"resources": {"VCPU": 1, "MEMORY_MB": 512}}}}
    claim |= {"project_id": "racer", "user_id": "racer"}
    path = f"/allocations/{uuid.uuid4()}"
    assert cloud.placement.put(path, json=claim, microversion="1.12").ok
    try:
        for host in ("a3", "a4"):
            eventually(lambda host=host: PowerState.AWAKE in [e.state for e in hosts.story(host)])
            assert PowerState.STOPPING not in [each.state for each in hosts.story(host)]
        assert not hosts.off() and not hosts.story("a2") and hosts.service("a3").is_enabled
    finally:
        cloud.placement.delete(path)


def test_each_step_survives_kill_9(any_daemon, second_daemon, servers, set_service, hosts):
    boot_on(servers, ["a1", "a2"])
    set_service("a3", status="disabled", disabled_reason="a new disk")
    daemons = [any_daemon, second_daemon]
    # Steps are then five seconds apart, which leaves time to kill the leader between any two.
    for daemon in daemons:
        daemon.restart(SLEEPING + "interval = 5\nwake_seconds = 120\n")

    def kill_the_leader_at(state):
        eventually(lambda: state in [each.state for each in hosts.story("a4")], every=0.05)
        leader = eventually(
            lambda: [d for d in daemons if d.notes().get("leader", "").startswith("this")]
        )[0]
        processes.stop(leader.name)  # SIGKILL for the worker too
        leader.start()

    for state in (PowerState.CHOSEN, PowerState.DISABLED, PowerState.STOPPING, PowerState.ASLEEP):
        kill_the_leader_at(state)
    hosts.await_asleep(["a4"])
    for daemon in daemons:
        daemon.restart(SLEEPING + "interval = 5\nwake_seconds = 120\nspare_hosts = 1\n")
    for state in (PowerState.WAKING, PowerState.STARTING):
        kill_the_leader_at(state)
    eventually(lambda: hosts.story("a4")[-1].state == PowerState.AWAKE)
    assert [each.state for each in hosts.story("a4")] == [*changes.OPEN[:-2], PowerState.AWAKE]
    boot_on(servers, ["a4"])
    assert not hosts.story("a3") and hosts.service("a3").reason == "a new disk"
    second_daemon.reset()
    set_service("a3", status="enabled")


def test_the_leader_wakes_a_host_that_is_asked_for_through_the_api(any_daemon, api, servers, hosts):
    boot_on(servers, ["a1", "a2", "a3"])
    any_daemon.restart(SLEEPING)
    api.restart()
    hosts.await_asleep(["a4"])
    kdqn = "kdqn", "--os-cloud", layout.CLOUD_NAME
    assert run_json(*kdqn, "power", "reserve") == run_json("kdqn", "power", "reserve")
    woken = run_json(*kdqn, "power", "wake", "--all", "--reason", "a launch")
    assert [(each["host"], each["state"]) for each in woken] == [("a4", "awake")]
    assert "admin woke every host: a launch" in run_json(*kdqn, "power", "status")[0]["reason"]
    trail = [(each["actor"], each["action"]) for each in run_json(*kdqn, "audit", "--limit", 3)]
    assert trail == [("kdqn", "power off"), ("admin", "power wake"), ("kdqn", "power on")]


def test_wake_all_needs_no_records_and_spares_others_hosts(any_daemon, servers, set_service, hosts):
    boot_on(servers, ["a1", "a2"])
    any_daemon.restart(SLEEPING)
    hosts.await_asleep(["a3", "a4"])
    any_daemon.stop()
    hosts.forget()
    hosts.let_an_hour_pass("a3")
    set_service("a3", status="disabled", disabled_reason="a new disk")
    woken = run_json("kdqn", "power", "wake", "--all")
    assert [(each["host"], each["state"]) for each in woken] == [("a4", "awake")]
    assert hosts.off() == ["a3"] and hosts.service("a3").reason == "a new disk"
    boot_on(servers, ["a4"])
    set_service("a3", status="disabled", disabled_reason=compute_services.SLEEPING)


def test_a_drain_wakes_its_only_destination_and_a_drained_host_sleeps_on(
    any_daemon, flavor, servers, set_service, hosts
):
    set_service("a1", status="enabled")
    (server,) = boot_on(servers, ["a1"], whole := flavor(4, 60))
    any_daemon.restart(SLEEPING)
    hosts.await_asleep(["a2", "a3", "a4"])
    for host in ("a3", "a4"):  # Nova still takes a2 for up, and waits for it in vain
        hosts.let_an_hour_pass(host)
    run("kdqn", "drain", "a2", "a3")
    hosts.let_an_hour_pass("a2")
    assert [each["state"] for each in run_json("kdqn", "drain", "a1")] == ["done"]
    assert servers.hosts([server]) == ["a4"]

    refused = servers.refused(whole, availability_zone="zone-a")
    eventually(lambda: any_daemon.rejections(refused))
    run("kdqn", "drain", "a3", "--cancel")
    eventually(lambda: hosts.story("a3")[-1].state == PowerState.AWAKE)
    assert hosts.off() == ["a2"] and hosts.service("a2").is_drained
    run("kdqn", "drain", "a1", "a2", "--cancel")
