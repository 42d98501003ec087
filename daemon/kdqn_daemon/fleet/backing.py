"""Memory and disk that Placement offers but a host does not really have.

An allocation ratio above 1 promises more than is there, and a server in small pages cannot use huge
ones. No filter of Nova's minds that: only its spreading keeps hosts from swapping or filling up.
"""

from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import DISK_GB, MEMORY_MB
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask

STEPS = 10  # once every host is short, they take turns in steps of this part of their size


def shortage(wanted: float, free: Amounts, size: Amounts) -> Amounts:
    """Return 0 for the hosts that really have the room, and more the shorter the others are."""
    return np.ceil(np.maximum(wanted - free, 0) * STEPS / np.maximum(size, 1))


class Backing:
    """What the hosts really have. It serves any fleet of those hosts."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._memory, self._disk = (
            np.array([host.physical.get(name, host.capacity.get(name, 0)) for host in hosts], float)
            for name in (MEMORY_MB, DISK_GB)
        )
        self._huge = np.array([host.huge_pages_mb for host in hosts], float)
        self._is_whole = not any(host.physical or host.huge_pages_mb for host in hosts)
        self._shared_disk = np.array([host.shared_disk for host in hosts], str)

    def allows(self, fleet: Fleet, resident: Resident) -> Mask | bool:
        """Return the hosts that would be no shorter with the server than its own is now."""
        if self._is_whole:
            return True
        source, (_, memory_mb, disk_gb) = fleet.row_of[resident.host], resident.size
        in_huge = fleet.by_row(fleet.huge_pages.of(MEMORY_MB))
        if resident.server.huge_pages:
            mask = in_huge + memory_mb <= self._huge
        else:
            small, used = self._memory - self._huge, fleet.usage.taken(MEMORY_MB) - in_huge
            mask = (small >= memory_mb) & _no_worse(memory_mb, used, small, source)
        if disk_gb:
            has_disk = _no_worse(disk_gb, fleet.usage.taken(DISK_GB), self._disk, source)
            own = self._shared_disk[source]
            mask &= has_disk | ((self._shared_disk == own) & bool(own))
        return mask


def _no_worse(wanted: float, used: Amounts, size: Amounts, source: int) -> Mask:
    return shortage(wanted, size - used, size) <= shortage(0, size - used, size)[source]
