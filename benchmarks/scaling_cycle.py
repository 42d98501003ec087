"""A real daemon's cycle over 500 groups, and what it does to the latency of placement.

python -m benchmarks.scaling_cycle

Heat and Prometheus are stand-ins, in a process of their own; each call to Heat takes 50 ms. Every
group has 10 members and 15 days of history, and one in twenty needs a resize in each cycle.
"""

import json
import multiprocessing
import os
import re
import time
from multiprocessing.connection import Connection

import numpy as np
import psutil

from benchmarks import scaling_loads, scheduler_speed
from benchmarks.stand_ins import StandIns
from kdqn_daemon import conf
from kdqn_daemon.scaling import groups
from kdqn_daemon.store import scaling as store
from kdqn_daemon.store.database import Database
from kdqn_daemon.worker.scaled_group import HISTORY_MINUTES, STATE_VERSION
from tools import daemon_process

NAMES = [f"group-{index}" for index in range(500)]
CYCLES = 3
HOSTS = 1000


def serve(parent: Connection) -> None:
    os.nice(19)  # the real ones would not take this machine's cores
    cloud = StandIns(heat_seconds=0.05)
    stacks = [cloud.add(name, size=10, load=0.74) for name in NAMES]
    parent.send(cloud.options())
    while True:
        for stack in stacks[parent.recv() :: 20]:
            stack.load = dict.fromkeys(stack.members, 1)
        parent.send(sum(len(stack.requests) for stack in stacks))


def prepare(daemon: daemon_process.Daemon, options: str) -> Database:
    """Leave the files and the database as a daemon that has run for 15 days would."""
    usual = {"resource": "replicas", "parameter": "size", "max_size": 50, "min_size": 10}
    body = json.dumps({"groups": {name: usual | {"stack": name} for name in NAMES}})
    (daemon.folder / "groups.yaml").write_text(body)
    daemon.configure(f"{options}[scaling]\ngroups_file = {daemon.folder}/groups.yaml")
    database = Database(conf.load([f"--config-file={daemon.config}"]), migrate=True)
    past = 8 + scaling_loads.generate(days=15)["small"] / 5
    minute = int(time.time() // 60) - 1
    with database.writing() as connection:
        store.keep_groups(connection, NAMES)
        for name, group in groups.parse_groups(body, "").items():
            state = {"target": vars(group.target), "source": vars(group.source), "minute": minute}
            store.update(connection, name, state=state | {"version": STATE_VERSION})
            store.replace_demand(connection, name, minute - HISTORY_MINUTES, past)
    return database


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
    hosts, probes, cycles = scheduler_speed.half_full_hosts(HOSTS), [], {}
    with daemon_process.running() as daemon:
        daemon.stop()
        database = prepare(daemon, ours.recv())
        daemon.start()
        while len(cycles) < CYCLES + 1:
            for _ in range(20):
                time.sleep(0.02)
                probes.append(
                    (time.time(), *scheduler_speed.round_trips(daemon.socket_path, hosts, 1))
                )
            with database.reading() as connection:
                began = connection.scalar(
                    store.GROUPS.select().with_only_columns(store.GROUPS.c.status)
                ).get("time")
            if began and began not in cycles:
                time.sleep(1.5)  # the note follows within a second
                note = daemon.call("status")["notes"]["scaling"]
                cycles[began] = float(re.findall(r"took ([\d.]+)", note)[0])
                ours.send(len(cycles))
                (worker,) = psutil.Process(daemon.process.pid).children()
                used = (
                    f"{sum(worker.cpu_times()[:2]):.0f} CPU s, {worker.memory_info().rss >> 20} MB"
                )
                print(f"{note}; so far {ours.recv()} resizes, {used}", flush=True)
    at, latency = np.array(probes).T
    busy = [(began <= at) & (at <= began + seconds) for began, seconds in cycles.items()]
    resting = ~np.any(busy, axis=0) & (at > min(cycles))
    spans = {
        "at rest": resting,
        "in the first cycle": busy[0],
        "in later ones": np.any(busy[1:], 0),
    }
    for name, span in spans.items():
        p50, p99 = np.percentile(latency[span], [50, 99])
        print(f"Ranking {HOSTS} hosts {name}: p50 {p50:.2f} ms, p99 {p99:.2f} ms (n={span.sum()})")


if __name__ == "__main__":
    main()
