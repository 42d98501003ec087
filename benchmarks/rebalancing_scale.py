"""The time and memory of kdqn rebalance plan on a large export, and on ten times that.

python -m benchmarks.rebalancing_scale [HOSTS...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kdqn_daemon.files import tables
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import Allocation, Flavor, History, Rejection, in_order
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.simulation import exports, past

SERVERS_A_HOST, DAY, NOW = 20, 86400, 1.8e9
FLAVORS = [
    Flavor(f"c{cpus}", Server("", resources.plain(cpus, cpus * 2048, 20)))
    for cpus in (1, 2, 4, 8, 112)
]
PLANS = (
    "--strategy energy",
    "--strategy capacity",
    "--strategy sla",
    "--strategy auto",
    "--room-for 10 c112",
)


def cloud(count: int) -> History:
    """It is spread over 4 zones, so that the largest flavor fails. A tenth are in groups."""
    random, hosts, stays = np.random.default_rng(0), [], []
    for row in range(count):
        name, size = f"kvm{row}", resources.plain(128, 2**18, 4000)
        facts = Host(name, name, 48, size, 100 + row % 3 * 20, 400, zone=f"zone-{row % 4}")
        hosts.append(facts)
        for slot, choice in enumerate(random.choice(4, SERVERS_A_HOST, p=[0.4, 0.3, 0.2, 0.1])):
            server = FLAVORS[choice].server._replace(uuid=f"{name}-{slot}", project=f"p{row % 97}")
            if slot % 10 == 0:
                server = server._replace(group=f"{row // 4}-{slot}", policy="anti-affinity")
            start = NOW - int(random.uniform(0, 300 * DAY))
            stays.append(Allocation(server._replace(flavor=FLAVORS[choice].name), name, start))
    big, times = FLAVORS[-1].server._replace(flavor="c112"), NOW - random.integers(DAY, size=100)
    failed = [Rejection(big._replace(uuid=f"big{n}"), t) for n, t in enumerate(sorted(times))]
    return History(hosts, in_order(stays), NOW - 7 * DAY, NOW, FLAVORS, rejections=failed)


def write(folder: Path, history: History) -> None:
    """Every vCPU is four fifths busy, which overloads the fuller hosts."""
    exports.write(folder, history, past.takeover_of(history))
    trace = tables.read_table(folder / exports.TRACE, ["vm"])
    header = (folder / exports.TRACE).read_text().partition("\n")[0].split(",")
    columns = {name: trace.text(name) for name in header} | {"usage": ["0"] * len(trace)}
    tables.write_table(folder / exports.TRACE, list(columns), zip(*columns.values(), strict=True))
    tables.write_table(folder / exports.USAGE, ["0"], [[80]])


def measure(folder: Path, flags: str) -> str:
    kdqn = Path(sys.executable).with_name("kdqn")
    command = [kdqn, "rebalance", "plan", "--export", folder, *flags.split(), "-f", "json"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        moves = json.load(child.stdout)["moves"]
        used = os.wait4(child.pid, 0)[2]
    return (
        f"{len(moves)} moves in {time.perf_counter() - began:.1f} s, of which "
        f"{used.ru_utime + used.ru_stime:.1f} on a CPU; {used.ru_maxrss / 1024:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="*", type=int, default=[1000, 10_000])
    for count in parser.parse_args().hosts:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), cloud(count))
            for flags in PLANS:
                print(f"{count} hosts, {flags}: {measure(Path(folder), flags)}", flush=True)


if __name__ == "__main__":
    main()
