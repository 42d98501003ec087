"""Keeping GPUs and other devices usable, which is the job of Nova's PCI weigher."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import resources, usage
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Rows

PLENTY = 8  # with this many free, a host still suits any flavor


def concern(
    fleet: Fleet, server: Server, rows: Rows, kinds: Sequence[str], noun: str, packs: bool
) -> tuple[str, NDArray | None]:
    """Return a note, and how much the server would harm each host's devices of those kinds.

    Without packs, the model chooses whose devices to use, as it also sees what is left beside them.
    """
    if wanted := [kind for kind in kinds if server.resources.get(kind)]:
        # Filling one host's devices first leaves others whole, for flavors that need several.
        free = packs * np.clip(
            np.min([fleet.usage.free(kind)[rows] for kind in wanted], axis=0), 0, PLENTY
        )
        return f"another host has fewer free {noun} to use up", free - free.min()
    note = f"the server would strand {noun} here"
    if not kinds:
        return note, None
    # Each free device is owed an equal share of its host's CPUs and memory.
    shares = [fleet.usage.free(kind) / np.maximum(fleet.usage.total(kind), 1) for kind in kinds]
    owed = np.max(shares, axis=0)[rows]
    capacity = usage.sizes(fleet.usage.capacity)[:2, rows]
    left = capacity - usage.sizes(fleet.usage.used)[:2, rows]
    left -= np.array(resources.size(server.resources)[:2])[:, None]
    return note, (owed > 0) & (left < owed * capacity - 1e-6).any(axis=0)
