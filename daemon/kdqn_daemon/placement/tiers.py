"""What comes before any prediction. A host of a lower tier always ranks higher."""

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.placement.candidates import FIELD, Floats

Tiers = NDArray[np.int64]
LEVELS = 1024  # of each concern

NOTES = (  # from the gravest
    "full once pending placements are counted",
    "in another cell",
    "Nova's build-failure weigher buries it",
    "the server group prefers another host",
    "a build failed here lately",
)


def assign(
    reports: Floats,
    is_full: NDArray[np.bool_],
    policy: str,
    members: Floats,
    failed_lately: NDArray[np.bool_],
) -> Tiers:
    unwanted = {"affinity": members.max() - members, "anti-affinity": members - members.min()}
    concerns = (
        is_full,
        reports[:, FIELD.other_cell],
        reports[:, FIELD.buried] * reports[:, FIELD.failed_builds],
        unwanted.get(policy, np.zeros(len(members))),
        failed_lately,
    )
    tiers = np.zeros(len(reports), np.int64)
    for place, concern in enumerate(reversed(concerns)):
        if concern.any():
            levels = np.minimum(concern.astype(np.float64), LEVELS - 1).astype(np.int64)
            tiers += levels * LEVELS**place
    return tiers


def note(tier: int) -> str:
    """Say why a host is in its tier."""
    places = reversed(range(len(NOTES)))
    return "; ".join(
        text for text, place in zip(NOTES, places, strict=True) if tier // LEVELS**place % LEVELS
    )
