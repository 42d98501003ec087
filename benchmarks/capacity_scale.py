"""The time of kdqn capacity on a large export, beside that on a tenth of the cloud.

python -m benchmarks.capacity_scale [FOLDER]
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import Allocation, Flavor, History
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.simulation import exports, past

DAY, NOW, RUNS = 86400, 1.8e9, 5
KINDS = {"plain": {}, "ssd": {"aggregate": "rack-0"}, "numa": {"numa_nodes": 1}}
FLAVORS = [
    Flavor(f"{kind}-{cpus}-{gb}", Server("", resources.plain(cpus, cpus * gb * 1024, 20), **needs))
    for cpus in (1, 2, 4, 8, 16)
    for gb in (1, 2, 4)
    for kind, needs in KINDS.items()
]


def cloud(count: int, servers_a_host: int = 50, vcpus: int = 512) -> History:
    """It has 4 zones and 10 aggregates. A tenth of its servers are in groups."""
    random, hosts, stays = np.random.default_rng(0), [], []
    for row in range(count):
        name, size = f"kvm{row}", resources.plain(vcpus, vcpus * 2048, 4000)
        labels = {"zone": f"zone-{row % 4}", "aggregates": [f"rack-{row % 10}"]}
        facts = Host(name, name, vcpus // 4, size, **labels).with_numa_nodes(2)
        hosts.append(facts)
        allowed = [f for f in FLAVORS if f.server.aggregate in ("", *facts.aggregates)]
        for slot, choice in enumerate(random.integers(len(allowed), size=servers_a_host)):
            server = allowed[choice].server._replace(uuid=f"{name}-{slot}", project=f"p{choice}")
            if slot % 10 == 0:
                server = server._replace(group=f"{row // 4}-{slot}", policy="anti-affinity")
            start = NOW - int(random.uniform(0, 300 * DAY))
            stays.append(Allocation(server._replace(flavor=allowed[choice].name), name, start))
    return History(hosts, sorted(stays, key=lambda s: s.start), NOW - 30 * DAY, NOW, FLAVORS)


def seconds(folder: Path, *flags: str) -> tuple[float, float]:
    """Return the median time by the clock, and the mean time on a CPU."""
    command = [Path(sys.executable).with_name("kdqn"), "capacity", "--export", folder, *flags]
    times, before = [], resource.getrusage(resource.RUSAGE_CHILDREN)
    for _ in range(RUNS):
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return statistics.median(times), (sum(after[:2]) - sum(before[:2])) / RUNS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="to keep the large export in")
    with tempfile.TemporaryDirectory() as scratch:
        folder, first = Path(parser.parse_args().folder or scratch), None
        for count, flags in [(100, ""), (1000, ""), (1000, "--by aggregate --without kvm1,kvm2")]:
            history = cloud(count)
            exports.write(folder, history, past.takeover_of(history))
            clock, cpu = seconds(folder, *flags.split())
            first = first or cpu
            print(
                f"{count} hosts, {len(history.allocations)} servers {flags}: {clock:.1f} s, of "
                f"which {cpu:.1f} on a CPU; {cpu / first:.1f} times the first"
            )


if __name__ == "__main__":
    main()
