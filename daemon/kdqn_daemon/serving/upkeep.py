"""The serving process's own background work."""

import asyncio
import contextlib
import subprocess
import sys
from collections.abc import Sequence

from oslo_log import log

from kdqn_daemon.placement import clustering
from kdqn_daemon.placement.placer import Placer

LOG = log.getLogger(__name__)

REFIT_CHECK_SECONDS = 0.2
MEASURE_SECONDS = 60
WORKER_RESTART_SECONDS = 5
WORKER_STOP_SECONDS = 10


async def keep_clusters(placer: Placer) -> None:
    """Refit, in another thread, whenever the inventory has changed."""
    ranker, fitted = placer.ranker, 0
    while True:
        if placer.inventory.changes != fitted:
            fitted = placer.inventory.changes
            try:
                clusters = await asyncio.to_thread(
                    clustering.fit, ranker.pool.hosts, ranker.clusters
                )
                ranker.set_clusters(clusters)
            except Exception:
                LOG.exception("Clustering failed; the earlier clusters stay in use")
        await asyncio.sleep(REFIT_CHECK_SECONDS)


async def keep_load(placer: Placer) -> None:
    while True:
        await asyncio.sleep(MEASURE_SECONDS)
        placer.inventory.measure(placer.clock())


async def keep_worker(argv: Sequence[str]) -> None:
    """Run the worker until cancelled. It also stops by itself if its standard input closes."""
    command = [sys.executable, "-m", "kdqn_daemon.worker.main", *argv]
    while True:
        try:
            worker = await asyncio.create_subprocess_exec(*command, stdin=subprocess.PIPE)
        except OSError as error:
            LOG.error("Cannot start the worker: %s", error)
        else:
            try:
                LOG.error("The worker ended with status %s; ranking goes on", await worker.wait())
            except asyncio.CancelledError:
                await _stop(worker)
                raise
        await asyncio.sleep(WORKER_RESTART_SECONDS)


async def _stop(worker: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        worker.terminate()
        try:
            await asyncio.wait_for(worker.wait(), WORKER_STOP_SECONDS)
        except TimeoutError:
            worker.kill()
            await worker.wait()
