"""The serving process's own background work."""

import asyncio

from oslo_log import log

from kdqn_daemon.placement.cluster_memory import ClusterMemory
from kdqn_daemon.placement.placer import Placer

LOG = log.getLogger(__name__)

REFIT_CHECK_SECONDS = 0.2
MEASURE_SECONDS = 60


async def keep_clusters(placer: Placer, memory: ClusterMemory) -> None:
    """Refit, in another thread, whenever the inventory has changed."""
    lifecycle, fitted = placer.lifecycle, None
    while True:
        if placer.fleet.hosts is not fitted:
            fitted = placer.fleet.hosts
            try:
                lifecycle.use_clusters(await asyncio.to_thread(memory.fit, fitted))
                await asyncio.to_thread(memory.save)
            except Exception:
                LOG.exception("Clustering failed; the earlier clusters stay in use")
        await asyncio.sleep(REFIT_CHECK_SECONDS)


async def keep_load(placer: Placer) -> None:
    while True:
        await asyncio.sleep(MEASURE_SECONDS)
        placer.measure()
