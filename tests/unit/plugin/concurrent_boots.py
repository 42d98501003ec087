"""Run as a program: python -m ... SOCKET threads|eventlet|fork. Prints each boot's host."""

import sys

if sys.argv[2] == "eventlet":
    import eventlet

    eventlet.monkey_patch()

import copy
import multiprocessing.pool

from tests.unit.plugin.cloud import SMALL, host
from tools.nova_handlers import Scheduler, request_spec

nova = Scheduler(sys.argv[1])
hosts = [host(f"h{n}", 256, 512) for n in range(6)]


def boot(_):
    spec = request_spec(SMALL, "load")
    return spec.instance_uuid, nova.order([*map(copy.copy, hosts)], spec)[0].host


if sys.argv[2] == "fork":
    results = [boot(0)]  # the parent has used the plugin before it forks
    with multiprocessing.get_context("fork").Pool(3) as pool:
        results += pool.map(boot, range(11), chunksize=1)
elif sys.argv[2] == "eventlet":
    results = list(eventlet.GreenPool(64).imap(boot, range(192)))
else:
    results = multiprocessing.pool.ThreadPool(64).map(boot, range(192), chunksize=1)
for result in results:
    print(*result)
