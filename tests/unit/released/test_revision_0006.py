"""What commit 8b0d60a stored opens whole. make_0006.py says how data_0006/ was made."""

import contextlib
import dataclasses
import gzip
import json
import math
import sqlite3
from pathlib import Path

import pytest

from kdqn_daemon.cli import main
from kdqn_daemon.fleet.host import Status
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing import saved
from kdqn_daemon.simulation import cases, exports
from kdqn_daemon.store import history, hosts, models, moves, power, scaling
from tests.unit.released.test_release import assert_holds
from tests.unit.worker_fixtures import make_context
from tools import daemon_thread

DATA = Path(__file__).with_name("data_0006")
THEN, SERVER = 1_767_225_600, "00000000-0000-0000-0000-000000000001"


def released(name):
    return json.loads((DATA / f"{name}.json").read_text())


def facts(host):
    return dataclasses.asdict(host) | {"usable": host.is_usable, "cells": host.numa_nodes}


def tables(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {n: list(map(dict, connection.execute(f"SELECT * FROM {n}"))) for (n,) in names}


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """Yield a worker's context, and the rows that its database had before the upgrade."""
    folder = tmp_path_factory.mktemp("kdqn")
    with contextlib.closing(sqlite3.connect(folder / "kdqn.db")) as connection:
        connection.executescript(gzip.decompress((DATA / "kdqn.sql.gz").read_bytes()).decode())
    before = tables(folder / "kdqn.db")
    with daemon_thread.running() as daemon:
        context = make_context(folder, socket_path=daemon.socket_path)
        with context.database.writing():
            pass
        yield context, before


@pytest.fixture
def connection(upgraded):
    with upgraded[0].database.reading() as connection:
        yield connection


def test_every_row_outlasts_the_upgrade(upgraded):
    context, before = upgraded
    after = tables(Path(context.conf.state_path, "kdqn.db"))
    assert all(before.values())
    assert before["alembic_version"] == [{"version_num": "0006"}] != after["alembic_version"]
    for name in before.keys() - {"alembic_version", "shared_values"}:
        assert_holds(after[name], before[name], name)
    changed = [row["name"] for row in before["shared_values"] if row not in after["shared_values"]]
    assert changed == ["hosts"]


def test_hosts_keep_all_their_facts(upgraded, connection):
    (stored,) = (row["value"] for row in upgraded[1]["shared_values"] if row["name"] == "hosts")
    found = hosts.load(connection)
    for host, old in zip(found, json.loads(stored), strict=True):
        assert_holds(facts(host), old["facts"] | {"cells": old["numa_cells"]})
        assert (host.service, host.address) == (old["service"], old["address"])
    assert [host.status for host in found[1:4]] == [Status.UP, Status.ASLEEP, Status.DISABLED]


def test_servers_and_events_become_the_history(connection):
    found = history.load(connection)
    assert {(e.server.uuid, e.host, e.start - THEN, e.end - THEN) for e in found.allocations} == {
        (SERVER, "h0", 9, 600),
        (SERVER, "h1", 600, math.inf),
        ("gone", "h0", -99, 0),
        ("device", "gpu", -5000, math.inf),
        ("shelved", "h1", -400, 50),
        ("woken", "h0", -400, 50),
        ("woken", "h1", 500, math.inf),
    }
    device = found.by_server["device"][0].server
    assert (device.project, device.resources["VGPU"]) == ("red", 1)
    ((asked, time),) = found.rejections
    assert (asked.uuid, asked.project, asked.zone, time) == ("refused", "red", "east", THEN + 60)
    assert (asked.resources["VCPU"], found.now) == (32, THEN + 900)


def test_pauses_measurements_and_the_model_are_still_read(connection, tmp_path):
    assert moves.switches(connection).paused
    assert power.is_paused(connection)
    assert scaling.is_paused(connection, "web")
    assert (power.idle_watts(connection), power.watts(connection, THEN)) == (
        {"h2": 90},
        {"h0": 180},
    )
    assert hosts.usage(connection) == {"gpu": {"VGPU": 1}}
    assert list(hosts.busy_shares_since(connection, 0)) == [(THEN, {"h0": 0.5})]
    assert scaling.read_demand(connection, "web", THEN // 60, THEN // 60 + 1).tolist() == [2.5]
    (tmp_path / "model").write_bytes(models.content(connection, models.in_use(connection)))
    assert Model.load(tmp_path / "model").fingerprint == models.in_use(connection)


@pytest.mark.parametrize("command", released("results"))
def test_commands_give_the_same_results(upgraded, command, capsys, monkeypatch):
    monkeypatch.chdir(DATA)
    monkeypatch.setenv("KDQN_CONFIG_FILE", f"{upgraded[0].conf.state_path}/kdqn.conf")
    status, wanted = main.main([*command.split(), "-f", "json"]), released("results")[command]
    if rejection := "explain" in command and wanted["output"]["rejection"]:
        del rejection["gaps"]  # they speak of what that release could not know
    assert_holds({"status": status, "output": json.loads(capsys.readouterr().out)}, wanted)


def test_an_export_is_read_as_it_was():
    found, wanted = exports.read_history(DATA / "export"), released("export")

    origin = found.now - wanted["now"]

    def plain(server):
        return json.loads(json.dumps(server._asdict()))

    assert_holds([facts(host) for host in found.hosts], wanted["hosts"])
    assert_holds([plain(e.server) | {"name": e.name} for e in found.flavors], wanted["flavors"])
    stays = [*found.allocations, *((server, "", at, math.inf) for server, at in found.rejections)]
    for old in wanted["stays"]:
        old["server"]["uuid"] = old["server"]["uuid"].partition("~")[0]  # an earlier allocation
    assert_holds(
        [
            {"server": plain(server), "host": host, "start": start - origin, "end": end - origin}
            | {"flavor": server.flavor, "movable": not (server.held or server.opt_out)}
            for server, host, start, end in stays
        ],
        wanted["stays"],
    )
    assert set(wanted["gaps"]) <= set(found.gaps)
    case = cases.read_case(*(DATA / f"export/{name}.csv" for name in ("fleet", "trace", "usage")))
    assert case.usage.sum() == pytest.approx(wanted["usage"])


def test_a_plan_of_moves_is_read_as_it_was():
    lines = {line.server: line._asdict() for line in saved.read(DATA / "plan.csv")}
    assert list(lines) == ["apart-0", "old-0"]
    assert_holds(lines, released("plan"))
