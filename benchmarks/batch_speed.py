"""A multi-create through Nova's own loop, stock and in both modes. Claims cost nothing here.

python -m benchmarks.batch_speed [--hosts 100 300 1000] [--servers 10 100 1000]
"""

import argparse
import itertools
import uuid
from typing import Any

import numpy as np

from benchmarks import scheduler_speed
from benchmarks.scheduler_speed import SIZE
from tools import nova_handlers

PASSES = 200  # a small batch is repeated until it has made about so many


def boot(daemon: Any, nova: nova_handlers.Scheduler, hosts: list[Any], count: int) -> list[float]:
    free = {
        host.uuid: np.array(
            [host.vcpus_total * host.cpu_allocation_ratio - host.vcpus_used, host.free_ram_mb]
        )
        for host in hosts
    }

    def claim(candidate: Any) -> bool:
        servers.append(spec.instance_uuid)
        (host,) = candidate["allocations"]
        free[host] -= SIZE[:2]
        return bool(free[host].min() >= 0)

    def select() -> None:
        assert nova_handlers.Manager(nova).select(states, spec, claim)

    servers: list[str] = []
    states = scheduler_speed.offered(hosts)
    spec = nova_handlers.request_spec(SIZE, num_instances=count)
    times = scheduler_speed.milliseconds(daemon, select)
    # Or the next scheduler would find this batch still booked.
    daemon.call("servers_gone", servers=[{"uuid": each, "ended": 0} for each in set(servers)])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, nargs="+", default=[100, 300, 1000])
    parser.add_argument("--servers", type=int, nargs="+", default=[10, 100, 1000])
    args = parser.parse_args()
    for size, count in itertools.product(args.hosts, args.servers):
        hosts = scheduler_speed.half_full_hosts(size)
        for number, host in enumerate(hosts):  # Nova's selections check that these are UUIDs
            host.uuid, host.cell_uuid = str(uuid.UUID(int=1 + number)), str(uuid.UUID(int=0))
        with scheduler_speed.warm_daemon(hosts) as daemon:
            novas = scheduler_speed.schedulers(daemon)
            times = [
                [boot(daemon, nova, hosts, count) for nova in novas.values()]
                for _ in range(max(PASSES // count, 1))
            ]
        scheduler_speed.show(f"{count} servers on {size} hosts", list(novas), times)


if __name__ == "__main__":
    main()
