"""Nova's filtering plus weighing when the plugin ranks first, with clusters and without.

python -m benchmarks.cluster_ablation [--hosts 200 1000 10000]
"""

import argparse
import time
from typing import Any

import numpy as np

from benchmarks import scheduler_speed
from benchmarks.scheduler_speed import KINDS, NUMA, Case
from kdqn_daemon.placement import clustering
from nova_kdqn import advice
from tools import daemon_thread
from tools.nova_handlers import CONF, Scheduler

ROUNDS = 30
PASSING = {"every cluster": len(KINDS), "two clusters": 2, "one cluster": 1}


def boots(hosts: list[Any], case: Case) -> np.ndarray:
    """Return the CPU time in ms, the daemon's included, by round and for each of the two."""
    with daemon_thread.running() as clustered, daemon_thread.running() as flat:
        nova = Scheduler(clustered.socket_path, case.filters)

        def boot(daemon: daemon_thread.DaemonThread, case: Case) -> float:
            CONF.set_override("socket_path", daemon.socket_path, "kdqn")
            states, spec = scheduler_speed.offered(hosts), scheduler_speed.request(case)
            began = time.process_time()
            assert nova.one_pass(states, spec)
            daemon.call("explain", server="")  # it records a decision after it has answered
            return 1000 * (time.process_time() - began)

        for daemon in (clustered, flat):
            boot(daemon, case._replace(wants=""))
        clustered.placer.lifecycle.use_clusters(clustering.fit(clustered.placer.fleet.hosts))
        return np.array([[boot(each, case) for each in (clustered, flat)] for _ in range(ROUNDS)])


def measure(size: int, title: str, passing: int, case: Case) -> None:
    """Each kind of host takes its turn to pass, since the ranking favours some."""
    hosts, medians = scheduler_speed.half_full_hosts(size), []
    for turn in range(len(KINDS) if passing < len(KINDS) else 1):
        for row, host in enumerate(hosts):
            host.hypervisor_type = case.wants if (row + turn) % len(KINDS) < passing else "other"
        medians.append(np.median(boots(hosts, case), axis=0))
    clustered, flat = np.mean(medians, axis=0)
    each = ", ".join(f"{first / second:.2f}" for first, second in medians)
    print(
        f"{size} hosts, {title}: {clustered:.1f} ms with clusters, {flat:.1f} without "
        f"({clustered / flat:.2f}; by turn {each})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[200, 1000, 10_000])
    for size in parser.parse_args().hosts:
        plain = Case(size, ROUNDS, wants="QEMU")
        for flavor, case in {
            "plain": plain,
            "NUMA": plain._replace(filters=NUMA, numa_nodes=2),
        }.items():
            for title, passing in PASSING.items():
                measure(size, f"{flavor}, {title} passing", passing, case)
    assert not advice.BREAKER.fallbacks


if __name__ == "__main__":
    main()
