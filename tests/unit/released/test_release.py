"""What release 0.1.0 read, wrote and answered. make.py says how data/ was made.

These tests use only the public interface. A result may gain keys, but must keep those it had.
"""

import contextlib
import importlib.metadata
import json
import re
import shutil
import socket
import sqlite3
import struct
import uuid
from pathlib import Path

import pytest

from kdqn_daemon.cli import main
from nova_kdqn import client, protocol
from tools import daemon_process

DATA = Path(__file__).with_name("data")
HEADER = struct.Struct("<3sBI")
# The records are old, and must not be pruned or ignored for that.
KEEPING = "[database]\nretention_days = 36500\n[applications]\nhistory_days = 36500\n"


def released(name):
    return json.loads((DATA / f"{name}.json").read_text())


def assert_holds(found, wanted, where=""):
    if isinstance(wanted, dict):
        assert wanted.keys() <= found.keys(), where
        for key in wanted:
            assert_holds(found[key], wanted[key], f"{where}/{key}")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), where
        for index, pair in enumerate(zip(found, wanted, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    elif wanted is not None:  # what was unknown may have become known
        assert found == (pytest.approx(wanted) if isinstance(wanted, float) else wanted), where


def in_a_copy(tmp_path_factory):
    """Return a daemon that has not started, in a folder that holds the released files."""
    daemon = daemon_process.Daemon(tmp_path_factory.mktemp("kdqn"))
    shutil.copytree(DATA, daemon.folder, dirs_exist_ok=True)
    (daemon.folder / "state").mkdir()
    return daemon


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """A daemon that has started on the released database and groups file."""
    daemon = in_a_copy(tmp_path_factory)
    with contextlib.closing(sqlite3.connect(daemon.folder / "state/kdqn.db")) as connection:
        connection.executescript((DATA / "kdqn.sql").read_text())
    scaling = f"[scaling]\ngroups_file = {daemon.folder}/groups.yaml\nminute_seconds = 1\n"
    with socket.socket() as deaf:  # a cloud that is down, so the database is all that is known
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        cloud = f"[cloud]\nauth_type = v3token\nauth_url = {url}\ntoken = none\n"
        daemon.configure(f"{KEEPING}{scaling}{cloud}[learning]\nenabled = false")
        try:
            daemon.start()
            daemon_process.wait_for(lambda: daemon.call("status")["servers"], "the stored server")
            yield daemon
        finally:
            daemon.stop()


@pytest.fixture
def daemon(request, tmp_path_factory, monkeypatch):
    """The upgraded one if the test asks for that, and else one with no database."""
    if "upgraded" in request.fixturenames:
        daemon = request.getfixturevalue("upgraded")
    else:
        daemon = in_a_copy(tmp_path_factory)
        daemon.configure(f"[placement]\nmodel_path = {daemon.folder}/placement.npz")
    monkeypatch.chdir(daemon.folder)
    monkeypatch.setenv("KDQN_CONFIG_FILE", str(daemon.config))
    return daemon


@pytest.fixture
def kdqn(daemon, capsys):
    def run(command):
        status = main.main([*command.split(), "-f", "json"])
        found = {"status": status, "output": json.loads(capsys.readouterr().out)}
        return found | ({"written": Path("out.csv").read_text()} if "out.csv" in command else {})

    return run


@pytest.mark.parametrize("command", released("from_files"))
def test_files_and_models_give_the_same_results(kdqn, command):
    found, wanted = kdqn(command), released("from_files")[command]
    if re.search("strategy (auto|capacity|load|sla)", command):  # their goals have changed
        assert (found["status"], found["output"].keys() >= wanted["output"].keys()) == (0, True)
        assert re.findall("\n(.*),", found["written"]) == re.findall("\n(.*),", wanted["written"])
    else:
        assert_holds(found, wanted)


@pytest.mark.parametrize("command", [c for c in released("from_database") if "scale" not in c])
def test_the_database_gives_the_same_results(kdqn, upgraded, command):
    assert_holds(kdqn(command), released("from_database")[command])


def test_a_report_finds_the_stored_hosts_and_servers(daemon, upgraded):
    assert main.main(["report", "--out", "report.html", "--days", "0.1"]) == 0
    shares = dict(re.findall(r'title="(h\d): (\d+)%"', Path("report.html").read_text()))
    landed = next(iter(released("from_database").values()))["output"]["landed"]["host"]
    assert shares == {f"h{n}": "0" for n in range(8)} | {landed: "25"}


def test_the_daemon_serves_the_stored_model_hosts_and_server(kdqn, upgraded):
    (promoted,) = released("from_database")["model list"]["output"]
    daemon_process.wait_for(
        lambda: kdqn("status")["output"]["model"] == promoted["model"], "the promoted model"
    )
    assert_holds(kdqn("status")["output"], {"hosts": 8, "servers": 1})


def test_groups_keep_their_file_their_history_and_their_pause(kdqn, upgraded):
    def looked_at():
        rows = kdqn("scale status")["output"]
        return rows if all(row["state"] == "error" for row in rows) else None  # the cloud is down

    stored = released("from_database")
    rows = daemon_process.wait_for(looked_at, "the groups")
    assert [row["group"] for row in rows] == ["api", "web"]
    assert not any("groups.yaml" in row["reason"] for row in rows)
    assert stored["scale status"]["output"][0].keys() <= rows[0].keys()
    assert main.main(["scale", "resume", "web"]) == 0
    history = kdqn("scale history web")["output"]
    assert_holds(history[:1], stored["scale history"]["output"])
    assert "resumed" in [row["state"] for row in history]


def test_a_plugin_of_protocol_1_is_refused_and_json_keeps_its_keys(kdqn, daemon, request):
    request.addfinalizer(daemon.stop)
    daemon.start()
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        connection.connect(daemon.socket_path)
        connection.sendall((DATA / "request-1.bin").read_bytes())
        magic, version, length = HEADER.unpack(stream.read(HEADER.size))
        assert (magic, version) == (b"KDQ", 2)  # so that plugin leaves the order to Nova
        assert json.loads(stream.read(length))["error"].startswith("protocol version 1, but")
    size, names = {"VCPU": 1, "MEMORY_MB": 1}, ["a", "b"]
    columns = {f"capacity:{name}": [8, 8] for name in size} | {"cores": [8, 8]}
    asked = protocol.Request(str(uuid.UUID(int=1)), size, names, names, 1)
    client.exchange(daemon.socket_path, protocol.encode_request(asked, columns), 60)
    daemon_process.wait_for(lambda: kdqn("clusters")["output"], "clusters")
    for command, keys in released("keys").items():
        output = kdqn(command)["output"]
        assert set(keys) <= set(output[0] if isinstance(output, list) else output), command


@pytest.mark.parametrize("command", released("flags"))
def test_a_command_keeps_its_flags(capsys, command):
    assert main.main(["help", *command.split()]) == 0
    usage = capsys.readouterr().out.partition("\n\n")[0]
    assert set(released("flags")[command]) <= set(re.findall(r"--?[a-z][\w-]*", usage))


def test_options_keep_their_names_and_defaults():
    found = {}
    for namespace in ("kdqn_daemon", "nova_kdqn"):
        entry = importlib.metadata.entry_points(group="oslo.config.opts")[namespace]
        for group, options in entry.load()():
            defaults = found.setdefault(f"{namespace} {group}", {})
            defaults.update({option.dest: option.default for option in options})
    assert_holds(found, released("options"))
