"""The CPU time of kdqn failover and of a maintenance plan, over that of kdqn capacity.

python -m benchmarks.maintenance_scale
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import capacity_scale
from kdqn_daemon.simulation import exports, past

HOSTS, SERVERS_A_HOST, VCPUS = 1000, 20, 256
COMMANDS = ["capacity", "failover", "maintenance plan --all --hosts-at-once 50"]


def cpu_seconds(words: str, folder: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [Path(sys.executable).with_name("kdqn"), *words.split(), "--export", folder]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:  # its status is 1 also for what it finds
        sys.exit(done.stderr)
    print(*done.stderr.splitlines()[-2:], sep="\n", file=sys.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    history, first = capacity_scale.cloud(HOSTS, SERVERS_A_HOST, VCPUS), None
    with tempfile.TemporaryDirectory() as folder:
        exports.write(Path(folder), history, past.takeover_of(history))
        for words in COMMANDS:
            seconds = cpu_seconds(words, folder)
            first = first or seconds
            print(f"{words}: {seconds:.1f} s, {seconds / first:.2f} times the first", flush=True)


if __name__ == "__main__":
    main()
