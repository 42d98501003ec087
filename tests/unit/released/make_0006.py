"""Made data_0006/, once, with the code of commit 8b0d60a. Later code must never rewrite it.

From a checkout of that commit:  PYTHONPATH=.:daemon python -P PATH/TO/make_0006.py
"""

import contextlib
import dataclasses
import gzip
import io
import json
import os
import shutil
import sqlite3
import tempfile
import uuid
from pathlib import Path

from kdqn_daemon.backends import app_planning
from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.nodes import Host

from kdqn_daemon import conf
from kdqn_daemon.apps import application, matching, sites
from kdqn_daemon.cli import main
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.outcomes import Event, Request, Sighting
from kdqn_daemon.placement import model
from kdqn_daemon.placement.tiers import ForSleep
from kdqn_daemon.power.changes import Change
from kdqn_daemon.rebalancing import moves as states
from kdqn_daemon.rebalancing import saved
from kdqn_daemon.simulation import cases, exports, past
from kdqn_daemon.store import (
    applications,
    decisions,
    hosts,
    models,
    moves,
    power,
    scaling,
    servers,
    values,
)
from kdqn_daemon.store.database import Database
from kdqn_daemon.workflows import network
from nova_kdqn import client, protocol
from tests.unit.export_fixtures import history, host, server, stay
from tools import daemon_process

DATA = Path(__file__).with_name("data_0006")
THEN = 1_767_225_600.0  # 2026-01-01
SERVER = str(uuid.UUID(int=1))
SMALL, LARGE = resources.plain(2, 4096, 20), resources.plain(4, 8192, 20)
COSTS = {"idle_watts": 100, "peak_watts": 300, "price_per_hour": 0.5}
FACTS = [
    *(host(f"h{n}", 16, 64, zone="east", **COSTS) for n in range(4)),
    host("gpu", 16, 64, {"VGPU": 2}, zone="west", aggregates=["fast"], traits=["CUSTOM_SSD"]),
]
SURVEY = "workflow plan ../data/survey.xml --nodes ../data/nodes.csv"
FROM_FILES = [f"{SURVEY} --method network --model workflow.npz"]
FROM_DATABASE = [f"explain {SERVER}", "explain refused", "model list", "scale history"]
FROM_DATABASE += ["app list", "app show shop", "rebalance history", "power history"]


