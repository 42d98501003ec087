"""Connections to the clouds that groups and sites name."""

import threading
from collections.abc import Callable

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection

TIMEOUT_SECONDS = 20  # one dead site must not use up a whole cycle


class Clouds:
    """Logs in once for each entry of clouds.yaml and region. own gives the cloud with no name."""

    def __init__(self, own: Callable[[], Connection] | None = None) -> None:
        self._own = own
        self._connections: dict[tuple[str, str], Connection] = {}
        self._lock = threading.Lock()

    def get(self, name: str, region: str = "") -> Connection:
        with self._lock:
            if not name and self._own:
                return self._own()
            if (name, region) not in self._connections:
                with connection.translating(f"use the cloud {name!r}"):
                    self._connections[name, region] = openstack.connect(
                        cloud=name, region_name=region or None, api_timeout=TIMEOUT_SECONDS
                    )
            return self._connections[name, region]
