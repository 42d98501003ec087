"""The kdqn-daemon program, as an operator meets it."""

import contextlib
import json
import os
import resource
import sqlite3
import stat
import subprocess

import psutil
import pytest

from benchmarks import soak
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from tools import daemon_process
from tools.daemon_process import PROGRAMS, wait_for


@pytest.fixture(scope="module")
def daemon():
    with daemon_process.running() as running:
        yield running


def shown(daemon, *words):
    return json.loads(daemon.kdqn(*words, "-f", "json").stdout)


def start(config):
    command = [PROGRAMS / "kdqn-daemon", "--config-file", config]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_nova_may_rank_but_only_the_owner_may_administer(daemon):
    paths = daemon.socket_path, f"{daemon.socket_path}.admin"
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in paths] == [0o660, 0o600]


def test_status_clusters_goal_and_explain(daemon):
    sizes = {"wide": (128, 131072), "deep": (32, 524288)}
    daemon.call(
        "set_hosts",
        hosts=[
            vars(Host(n, n, cores, resources.plain(cores, memory_mb, 900)))
            for n, (cores, memory_mb) in sizes.items()
        ],
    )
    wait_for(lambda: daemon.call("clusters"), "the clusters")
    members = {row["cluster"]: row["members"] for row in shown(daemon, "clusters")}
    assert members == {"compute-rich": ["wide"], "memory-rich": ["deep"]}
    assert "energy: no watts for 2 of 2 hosts" in daemon.kdqn("status").stdout
    assert shown(daemon, "goal", "--fix", "cost=3,balance=1")["goal"]["cost"] == 0.75
    assert shown(daemon, "goal", "--free")["goal_reason"].startswith("slack")
    unknown = daemon.kdqn("explain", "nobody")
    assert unknown.returncode and "No decision about 'nobody'" in unknown.stderr


@pytest.fixture
def in_shadow(daemon):
    daemon.reload("mode = shadow\nstrategy = cost")
    yield daemon
    daemon.reload("mode = active")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{paths}mode = loud", "Wrong option [DEFAULT] mode"),
        ("{paths}mdoe = shadow", "[DEFAULT] mdoe is no option"),
        ("{paths}mode = active\n[placment]\ngoal = cost=1", "Did you mean [placement] goal?"),
        ("{paths}[placement]\nmode = shadow", "[placement] mode is no option"),
        ("{paths}mode = shadow\nmode = active", "[DEFAULT] mode is set at"),
        ("{paths}mode = active\n[placement]\ngoal = speed=1", "[placement] goal"),
        ("", "The configuration is empty"),
        ("{paths}strategy = cost", "until the file says mode = active"),
    ],
)
def test_a_doubtful_reload_is_named_and_leaves_shadow_mode_on(in_shadow, text, problem):
    daemon = in_shadow
    daemon.config.write_text(text.format(paths=daemon.config.read_text().partition("mode =")[0]))
    daemon.reload()
    status = daemon.call("status")
    assert (status["mode"], status["strategy"]) == ("shadow", "cost")
    assert problem in status["configuration_problems"][0]
    assert problem in daemon.log.read_text()


def test_a_reload_says_which_edits_need_a_restart(in_shadow):
    in_shadow.reload(
        "mode = active\ndebug = true\n"
        "[database]\nmax_decisions = 9\n[oslo_messaging_rabbit]\nssl = true"
    )
    status = shown(in_shadow, "status")
    edits = "[DEFAULT] debug, [database] max_decisions, [oslo_messaging_rabbit] ssl"
    assert status["configuration_problems"] == [f"Restart kdqn-daemon to apply {edits}"]
    assert status["mode"] == "active"


def test_a_dead_worker_shows_and_returns_although_the_file_is_broken(daemon):
    wait_for(lambda: daemon.call("status")["notes"], "the worker")
    daemon.config.write_text("just words")
    (worker,) = psutil.Process(daemon.process.pid).children()
    worker.kill()
    seen = wait_for(lambda: (s := daemon.call("status"))["worker"] != "running" and s, "its end")
    assert (seen["worker"], seen["notes"]) == ("ended with status -9", {})
    wait_for(lambda: "leader" in daemon.call("status")["notes"], "its return")
    status = daemon.call("status")
    assert (status["worker"], status["counters"]["worker_restarts"]) == ("running", 1)
    daemon.configure()


