"""Made data/, once, with the code of release 0.1.0. Later code must never rewrite it.

From a checkout of commit d1d145a:  PYTHONPATH=.:daemon python -P PATH/TO/make.py
"""

import contextlib
import gzip
import io
import json
import math
import os
import re
import shutil
import sqlite3
import tempfile
import uuid
from pathlib import Path
from unittest import mock

from kdqn_daemon.cloud.hosts import Host
from kdqn_daemon.learning.outcomes import Sighting
from kdqn_daemon.placement.facts import HostFacts, Size
from kdqn_daemon.service import app_planning

from kdqn_daemon import conf
from kdqn_daemon.apps import application, matching, sites
from kdqn_daemon.cli import main
from kdqn_daemon.placement.model import Model
from kdqn_daemon.store import applications, decisions, hosts, models, scaling, servers
from kdqn_daemon.store.database import Database
from nova_kdqn import client
from nova_kdqn import conf as plugin
from tests.unit.plugin import cloud
from tests.unit.workflows.test_reading import WFFORMAT
from tools import daemon_process, nova_handlers

SOURCE, DATA = Path.cwd(), Path(__file__).with_name("data")
THEN = 1_767_225_600.0  # 2026-01-01
SERVER = str(uuid.UUID(int=1))
CASE = "--model placement.npz --placements out.csv --usage usage.csv"
PLAIN = f"replay {CASE} --fleet fleet.csv --trace trace.csv"
SURVEY = "workflow plan survey.xml --nodes nodes.csv --schedule out.csv"
FROM_FILES = [
    *(f"{PLAIN} --strategy {name}" for name in ("auto", "capacity", "load", "energy", "sla")),
    f"replay {CASE} --fleet spreadsheet.csv --trace dates.csv.gz --strategy cost",
    "scale replay --load load.csv --boot-minutes 3 --sizes out.csv",
    "app plan app.yaml --sites sites.yaml --strategy cost=2,sla=1",
    f"{SURVEY} --method network --model workflow.npz",
    f"{SURVEY} --method heft",
    "workflow plan pair.json --nodes nodes.csv --started started.csv --method heft",
]
FROM_DATABASE = [f"explain {SERVER}", "model list", "scale status", "scale history", "app list"]
FROM_DATABASE += ["app show shop", "app plan twin.yaml --sites sites.yaml"]
KEYS_ONLY = ["status", "clusters", "goal", f"explain {SERVER}", "doctor --nova-config /dev/null"]
KEYS_ONLY += ["compare --fleet fleet.csv --trace trace.csv"]


