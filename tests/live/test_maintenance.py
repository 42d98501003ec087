"""Maintenance rounds and the loss of a host, on real Nova."""

import json
import signal
import sys

import pytest

from tests.live.driving import NODE, eventually, run
from tools.cloud import layout, processes, services

QUICK = "[hosts]\nload_query =\n[maintenance]\nsettle_seconds = 3\n"
# It notes what Nova has on the host, waits while told to, and fails if told to.
PATCH = """
import pathlib, sys, time
from tools.cloud import contents
folder, host = pathlib.Path(__file__).parent, sys.argv[1]
found = contents.connect().compute.servers(all_projects=True, compute_host=host)
with open(folder / "handed", "a") as handed:
    print(host, *[server.id for server in found], file=handed)
while (folder / f"hold-{host}").exists():
    time.sleep(0.2)
sys.exit((folder / f"fail-{host}").exists())
"""


def kdqn(*words, status=0):
    done = run("kdqn", *words, "-f", "json", check=False)
    assert status in (done.returncode, None), done.stdout + done.stderr
    return json.loads(done.stdout)


class Patching:
    """The command that services a host, and what it has seen."""

    def __init__(self, folder):
        self._folder, script = folder, folder / "patch.py"
        script.write_text(f"import sys; sys.path.append({str(layout.SOURCE)!r})\n{PATCH}")
        self.options = f"{QUICK}command = {sys.executable} {script} {{host}}\n"
        (folder / "handed").touch()

    def flag(self, name):
        return self._folder / name

    def handed(self):
        """Each line is a host's name alone, if it was empty."""
        return (self._folder / "handed").read_text().splitlines()

    def stages(self):
        rows = kdqn("maintenance", "status", status=None)
        return {each["host"]: each["state"] for each in rows} | {"round": rows[0]["round"]}

    def wait(self, meanwhile=lambda: None, **wanted):
        def has_come():
            meanwhile()
            now = self.stages()
            assert wanted.items() <= now.items(), now
            return now

        return eventually(has_come, 900, every=3)


@pytest.fixture
def patching(any_daemon, set_service, tmp_path):
    for host in layout.HOSTS:
        set_service(host, status="enabled")  # so that it is enabled again afterwards
    yield Patching(tmp_path)
    for flag in tmp_path.glob("hold-*"):
        flag.unlink()
    run("kdqn", "maintenance", "cancel", check=False)
    any_daemon.restore()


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
    daemon, flavor, servers, set_service, host, is_safe
):
    large, middle = flavor(4, 48), flavor(2, 20)
    sizes = [(large, "a1"), ("small", "a1"), *((middle, name) for name in ("a2", "a3", "a4"))]
    ids = [servers.boot(size, host=on, availability_zone="zone-a") for size, on in sizes]
    losses = {each["host"]: each["stranded"] for each in kdqn("failover", status=1)}
    assert losses == {"a1": ids[:1], "a2": [], "a3": [], "a4": []}

    processes.find(host).send_signal(signal.SIGKILL)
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
        services.start(host)


def test_a_plan_restores_the_room_for_failover(daemon, flavor, servers, tmp_path):
    sizes = [(flavor(4, 48), "a1"), *((flavor(2, 20), name) for name in ("a2", "a3", "a4"))]
    for size, on in sizes:
        servers.boot(size, host=on, availability_zone="zone-a")
    kdqn("failover", status=1)
    plan = kdqn("rebalance", "plan", "--failover", "--out", tmp_path / "plan.csv")
    assert len(plan["moves"]) == 1
    (tmp_path / "unmeasured.conf").write_text(QUICK)
    files = [f"--config-file={each}" for each in (daemon.config_file, tmp_path / "unmeasured.conf")]
    kdqn("rebalance", "apply", tmp_path / "plan.csv", *files)
    assert not any(each["stranded"] for each in kdqn("failover"))
