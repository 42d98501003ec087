"""kdqn workflow run, on real Dask worker processes."""

import collections
import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import distributed
import psutil
import pytest
import yaml

from tools.daemon_process import PROGRAMS

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "etc/kdqn/examples/words.yaml"
# Its first try starts a child that would spoil the result later, says where it is, and waits.
STALL = (
    "if mkdir tried; then (sleep 600; echo late >ranked.txt) & echo $! $PPID >tried/pids; wait; fi"
)


def start(*words):
    command = [PROGRAMS / "kdqn", "workflow", "run", *map(str, words), "-f", "json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status and "Traceback" not in err, err
    return json.loads(out), err


def until(check):
    deadline = time.monotonic() + 300
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def stalled(folder):
    """The stalled command's child, and its worker."""
    file = folder / "tried/pids"
    return map(psutil.Process, map(int, until(lambda: file.exists() and file.read_text().split())))


@pytest.fixture
def words(tmp_path):
    """The example, in which one task stalls."""
    shutil.copy(ROOT / "LICENSE", tmp_path)
    document = yaml.safe_load(EXAMPLE.read_text())
    task = document["tasks"]["words1"]
    task["command"] = ["sh", "-c", f'{STALL}; exec "$@"', "sh", *task["command"]]
    (tmp_path / "words.yaml").write_text(yaml.safe_dump(document))
    return tmp_path / "words.yaml"


def assert_right_counts(folder):
    rows = map(str.split, (folder / "ranked.txt").read_text().splitlines())
    counts = {row[1]: int(row[0]) for row in rows if len(row) == 2}
    assert counts == collections.Counter(re.findall("[A-Za-z]+", (ROOT / "LICENSE").read_text()))


def test_a_killed_worker_costs_nothing_but_time(words, tmp_path):
    process = start(words, "--workers", 2, "--retries", 0, "--gantt", tmp_path / "run.svg")
    child, worker = stalled(tmp_path)
    family = [psutil.Process(process.pid), worker]
    sockets = [each for member in family for each in member.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    worker.kill()
    summary, err = finish(process)
    assert "'words1' lost its worker" in err
    assert summary["finished"] == 7
    assert_right_counts(tmp_path)
    until(lambda: is_gone(child))
    assert "Run: 7 tasks" in (tmp_path / "run.svg").read_text()


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    """The flags for a scheduler with TLS and two workers, all started as the template does."""
    folder = tmp_path_factory.mktemp("cluster")
    security, certificate, key = distributed.Security.temporary(), folder / "crt", folder / "key"
    certificate.write_text(security.tls_ca_file)
    key.write_text(security.tls_client_key)
    template = yaml.safe_load((ROOT / "etc/heat/dask.yaml").read_text())
    unit = template["resources"]["common"]["properties"]["cloud_config"]["write_files"][2]
    flags = re.search(r"\$ROLE(.*)Restart=", unit["content"], re.DOTALL)[1].replace("\\", "")
    flags = [*flags.replace("/etc/dask/cluster.", f"{folder}/").split(), "--host", "127.0.0.1"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tls://127.0.0.1:{port}"
    roles = [["scheduler", "--port", str(port)]]
    roles += [["worker", address, "--no-nanny", "--name", name] for name in ("w1", "w2")]
    quiet = {"stderr": subprocess.DEVNULL, "cwd": folder}
    processes = [subprocess.Popen([PROGRAMS / "dask", *role, *flags], **quiet) for role in roles]
    try:
        with distributed.Client(address, security=security, timeout=300) as client:
            client.wait_for_workers(2, timeout=300)
        yield (
            "--scheduler",
            address,
            "--tls-ca",
            certificate,
            "--tls-cert",
            certificate,
            "--tls-key",
            key,
        )
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_stops_its_commands_and_resumes(words, remote, tmp_path, how):
    process = start(words, *remote)
    child, _ = stalled(tmp_path)
    written = (tmp_path / "part00").stat().st_mtime_ns
    process.send_signal(how)
    process.communicate()
    until(lambda: is_gone(child))
    summary, _ = finish(start(words, *remote))
    assert summary["skipped"] >= 1 and summary["skipped"] + summary["finished"] == 7
    assert (tmp_path / "part00").stat().st_mtime_ns == written
    assert_right_counts(tmp_path)
    assert (tmp_path / "words.run/runtimes.csv").read_text().count("\n") == 8


def test_failures_are_named_and_the_rest_is_done(remote, tmp_path):
    hostile = " $(touch hacked); `x` > * "
    tasks = {
        "bad": {"command": ["sh", "-c", "echo reason >&2; exit 3"], "outputs": "never"},
        "blocked": {"command": ["true"], "inputs": "never"},
        "lazy": {"command": ["true"], "outputs": "forgotten"},
        "absent": {"command": ["no-such-program"]},
        "flaky": {"command": ["sh", "-c", "! mkdir once"]},
        "../echo": {"command": ["printf", "%s", hostile], "stdout": "deep/said"},
    }
    (tmp_path / "mixed.yaml").write_text(yaml.safe_dump({"tasks": tasks}))
    (tmp_path / "nodes.csv").write_text("node,cores\nw2,4\n")
    flags = *remote, "--nodes", tmp_path / "nodes.csv"
    summary, err = finish(start(tmp_path / "mixed.yaml", *flags), status=1)
    assert (summary["finished"], summary["unfinished"]) == (2, 4)
    assert "'bad' exited with 3 on 'w2'; its log is" in err
    assert "'lazy' did not write 'forgotten'" in err
    assert "'absent' could not start" in err and "'w1'" not in err
    assert (tmp_path / "mixed.run/logs/bad.log").read_text() == "reason\n" * 2
    assert (tmp_path / "deep/said").read_text() == hostile
    assert not (tmp_path / "hacked").exists()


def test_a_task_runs_once_more_when_its_worker_returns_on_the_same_port(tmp_path):
    script = f"echo try >>tries; echo line >>out; {STALL}"
    task = {"command": ["sh", "-c", script], "outputs": "out"}
    (tmp_path / "flow.yaml").write_text(yaml.safe_dump({"tasks": {"stall": task}}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **local) as cluster:
        command = [PROGRAMS / "dask", "worker", cluster.scheduler_address, "--no-nanny", "--name=w"]
        command += ["--host=127.0.0.1", f"--worker-port={port}", "--no-dashboard", "--nthreads=2"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL)]
        try:
            process = start(tmp_path / "flow.yaml", "--scheduler", cluster.scheduler_address)
            child, _ = stalled(tmp_path)
            # While it is stopped, the run cannot notice that the worker was ever away.
            process.send_signal(signal.SIGSTOP)
            workers[0].kill()
            until(lambda: not cluster.scheduler.workers)
            workers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            until(lambda: cluster.scheduler.workers)
            process.send_signal(signal.SIGCONT)
            _, err = finish(process)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert "'stall' lost its worker" in err and is_gone(child)
    assert [(tmp_path / name).read_text() for name in ("tries", "out")] == ["try\n" * 2, "line\n"]


def test_an_unreachable_scheduler_is_named(words):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        _, err = finish(start(words, "--scheduler", address), status=1)
    assert f"Cannot reach the Dask scheduler at {address}" in err
