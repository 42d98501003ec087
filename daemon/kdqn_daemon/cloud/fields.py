"""Reading the fields that Nova's API and its notifications have in common."""

import datetime
import math
from collections.abc import Mapping

from kdqn_daemon.fleet.resources import Size


def seconds(text: str) -> float:
    """Nova's times are in UTC, whether or not they say so."""
    moment = datetime.datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def claim(
    *,
    vcpus: int,
    memory_mb: int,
    root_gb: int,
    ephemeral_gb: int,
    swap_mb: int,
    extra_specs: Mapping[str, str],
    from_volume: bool,
) -> Size:
    """Return what a server of this flavor takes from its host, as Placement counts it."""

    def amount(resource: str, usual: float) -> float:
        override = str(extra_specs.get(f"resources:{resource}", ""))
        return float(override if override.isdecimal() else usual)

    disk_gb = (0 if from_volume else root_gb) + ephemeral_gb + math.ceil(swap_mb / 1024)
    pinned = amount("PCPU", 0)
    return Size(
        amount("VCPU", 0 if pinned else vcpus) + pinned,
        amount("MEMORY_MB", memory_mb),
        amount("DISK_GB", disk_gb),
    )