def result(command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main.main([*command.split(), "-f", "json"])
    return {"status": status, "output": json.loads(output.getvalue())}


def dump(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    Path(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_export_and_plan():
    bound = {"zone": "west", "aggregate": "fast", "traits": ("CUSTOM_SSD",)}
    apart = {"group": "apart", "policy": "anti-affinity"}
    stays = [stay(server(1, 2, f"old-{n}", project="blue"), f"h{n}", 100) for n in range(4)]
    stays += [stay(server(2, 4, f"apart-{n}", **apart), f"h{n}", 3) for n in range(2)]
    stays += [
        stay(server(2, 4, "moved~1"), "h0", 3, 1),
        stay(server(2, 4, "moved"), "h1", 2, flavor="small"),
        stay(server(2, 4, "gone"), "h2", 2.5, 1),
        stay(server(2, 4, "held"), "h2", 1.5)._replace(movable=False),
        stay(server(2, 4, "device", {"VGPU": 1}, **bound), "gpu", 1),
        stay(server(32, 4, "refused"), "", 0.5),
    ]
    flavors = {"small": server(2, 4, ""), "device": server(2, 4, "", {"VGPU": 1}, **bound)}
    cloud = history(FACTS, stays, flavors, 4, ["h3"], ["A gap."])
    usage = [(int(cloud.now) - 300 * n, {"h0": 0.25, "h1": 0.5}) for n in range(1152, 0, -1)]
    exports.write(Path("export"), cloud, past.takeover_of(cloud, usage))
    read = exports.read_history("export")
    case = cases.read_case("export/fleet.csv", "export/trace.csv", "export/usage.csv")
    found = {
        "hosts": [dataclasses.asdict(each.facts) | {"usable": each.usable} for each in read.hosts],
        "stays": [each._asdict() | {"server": each.server._asdict()} for each in read.stays],
        "flavors": [each.server._asdict() | {"name": each.name} for each in read.flavors],
        "gaps": read.gaps,
        "now": read.now,
        "usage": float(case.usage.sum()),
    }
    dump("export.json", found)
    assert not result("rebalance plan --export export --strategy cost --out plan.csv")["status"]
    dump("plan.json", {line.server: line._asdict() for line in saved.read("plan.csv")})


def decision():
    names = ["h0", "h1", "h2"]
    columns = {f"capacity:{name}": [each] * 3 for name, each in FACTS[0].capacity.items()}
    columns |= {"cores": [16] * 3, "used:VCPU": [9, 4, 0], "used:MEMORY_MB": [9000, 4096, 0]}
    request = protocol.Request(SERVER, SMALL, names, names, 3, request_id="req-1", project="blue")
    with daemon_process.running("") as daemon:
        client.exchange(daemon.socket_path, protocol.encode_request(request, columns), 60)
        return daemon.call("explain", server=SERVER) | {"time": THEN}


def store_the_cloud(connection):
    nodes = [Host(e, e.name, "192.0.2.1", e.name != "h3", 2, e.name == "h2") for e in FACTS]
    hosts.save(connection, nodes)
    hosts.save_usage(connection, {"gpu": {"VGPU": 1}})
    hosts.add_busy_shares(connection, int(THEN), {"h0": 0.5})
    refused = Request(resources.plain(32, 4096, 1), "red", "east", 2, "req-2")
    for report in [
        Sighting(SERVER, THEN + 9, "blue", SMALL, "h0", THEN + 9),
        Sighting(SERVER, THEN + 600, "blue", SMALL, "h1", THEN + 9),
        Sighting("gone", THEN - 90, "blue", SMALL, "h0", THEN - 99),
        Sighting("gone", THEN, "blue", SMALL, "h0", THEN - 99, THEN, deleted=True),
        Sighting("device", THEN, "red", LARGE | {"VGPU": 1}, "gpu", THEN - 5000),
        Sighting("shelved", THEN - 50, "red", SMALL, "h1", THEN - 400),
        Sighting("shelved", THEN + 50, "red", SMALL, "h1", THEN - 400, THEN + 50),
        Sighting("woken", THEN - 50, "red", SMALL, "h0", THEN - 400),
        Sighting("woken", THEN + 50, "red", SMALL, "h0", THEN - 400, THEN + 50),
        Sighting("woken", THEN + 500, "red", SMALL, "h1", THEN - 400),
        Event("device", "build_failed", THEN - 5001, "h0"),
        Event("refused", "rejected", THEN + 60, request=refused),
        Event("device", "rejected", THEN + 70, request=Request(request_id="req-3", move=True)),
    ]:
        servers.record(connection, [report])
    values.put(connection, "polled_until", THEN + 900)
    values.put(connection, "aggregates", {})


def store_moves_and_power(connection):
    names = {each.uuid: each.name for each in FACTS}
    ends = [states.DONE, *states.FAULTS, states.SKIPPED, states.CANCELLED, states.RECORDED]
    origins = [moves.DAEMON, moves.APPLY, moves.DRAIN, moves.DRAIN_ALL]
    for n, state in enumerate(ends):
        move = states.Move(
            f"s{n}" if n else SERVER, "h0", "h1", 4096, states.PURPOSES[n % 5], "why"
        )
        moves.add(connection, [move], names, origins[n % 4], THEN + 500 + n)
        (record,) = moves.under_way(connection)
        moves.change(connection, record, state=state, sent=THEN + 550, ended=THEN + 600, note="so")
    moves.set_switches(connection, paused=True)
    values.put(connection, moves.STATUS, {"time": THEN, "state": "idle", "reason": "all is well"})
    cycle = ["chosen", "disabled", "stopping", "asleep", "waking", "starting", "awake", "failed"]
    last = 0
    for n, state in enumerate([*cycle, "released", "would sleep", "would wake", *cycle[:4]]):
        last = power.add(connection, Change(THEN + n, "h2", state, "why", "h2", "h2", "", last)).id
    power.save_for_sleep(connection, ForSleep({"h2"}, [Server("", SMALL)]), THEN)
    power.save_watts(connection, {"h0": 180}, THEN)
    power.save_idle_watts(connection, {"h2": 90}, ["h2"])
    values.put(connection, power.PAUSED, True)


def store_the_rest(connection):
    decisions.add(connection, "run", [decision()])
    app, match = application.read_app("../data/app.yaml"), matching.Match("energy", "named", "so")
    applications.save(
        connection, app_planning.plan(app, sites.read_sites("../data/sites.yaml"), match)
    )
    traits = app.type, app.scenarios, app.technologies, app.replica
    applications.add_choice(connection, matching.Choice("shop", "", *traits, "energy"), THEN)
    name = model.Model.load().fingerprint
    entry = models.Entry(name, THEN, "rival", 900, 300, 0.25, True)
    models.add(connection, entry, model.SHIPPED.read_bytes())
    models.promote(connection, name)
    status = {"time": THEN, "size": 3, "wanted": 4, "demand": 2.5, "forecast": 3.25}
    status |= {"state": "out", "reason": "demand is rising"}
    scaling.keep_groups(connection, ["web"])
    scaling.update(connection, "web", status=status, paused=True)
    scaling.add_demand(connection, int(THEN // 60), {"web": 2.5})
    scaling.add_decision(connection, "web", status)


os.chdir(DATA)
shutil.copy(network.SHIPPED, "workflow.npz")
with tempfile.TemporaryDirectory() as state:
    with daemon_process.running("") as asked:  # kdqn explain needs one for a refused boot
        os.environ["KDQN_CONFIG_FILE"] = f"{state}/kdqn.conf"
        Path(state, "kdqn.conf").write_text(
            f"[DEFAULT]\nstate_path = {state}\nsocket_path = {asked.socket_path}\n"
        )
        options = conf.load([f"--config-file={state}/kdqn.conf"])
        write_export_and_plan()
        with Database(options, migrate=True).writing() as connection:
            for fill in (store_the_cloud, store_moves_and_power, store_the_rest):
                fill(connection)
        dump("results.json", {command: result(command) for command in FROM_FILES + FROM_DATABASE})
    script = "\n".join(sqlite3.connect(f"{state}/kdqn.db").iterdump())
    Path("kdqn.sql.gz").write_bytes(gzip.compress(script.encode(), mtime=0))
