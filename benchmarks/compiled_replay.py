"""What the hand-written LLVM of learning/compiled/lanes.py gains over plain numba.

    python -m benchmarks.compiled_replay

Plain numba gets the same source, with one host in place of sixteen, and may reorder its sums.
"""

import concurrent.futures
import multiprocessing
import os
import sys
import tempfile
import time
import types

import numba
import numpy as np

from kdqn_daemon.placement.formulas import FEATURES

CLOUDS = {"20 hosts": 20, "60 hosts": 60, "200 hosts": 200}


def plain_lanes() -> types.ModuleType:
    inline = numba.njit(error_model="numpy", forceinline=True, fastmath=True, _nrt=False)

    @inline
    def store(array, offset, value):
        array.flat[offset] = value

    # numba cannot loop over a tuple of mixed types, so each row gets a line.
    lines, made = (f"    array[{row}] = rows[{row}]" for row in range(len(FEATURES))), {}
    exec("\n".join(["def store_all(array, rows):", *lines]), made)
    store_all = inline(made["store_all"])

    module, same = types.ModuleType("lanes"), inline(lambda value: np.float64(value))
    load = inline(lambda array, offset: array.flat[offset])
    vars(module).update(WIDTH=1, inline=inline, load=load, store=store, store_all=store_all)
    vars(module).update(fill=same, highest=inline(lambda value: np.float32(value)), total=same)
    return module


def measure(is_plain: bool, cache: str) -> list[tuple[float, float]]:
    """Return the CPU seconds of the best of three replays, and the kWh, for each cloud."""
    if is_plain:
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = cache
        sys.modules["kdqn_daemon.learning.compiled.lanes"] = plain_lanes()
    from kdqn_daemon.learning import episodes
    from kdqn_daemon.learning.compiled import kernel
    from kdqn_daemon.placement.model import Model
    from kdqn_daemon.simulation import workload

    found, model = [], Model.load()
    for hosts in CLOUDS.values():
        episode, seconds = episodes.prepare(workload.generate(1, hosts=hosts, days=2)), []
        for _ in range(3):
            began = time.process_time()
            run = kernel.run(episode, model, "auto")
            seconds.append(time.process_time() - began)
        found.append((min(seconds), run.metrics.kwh))
    return found


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as cache,
        concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as fresh,
    ):
        lanes, plain = fresh.map(measure, [False, True], [cache] * 2)
    for label, (ours, kwh), (theirs, their_kwh) in zip(CLOUDS, lanes, plain, strict=True):
        print(f"{label}: plain numba takes {theirs / ours:.1f} times as long", end="; ")
        print(f"{their_kwh:.0f} kWh beside {kwh:.0f}")


if __name__ == "__main__":
    main()
