"""Ranking's latency while kdqn-api is flooded, against its latency at rest.

    python -m tools.cloud run python -m benchmarks.api_flood

The local cloud gives the real Keystone. The daemon and the API are the benchmark's own, with
made-up hosts. The flood is paused and resumed in turn, so that both halves meet the same noise.
"""

import collections
import contextlib
import dataclasses
import http.client
import itertools
import multiprocessing
import os
import subprocess
import threading
import time
from typing import Any

import numpy as np
import psutil

from kdqn_daemon import conf
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import Allocation, Flavor, History
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.serving import control, messages
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.simulation import workload
from kdqn_daemon.store import history
from kdqn_daemon.store.database import Database
from tools import daemon_process
from tools.cloud import config, contents, layout, processes

HOSTS, ROUNDS, REQUESTS, PAUSE_SECONDS = 1000, 12, 300, 0.01
CLIENTS, PORT = 16, 19799
KINDS = [
    Host("", "", 40, resources.plain(160, 196608, 2000)),
    Host("", "", 64, resources.plain(256, 524288, 2000)),
    Host("", "", 80, resources.plain(320, 393216, 8000)),
]
FLAVORS = [Flavor(f"m{n}", Server("", resources.plain(n, 4096 * n, 20))) for n in (1, 2, 4, 8)]


def api_options(port: int = layout.PORTS["kdqn-api"]) -> str:
    shared: Any = config.TEMPLATES.get_template("shared.j2").module
    return f"[api]\nport = {port}\n{shared.authtoken()}\n"


def fill(daemon: daemon_process.Daemon, count: int) -> None:
    """Give a daemon that has no cloud some hosts in four zones, with about 10 servers on each."""
    random, now = np.random.default_rng(0), time.time()
    hosts = [
        dataclasses.replace(host, zone=f"zone-{4 * row // count + 1}")
        for row, host in enumerate(workload.fleet_of(KINDS, count))
    ]
    running = [
        Allocation(FLAVORS[n % 4].server._replace(uuid=f"{host.name}-{n}"), host.uuid, now - 86400)
        for host in hosts
        for n in range(random.integers(21))
    ]
    database = Database(conf.load([f"--config-file={daemon.config}"]))

    def stored() -> bool:
        with contextlib.suppress(KdqnError), database.writing() as connection:
            history.save(
                connection, History(hosts, running, 0, now, FLAVORS), History((), (), 0, 0)
            )
            return True
        return False

    daemon_process.wait_for(stored, "the database")
    arrivals = [messages.Arrival(s.uuid, s.resources, "", at, host) for s, host, at, _ in running]
    control.ask(daemon.socket_path, Commands.set_hosts, hosts)
    control.ask(daemon.socket_path, Commands.servers_placed, arrivals)
    busy = {host.uuid: float(random.beta(1.5, 1.8)) for host in hosts[: -count // 50]}
    control.ask(daemon.socket_path, Commands.set_load, busy)


def flood(token: str, counts: Any, stop: Any) -> None:
    os.nice(19)  # it stands for other machines
    answers = collections.Counter[object]()
    asks = [
        *(("GET", f"/v1/{p}", token, None) for p in ("hosts", "status", "capacity", "failover")),
        ("POST", "/v1/rebalancing/preview", token, b'{"asked": {}}'),
        ("POST", "/v1/power/pause", token, bytes(2**20)),
        ("GET", "/v1/hosts", "", None),
    ]

    def ask(first: int) -> None:
        for method, path, its_token, body in itertools.islice(itertools.cycle(asks), first, None):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORT)) as client:
                headers = {"X-Auth-Token": its_token, "Content-Type": "application/json"}
                with contextlib.suppress(OSError):  # it is refused before its body is all sent
                    client.request(method, path, body, headers)
                try:
                    (response := client.getresponse()).read()
                    answers[response.status] += 1
                except (OSError, http.client.HTTPException):
                    answers["cut off"] += 1

    for number in range(CLIENTS):
        threading.Thread(target=ask, args=[number], daemon=True).start()
    stop.wait()
    counts.put(dict(answers))


def main() -> None:
    from benchmarks import scheduler_speed

    states, times = scheduler_speed.half_full_hosts(HOSTS), collections.defaultdict(list)
    with daemon_process.running(api_options(PORT)) as daemon, contextlib.ExitStack() as stack:
        fill(daemon, HOSTS)
        argv = [daemon_process.PROGRAMS / "kdqn-api", "--config-file", daemon.config]
        api = stack.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL))
        stack.callback(api.terminate)
        daemon_process.wait_for(lambda: processes.listens(PORT), "the API")
        counts, stop = multiprocessing.Queue(), multiprocessing.Event()
        token = contents.connect().auth_token
        client = multiprocessing.Process(target=flood, args=[token, counts, stop], daemon=True)
        client.start()
        scheduler_speed.round_trips(daemon.socket_path, states, 200)
        for _ in range(ROUNDS):
            server = psutil.Process(api.pid)
            family = [psutil.Process(client.pid), server, *server.children()]
            for half, switch in (("at rest", "suspend"), ("in a flood", "resume")):
                for each in filter(psutil.Process.is_running, family):
                    getattr(each, switch)()
                for _ in range(REQUESTS):
                    time.sleep(PAUSE_SECONDS)
                    times[half] += scheduler_speed.round_trips(daemon.socket_path, states, 1)
        stop.set()
        print("The API's answers:", counts.get())
    for half, milliseconds in times.items():
        p50, p99 = np.percentile(milliseconds, [50, 99])
        print(f"{half:12} p50 {p50:.2f} ms, p99 {p99:.2f} ms, over {len(milliseconds)} requests")
    rest, flooded = (np.percentile(each, 99) for each in times.values())
    print(f"p99 in a flood is {flooded / rest:.2f} of that at rest")


if __name__ == "__main__":
    main()
