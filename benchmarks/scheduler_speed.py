"""Nova's filtering plus weighing, stock and in both modes, and the daemon's own latency.

python -m benchmarks.scheduler_speed [CASE...]
"""

import argparse
import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement import placer
from kdqn_daemon.simulation import workload
from nova_kdqn import advice, client, describe, protocol, reports
from tools import daemon_process, nova_handlers
from tools.nova_handlers import FilteringFirst, Scheduler

KINDS = [
    Host("", "", 40, resources.plain(160, 196608, 2000)),
    Host("", "", 64, resources.plain(256, 524288, 2000)),
    Host("", "", 80, resources.plain(320, 393216, 8000)),
]
SIZE = Size(2, 4096, 20)
NUMA = ("NUMATopologyFilter",)


class Case(NamedTuple):
    hosts: int
    rounds: int
    filters: Sequence[str] = ()  # beside Nova's usual five
    numa_nodes: int = 0
    wants: str = ""  # a hypervisor type; one host in 100 is "rare"


CASES = {
    "plain": Case(1000, 40),
    "plain-with-numa-filter": Case(1000, 15, NUMA),
    "numa": Case(1000, 15, NUMA, numa_nodes=2),
    "none-plain": Case(1000, 40, wants="none"),
    "none-numa": Case(1000, 15, NUMA, numa_nodes=4),
    "rare": Case(1000, 40, wants="rare"),
    "small": Case(20, 300),
    "small-numa": Case(20, 100, NUMA, numa_nodes=2),
    "large": Case(10_000, 5),
}


def half_full_hosts(count: int) -> list[Any]:
    random = np.random.default_rng(0)
    return [
        nova_handlers.host_state(
            host, [cpu, 1024 * cpu, 5 * cpu], hypervisor_type="rare" if row % 100 == 99 else "QEMU"
        )
        for row, host in enumerate(workload.fleet_of(KINDS, count))
        for cpu in [int(random.integers(0, 0.9 * host.size.vcpus))]
    ]


def offered(hosts: Sequence[Any]) -> Sequence[Any]:
    """As in Nova, each request has host states of its own."""
    return nova_handlers.offer([copy.copy(host) for host in hosts], resources.plain(*SIZE))


def request(case: Case) -> Any:
    size = SIZE._replace(vcpus=max(SIZE.vcpus, case.numa_nodes))
    fields = nova_handlers.numa_request(size, case.numa_nodes) if case.numa_nodes else {}
    spec = nova_handlers.request_spec(size, **fields)
    if case.wants:
        spec.flavor.extra_specs["capabilities:hypervisor_type"] = case.wants
    return spec


def milliseconds(daemon: Any, work: Callable[..., Any], *arguments: Any) -> list[float]:
    """Return the time by the clock, and that of this process and the daemon on a CPU."""

    def on_a_cpu() -> float:
        daemon.call("explain", server="")  # it records a decision after it has answered
        nanoseconds = Path(f"/proc/{daemon.process.pid}/schedstat").read_text().split()[0]
        return int(nanoseconds) / 1e9

    first, second = on_a_cpu(), on_a_cpu()
    began = np.array([time.perf_counter(), time.process_time()])
    work(*arguments)
    taken = np.array([time.perf_counter(), time.process_time()]) - began
    taken[1] += max(on_a_cpu() - second - (second - first), 0)
    return (1000 * taken).tolist()


@contextmanager
def warm_daemon(hosts: Sequence[Any]) -> Iterator[daemon_process.Daemon]:
    with daemon_process.running() as daemon:
        Scheduler(daemon.socket_path).one_pass(offered(hosts), nova_handlers.request_spec(SIZE))
        daemon_process.wait_for(lambda: daemon.call("clusters"), "the clusters")
        # Until then the worker is loading its libraries, on a core that may share ours.
        daemon_process.wait_for(lambda: "leader" in daemon.call("status")["notes"], "the worker")
        yield daemon
    assert not advice.BREAKER.fallbacks


def schedulers(daemon: Any, filters: Sequence[str] = ()) -> dict[str, Scheduler]:
    return {
        "stock": Scheduler(None, filters),
        "filters first": FilteringFirst(daemon.socket_path, filters),
        "ranks first": Scheduler(daemon.socket_path, filters),
    }


def show(title: str, names: Sequence[str], times: Any) -> None:
    """times is by round, scheduler and kind of time. The first scheduler is stock."""
    stock, *others = np.median(times, axis=0)
    parts = [
        f"{name} {ours[0]:.1f} ({ours[0] / stock[0]:.3f}; CPU {ours[1] / stock[1]:.3f})"
        for name, ours in zip(names[1:], others, strict=True)
    ]
    print(f"{title}, in ms: stock {stock[0]:.1f}, {', '.join(parts)}", flush=True)


def round_trips(socket_path: str, hosts: Sequence[Any], count: int) -> list[float]:
    """Time from the first byte sent to the last received, in ms."""
    (columns, _, locations, _), times = reports.of(nova_handlers.request_spec(SIZE), hosts), []
    for _ in range(count):
        asked = describe.request(nova_handlers.request_spec(SIZE), hosts, 0)
        message = protocol.encode_request(asked._replace(locations=locations), columns)
        began = time.perf_counter()
        client.exchange(socket_path, message, 10)
        times.append(1000 * (time.perf_counter() - began))
    return times


def latency(daemon: daemon_process.Daemon, hosts: Sequence[Any]) -> str:
    round_trips(daemon.socket_path, hosts, placer.TIMED_REQUESTS)
    p50, p99 = daemon.call("status")["latency_ms"].values()
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    return f"the daemon alone: p50 {p50:.2f} ms, p99 {p99:.2f} ms, peak {peak:.0f} MB"


def measure(name: str, case: Case) -> None:
    hosts = half_full_hosts(case.hosts)
    with warm_daemon(hosts) as daemon:
        novas = schedulers(daemon, case.filters)
        times = [
            [
                milliseconds(daemon, nova.one_pass, offered(hosts), request(case))
                for nova in novas.values()
            ]
            for _ in range(case.rounds)
        ]
        show(f"{name}, {case.hosts} hosts", list(novas), times)
        if not (case.filters or case.wants):
            print(f"  {latency(daemon, hosts)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    for chosen in parser.parse_args().cases or CASES:
        measure(chosen, CASES[chosen])
