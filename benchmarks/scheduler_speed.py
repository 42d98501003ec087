"""Nova's filtering plus weighing with and without the plugin, and the daemon's own latency.

python -m benchmarks.scheduler_speed
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement import placer
from kdqn_daemon.simulation import workload
from nova_kdqn import advice, client, describe, protocol, reports
from tools import daemon_process, nova_handlers

KINDS = [
    HostFacts("", "", 40, resources.plain(160, 196608, 2000)),
    HostFacts("", "", 64, resources.plain(256, 524288, 2000)),
    HostFacts("", "", 80, resources.plain(320, 393216, 8000)),
]
SIZE = Size(2, 4096, 20)
ROUNDS = {20: 1000, 1000: 40, 10_000: 5}
REQUESTS = placer.TIMED_REQUESTS


def half_full_hosts(count: int) -> list[Any]:
    random = np.random.default_rng(0)
    return [
        nova_handlers.host_state(host, [cpu, 1024 * cpu, 5 * cpu])
        for host in workload.fleet_of(KINDS, count)
        for cpu in [int(random.integers(0, 0.9 * host.size.vcpus))]
    ]


def milliseconds(work: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - began)


def round_trips(socket_path: str, hosts: list[Any], count: int) -> list[float]:
    """Time from the first byte sent to the last received."""
    (columns, _, locations, _), times = reports.of(nova_handlers.request_spec(SIZE), hosts), []
    for _ in range(count):
        request = describe.request(nova_handlers.request_spec(SIZE), hosts, 0)
        message = protocol.encode_request(request._replace(locations=locations), columns)
        times.append(milliseconds(client.exchange, socket_path, message, 10))
    return times


def resident_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measure(count: int) -> None:
    hosts = half_full_hosts(count)
    with daemon_process.running() as daemon:
        stock, ours = nova_handlers.Scheduler(), nova_handlers.Scheduler(daemon.socket_path)
        round_trips(daemon.socket_path, hosts, 3)
        daemon_process.wait_for(lambda: daemon.call("clusters"), "the clusters")
        # Until then the worker is loading its libraries, on a core that may share ours.
        daemon_process.wait_for(lambda: "leader" in daemon.call("status")["notes"], "the worker")
        times = [
            [
                milliseconds(work, hosts, nova_handlers.request_spec(SIZE))
                for work in (stock.order, ours.order, stock.get_weighed_hosts)
            ]
            for _ in range(ROUNDS[count])
        ]
        trip50, trip99 = np.percentile(round_trips(daemon.socket_path, hosts, REQUESTS), [50, 99])
        p50, p99 = daemon.call("status")["latency_ms"].values()
        memory = resident_mb(daemon.process.pid)
    without, with_plugin, weighers = np.median(times, axis=0)
    print(
        f"{count:6} hosts: stock {without:.2f} ms, with the plugin {with_plugin:.2f} ms "
        f"({with_plugin / without:.2f} of stock, {with_plugin - without:+.2f} ms); daemon p50 "
        f"{p50:.2f} ms, p99 {p99:.2f} ms (1/{weighers / p99:.1f} of the stock weighers' "
        f"{weighers:.1f} ms); round trip p50 {trip50:.2f} ms, p99 {trip99:.2f} ms; "
        f"peak {memory:.0f} MB; {advice.BREAKER.fallbacks} fallbacks"
    )


if __name__ == "__main__":
    for size in ROUNDS:
        measure(size)
