"""The time to copy a large fleet for a what-if, beside the time to build it.

python -m benchmarks.fleet_copy
"""

import gc
import timeit

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.simulation import workload

HOSTS, SERVERS = 1000, 20_000
KIND = Host("", "", 64, resources.plain(256, 524288, 2000))


def build(projects: int) -> Fleet:
    fleet, size = Fleet(workload.fleet_of([KIND], HOSTS)), resources.plain(2, 4096, 20)
    for number in range(SERVERS):
        server = Server(
            f"vm-{number}", size, f"project-{number % projects}", group=f"{number // 4}"
        )
        fleet.place(server, number * 7 % (HOSTS - 3), 0, 0.5)
    return fleet


def measure(projects: int) -> None:
    building = timeit.timeit(lambda: build(projects), number=1)
    times = sorted(timeit.repeat(build(projects).copy, gc.enable, number=1, repeat=21))
    median = times[len(times) // 2]
    print(
        f"{projects} projects: a copy takes {1000 * median:.1f} ms, and at most "
        f"{1000 * times[-1]:.1f}; that is 1/{building / median:.0f} of building it"
    )


if __name__ == "__main__":
    for count in (500, SERVERS):
        measure(count)