def kdqn(command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main.main(command.split())
    return status, output.getvalue()


def unlike_hosts(fleet):
    """A tie between equal hosts is broken by rounding, which differs from one CPU to another."""
    hosts = (f"host-{n},{26 + 3 * n},{425984 + 20480 * n},1600,2,72,225,1.27\n" for n in range(6))
    return fleet.splitlines(keepends=True)[0] + "".join(hosts)


def write_samples():
    kdqn("generate . --hosts 6 --days 0.25 --seed 3 --overcommit 2")
    Path("fleet.csv").write_text(unlike_hosts(Path("fleet.csv").read_text()))
    for name in ("app.yaml", "sites.yaml", "groups.yaml", "survey.xml", "nodes.csv"):
        text = (SOURCE / "etc/kdqn/examples" / name).read_text()
        Path(name).write_text(text.replace("../../heat/", "/etc/kdqn/"))
    Path("twin.yaml").write_text(Path("app.yaml").read_text().replace("name: shop", "name: twin"))
    shutil.copy(SOURCE / "daemon/kdqn_daemon/placement/shipped.npz", "placement.npz")
    shutil.copy(SOURCE / "daemon/kdqn_daemon/workflows/network.npz", "workflow.npz")
    Path("pair.json").write_text(WFFORMAT + "\n")
    Path("started.csv").write_text("task,node,start,end\na,small,0,4\n")
    demand = (f"{n},{6 + 4 * math.sin(n / 20):.2f}\n" for n in range(120))
    Path("load.csv").write_text("minute,demand\n" + "".join(demand))
    usage = Path("usage.csv").read_text().splitlines(keepends=True)
    Path("usage.csv").write_text("".join(usage[:5]))
    fleet = Path("fleet.csv").read_text().replace(",", ";").replace(".", ",")
    Path("spreadsheet.csv").write_text(f"Hôtes\n\n{fleet.upper()}", "utf-16", newline="\r\n")
    rows = "".join(
        f"café-{n},2026-01-01T0{n}:00:00,2026-01-02T0{n}:30:00,{n},4096,20,{n}\n"
        for n in range(1, 9)
    )
    header = "VM,Start,End,vCPUs,Memory MB,Disk GB,Usage\n"
    Path("dates.csv.gz").write_bytes(gzip.compress((header + rows).encode("cp1252"), mtime=0))


def record_requests(daemon):
    """Return the decision about the first, which is a plain boot."""
    nova, exchange, messages = nova_handlers.Scheduler(daemon.socket_path), client.exchange, []

    def recording(path, message, timeout):
        messages.append((message, reply := exchange(path, message, timeout)))
        return reply

    fleet = [cloud.host(f"h{n}", 64, 256, used=(5 * n + 1, 23 * n + 4)) for n in range(8)]
    fleet[5].failed_builds, fleet[7].instances = 1, {"member": None}
    boots = {
        "energy": {},
        "load": {"project_id": "blue"},
        "capacity": {"num_instances": 3},
        "sla": {"instance_group": cloud.group("soft-affinity", ["member"])},
    }
    with mock.patch.object(client, "exchange", recording):
        for n, (strategy, fields) in enumerate(boots.items(), 1):
            server = str(uuid.UUID(int=n))
            spec = nova_handlers.request_spec(
                Size(4, 8192, 20), strategy, instance_uuid=server, **fields
            )
            nova.order(fleet, spec)
    for n, (request, reply) in enumerate(messages, 1):
        Path(f"request-{n}.bin").write_bytes(request)
        Path(f"request-{n}.json").write_bytes(reply + b"\n")
    return daemon.call("explain", server=SERVER)


def fill(options, decision):
    app = application.read_app("app.yaml")
    match = matching.Match("energy", "named", "the operator chose it")
    deployment = app_planning.plan(app, sites.read_sites("sites.yaml"), match)
    choice = matching.Choice(
        "shop", "", app.type, app.scenarios, app.technologies, app.replica, "energy"
    )
    node = decision["ranking"][0]["host"]
    facts = [HostFacts(f"h{n}", f"h{n}", 16, 64, 262144, 1000, 100, 300, 0.5) for n in range(8)]
    status = {"time": THEN, "size": 3, "wanted": 4, "demand": 2.5, "forecast": 3.25}
    status |= {"state": "out", "reason": "demand is rising"}
    Model.untrained(1).save("promoted.npz")
    model, content = Model.load("promoted.npz").fingerprint, Path("promoted.npz").read_bytes()
    os.remove("promoted.npz")
    with Database(options, migrate=True).writing() as connection:
        decisions.add(connection, "run", [decision | {"time": THEN}])
        hosts.save(connection, [Host(each, each.name, "127.0.0.1", True) for each in facts])
        hosts.add_usage(connection, int(THEN), {node: 0.5})
        running = Sighting(SERVER, THEN + 9, "blue", 16, 8192, 20, node, THEN + 9)
        gone = Sighting("gone", THEN, "blue", 2, 512, 1, node, THEN - 99, THEN, deleted=True)
        servers.record(connection, [running, gone])
        models.add(connection, models.Entry(model, THEN, "rival", 900, 300, 0.25, True), content)
        models.promote(connection, model)
        scaling.keep_groups(connection, ["web"])
        scaling.update(connection, "web", status=status, paused=True)
        scaling.add_demand(connection, int(THEN // 60), {"web": 2.5})
        scaling.add_decision(connection, "web", status)
        applications.save(connection, deployment)
        applications.add_choice(connection, choice, THEN)


def result(command):
    status, output = kdqn(f"{command} -f json")
    found = {"status": status, "output": json.loads(output)}
    if "out.csv" in command:
        found["written"] = Path("out.csv").read_text()
        os.remove("out.csv")
    return found


def keys(command):
    output = result(command)["output"]
    return list(output[0] if isinstance(output, list) else output)


def flags(text):
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text.partition("\n\n")[0])))


def dump(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    Path(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


os.chdir(DATA)
write_samples()
with daemon_process.running(f"[placement]\nmodel_path = {DATA}/placement.npz") as daemon:
    os.environ["KDQN_CONFIG_FILE"] = str(daemon.config)
    decision = record_requests(daemon)
    daemon_process.wait_for(lambda: daemon.call("clusters"), "clusters")
    dump("keys.json", {command: keys(command) for command in KEYS_ONLY})
with tempfile.TemporaryDirectory() as state:
    os.environ["KDQN_CONFIG_FILE"] = f"{state}/kdqn.conf"
    Path(state, "kdqn.conf").write_text(
        f"[DEFAULT]\nstate_path = {state}\nsocket_path = {state}/kdqn.sock\n"
        "[applications]\nhistory_days = 36500\n"
    )
    dump("from_files.json", {command: result(command) for command in FROM_FILES})
    fill(conf.load([f"--config-file={state}/kdqn.conf"]), decision)
    Path("kdqn.sql").write_text("\n".join(sqlite3.connect(f"{state}/kdqn.db").iterdump()) + "\n")
    dump("from_database.json", {command: result(command) for command in FROM_DATABASE})
dump("flags.json", {command: flags(kdqn(f"help {command}")[1]) for command in main.COMMANDS})
dump(
    "options.json",
    {
        f"{namespace} {group}": {option.dest: option.default for option in options}
        for namespace, module in [("kdqn_daemon", conf), ("nova_kdqn", plugin)]
        for group, options in module.list_opts()
    },
)
