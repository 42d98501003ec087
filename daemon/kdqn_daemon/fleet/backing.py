"""Memory and disk that Placement offers but a host does not really have.

An allocation ratio above 1 promises more than is there, and a server in small pages cannot use huge
ones. No filter of Nova's minds that: only its spreading keeps hosts from swapping or filling up.
"""

import numpy as np

from kdqn_daemon.fleet.usage import Amounts

STEPS = 10  # once every host is short, they take turns in steps of this part of their size


def shortage(wanted: float, free: Amounts, size: Amounts) -> Amounts:
    """Return 0 for the hosts that really have the room, and more the shorter the others are."""
    return np.ceil(np.maximum(wanted - free, 0) * STEPS / np.maximum(size, 1))
