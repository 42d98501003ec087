"""The time and memory of kdqn report on 30 days of a generated cloud, at 100 and 1,000 hosts.

python -m benchmarks.report_scale
"""

import argparse
import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.simulation import cases, workload
from tools.daemon_process import PROGRAMS

DAY, DAYS, RUNNING, REQUESTS, SERIES = 86400, 30, 20, 100, 200  # the servers are for each host
TYPES = [
    Host("", "", cores, resources.plain(2 * cores, 6144 * cores, 4000), idle, peak, zone=zone)
    for cores, idle, peak in ((48, 110, 380), (64, 120, 450))
    for zone in "abc"
]


def write(folder: Path, count: int) -> None:
    """The cloud is overcommitted, spread evenly and about half full, and it stays so."""
    random, hosts = np.random.default_rng(0), workload.fleet_of(TYPES, count)
    old, total = RUNNING * count, (RUNNING + REQUESTS) * count
    start = np.append(np.zeros(old), np.sort(random.uniform(1, DAYS * DAY, total - old)))
    lasts = (start == 0) | (random.random(total) < 0.3)
    vcpus = random.choice([1, 2, 4, 8], total, p=[0.3, 0.35, 0.25, 0.1])
    trace = cases.Trace(
        cases.objects([f"vm{n}" for n in range(total)]),
        start,
        start + random.exponential(np.where(lasts, 20 * DAY, 7200)),
        np.column_stack([vcpus, vcpus * random.choice([2048, 4096], total), 10.0 * vcpus]),
        cases.objects([f"p{n}" for n in random.zipf(1.3, total) % count]),
        random.integers(SERIES, size=total),
        host=cases.objects([hosts[n % count].name if n < old else "" for n in range(total)]),
    )
    usage = random.beta(2, 5, SERIES) * random.uniform(0.6, 1.4, (DAY // 300, SERIES))
    cases.write_fleet(folder / "fleet.csv", hosts)
    cases.write_trace(folder / "trace.csv", trace, with_usage=True)
    cases.write_usage(folder / "usage.csv", np.minimum(usage, 1))


def measure(folder: Path) -> tuple[float, float, float]:
    """Return the CPU seconds and the peak MB of all its processes, and the seconds that passed."""
    files = [f"--{name}={folder / name}.csv" for name in ("fleet", "trace", "usage")]
    command = [PROGRAMS / "kdqn", "report", *files, "--takeover=1", f"--out={folder}/report.html"]
    before, peak, process = os.times(), 0, psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_full_info().pss for p in [process, *process.children()]))
        time.sleep(1)
    assert not process.returncode
    spent = np.subtract(os.times(), before)
    return spent[2] + spent[3], peak / 2**20, spent[4]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[100, 1000])
    first = 0.0
    for hosts in parser.parse_args().hosts:
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch), hosts)
            cpu, megabytes, seconds = measure(Path(scratch))
        first = first or cpu
        print(
            f"{hosts:,} hosts, {REQUESTS * hosts:,} requests: {seconds:.0f} s, {megabytes:.0f} MB, "
            f"{cpu:.0f} s of CPU, which is {cpu / first:.1f} times the first"
        )
