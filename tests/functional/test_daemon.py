"""The kdqn-daemon program, as an operator meets it."""

import contextlib
import json
import os
import resource
import signal
import sqlite3
import stat
import subprocess

import psutil
import pytest

from benchmarks import soak
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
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
            vars(HostFacts(n, n, cores, resources.plain(cores, memory_mb, 900)))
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


def test_sighup_takes_a_good_edit_and_survives_a_bad_one(daemon):
    daemon.configure("strategy = cost")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.call("status")["strategy"] == "cost", "the new strategy")
    daemon.configure("strategy = load\nmode = loud")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "Wrong option [DEFAULT] mode" in daemon.log.read_text(), "the complaint")
    assert daemon.call("status")["strategy"] == "cost"
    daemon.configure()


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
