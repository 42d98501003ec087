"""Clusters whose labels outlast a restart, and agree between controllers."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import pydantic
from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.fleet.host import Cluster, Host
from kdqn_daemon.placement import clustering, profiles
from nova_kdqn import protocol

LOG = log.getLogger(__name__)


class _Known(pydantic.BaseModel):
    label: str
    # Only Nova's requests tell of these, and of a pool only while it has a free device.
    cells: pydantic.NonNegativeInt
    pools: dict[str, pydantic.NonNegativeInt]


_FILE = pydantic.TypeAdapter(dict[str, _Known])  # by host UUID


class ClusterMemory:
    """prefix is that of the published aggregates."""

    def __init__(self, state_path: str, prefix: str) -> None:
        self._file, self._prefix = Path(state_path, "clusters.json"), prefix
        self._known: dict[str, _Known] = {}
        try:
            self._known = _FILE.validate_json(self._file.read_bytes())
        except (FileNotFoundError, PermissionError):  # a command need not be run as the daemon
            pass
        except (OSError, ValueError):
            LOG.warning("Cannot read %s, so the clusters are named afresh", self._file)
        self._saved = self._known

    def fit(self, hosts: Sequence[Host]) -> list[Cluster]:
        by_uuid = {host.uuid: self._recalled(host) for host in hosts}
        earlier = {host.uuid: label for host in hosts if (label := self._label(host))}
        clusters = clustering.fit(list(by_uuid.values()), earlier)
        found = {
            uuid: _Known(label=label, cells=profiles.numa_node_count(host), pools=_pools(host))
            for label, members, *_ in clusters
            for uuid in members
            for host in [by_uuid[uuid]]
        }
        # A host that is disabled, or that Nova has not offered yet, may come back.
        self._known = self._known | found if len(self._known) < protocol.MAX_HOSTS else found
        return clusters

    def save(self) -> None:
        if self._known != self._saved:
            try:
                with text.replacing(self._file) as scratch:
                    scratch.write_bytes(_FILE.dump_json(self._known))
                self._saved = self._known
            except KdqnError as error:
                LOG.warning("The clusters' labels may not outlast a restart: %s", error)

    def _label(self, host: Host) -> str | None:
        """A published aggregate comes first, since every controller sees the same."""
        known = self._known.get(host.uuid)
        own = known.label if known else None
        names = [name for name in host.aggregates if self._prefix and name.startswith(self._prefix)]
        published = [name.removeprefix(self._prefix) for name in names]
        return published[0] if published and own not in published else own

    def _recalled(self, host: Host) -> Host:
        if not (known := self._known.get(host.uuid)):
            return host
        pools = {name: max(n, host.capacity.get(name, 0)) for name, n in known.pools.items()}
        capacity = {**host.capacity, **pools}
        return dataclasses.replace(
            host, capacity=capacity, numa_nodes=host.numa_nodes or known.cells
        )


def _pools(host: Host) -> dict[str, int]:
    names = (protocol.PCI_DEVICE, protocol.SRIOV_NET_VF)
    return {name: int(host.capacity[name]) for name in names if host.capacity.get(name)}