def test_a_fixed_goal_lasts_until_it_or_the_option_is_changed():
    def energy():
        return daemon.call("goal")["goal"]["energy"]

    with daemon_process.running("[placement]\ngoal = energy=1") as daemon:
        assert energy() == 1
        daemon.kdqn("goal", "--fix", "energy=1,cost=3")
        daemon.reload()
        assert energy() == 0.25
        daemon.stop()
        daemon.start()
        assert energy() == 0.25
        daemon.reload("[placement]\ngoal = energy=1,cost=1")
        assert energy() == 0.5
        daemon.reload("[placement]\ngoal = energy=1")
        assert energy() == 1


def test_a_full_disk_does_not_stop_ranking_and_the_records_catch_up(daemon):
    def stored():
        file = daemon.folder / "state/kdqn.db"
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(file)) as db:
            return db.execute("select count(*) from decisions").fetchone()[0]

    def limit_files(size):
        serving = psutil.Process(daemon.process.pid)
        for process in (serving, *serving.children()):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    assert soak.ask(daemon.socket_path, 0) == "right"
    wait_for(stored, "the first record")
    limit_files(0)  # every write fails, to the log too
    assert {soak.ask(daemon.socket_path, number) for number in range(20)} == {"right"}
    wait_for(lambda: "disk" in str(daemon.call("status")["notes"]), "the worker's complaint")
    assert soak.ask(daemon.socket_path, 0) == "right"
    limit_files(resource.RLIM_INFINITY)
    wait_for(lambda: stored() == 22, "the other records")


def test_an_indented_option_counts_at_the_start_and_in_a_reload():
    with daemon_process.running("  mode = shadow") as daemon:
        assert shown(daemon, "status")["mode"] == "shadow"
        daemon.reload("strategy = cost\n\tmode = active  # since Monday")
        status = shown(daemon, "status")
        assert (status["mode"], status["configuration_problems"]) == ("active", [])


def test_the_database_and_the_log_are_private_and_nova_reaches_the_socket(tmp_path):
    daemon = daemon_process.Daemon(tmp_path)
    daemon.socket_path = f"{tmp_path}/run/kdqn/s"
    daemon.configure(f"log_file = {tmp_path}/own.log")
    daemon.start()
    try:
        wait_for(lambda: "leader" in daemon.call("status")["notes"], "the worker")
        written = [tmp_path / "own.log", tmp_path / "state", *tmp_path.glob("state/**/*")]
        assert tmp_path / "state/kdqn.db-wal" in written
        assert [file for file in written if file.stat().st_mode & 0o077] == []
        assert all((tmp_path / name).stat().st_mode & 0o001 for name in ("run", "run/kdqn"))
    finally:
        daemon.stop()


def test_a_second_daemon_leaves_the_first_alone(daemon):
    assert "another daemon is serving" in start(daemon.config).stderr
    assert daemon.call("status")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("strategy = fastest", "[DEFAULT] strategy"),
        ("[placement]\ngoal = speed=1", "[placement] goal"),
        ("[placement]\nmodel_path = {folder}/kdqn.conf", "kdqn.conf: not a placement model"),
        ("socket_group = no-such-group", "no group 'no-such-group'"),
        ("mdoe = shadow", "Did you mean [DEFAULT] mode?"),
        ("[rebalancing]\nexclude_projects = a", "Did you mean [rebalancing] excluded_projects?"),
        ("just words", "Cannot read the configuration"),
    ],
)
def test_a_wrong_option_stops_start_up_by_name(tmp_path, lines, cause):
    daemon = daemon_process.Daemon(tmp_path)
    daemon.configure(lines.format(folder=tmp_path))
    done = start(daemon.config)
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_it_restarts_over_a_stale_socket_and_stops_cleanly():
    with daemon_process.running() as daemon:
        daemon.process.kill()
        daemon.process.wait()
        daemon.start()
        assert daemon.stop() == 0
        assert not list(daemon.folder.glob("*.sock*"))
        assert "Traceback" not in daemon.log.read_text()
        assert "No answer from the daemon" in daemon.kdqn("status").stderr
