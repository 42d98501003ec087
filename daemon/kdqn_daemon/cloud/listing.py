"""Nova's servers, kept between reads, since listing them all takes minutes on a large cloud."""

import time
from typing import Any

from openstack.connection import Connection

from kdqn_daemon import progress
from kdqn_daemon.cloud import connection, history, movable, servers

OVERLAP_SECONDS = 120  # Nova's clock may differ from ours


class Listing:
    def __init__(self, cloud: Connection, whole_every: float) -> None:
        self._cloud, self._whole_every = cloud, whole_every
        self._servers: dict[str, dict[str, Any]] = {}
        self._whole_at = self._read_at = -float("inf")

    def read(self, since: float) -> dict[str, dict[str, Any]]:
        """Return the servers that exist, and those deleted since then. Raises CloudError."""
        now = time.time()
        is_whole = not 0 <= now - self._whole_at < self._whole_every
        found = {} if is_whole else dict(self._servers)
        with connection.translating("find Nova's version"):
            version = connection.newest_microversion(self._cloud.compute, history.MICROVERSIONS)
        for changed in [None, since] if is_whole else [self._read_at - OVERLAP_SECONDS]:
            pages = servers.pages(self._cloud, changed, microversion=version)
            for page in progress.track(pages, "Servers", unit="page"):
                found.update({server["id"]: _slim(server) for server in page})
        self._servers, self._read_at = found, now
        self._whole_at = now if is_whole else self._whole_at
        return found


def _slim(server: servers.Server) -> dict[str, Any]:
    ours = {key: text for key, text in server.get("metadata", {}).items() if key == movable.KEY}
    return history.essentials(server) | {"metadata": ours}
