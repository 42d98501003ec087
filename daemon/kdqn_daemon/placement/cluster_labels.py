"""Names for clusters, such as gpu-memory-rich or balanced-efficient."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet.usage import Rows
from kdqn_daemon.placement.profiles import EXTRAS, SIZE, TUNING, Hardware

Floats = NDArray[np.float64]

RICH = 0.12  # log ratio above which a resource names a cluster
RESOURCES = ("compute", "memory", "storage")
# For less and for more: of size, and then of each figure of profiles.TUNING.
CONTRASTS = (("small", "large"), ("light", "heavy"), ("efficient", "hungry"), ("sparse", "dense"))
# These compare a cluster with the fleet as it was, so they do not become untrue.
RELATIVE = {*RESOURCES, "rich", "balanced", *itertools.chain(*CONTRASTS)}


def of(
    groups: Sequence[Rows], hardware: Sequence[Hardware], points: Floats, had: Sequence[str | None]
) -> list[str]:
    """Name each group of hosts, from the largest. had has each host's label so far."""
    claims = []
    for place, rows in enumerate(groups):
        votes = collections.Counter(label for row in rows if (label := had[row]))
        for label, count in votes.most_common(1):
            if 2 * count >= votes.total() and _holds(label, hardware[rows[0]]):
                claims.append((-count, place, label))
    labels: dict[int, str] = {}
    for _, place, label in sorted(claims):  # a label goes where most of its hosts went
        if label not in labels.values():
            labels[place] = label
    usual = _usual(hardware)
    centres = [points[rows].mean(axis=0) - points.mean(axis=0) for rows in groups]
    for place, rows in enumerate(groups):
        if place not in labels:
            taken = {label: centres[other] for other, label in labels.items()}
            labels[place] = _name(hardware[rows[0]], usual, centres[place], taken)
    return [labels[place] for place in range(len(groups))]


def extras(label: str) -> str:
    """Return the part of a label that names devices and dedicated CPUs."""
    return "-".join(word for word in label.split("-") if word in EXTRAS)


def _build_words(hardware: Hardware) -> list[str]:
    return [
        f"{hardware.numa_nodes}cell",
        "overcommitted" if hardware.is_overcommitted else "unshared",
    ]


def _usual(hardware: Sequence[Hardware]) -> set[str]:
    """Return the words that hold for most hosts, and so go without saying."""
    columns = zip(*map(_build_words, hardware), strict=True)
    return {max(sorted(set(words)), key=words.count) for words in columns}


def _holds(label: str, hardware: Hardware) -> bool:
    said = {word for word in label.split("-") if not word.isdigit()} - RELATIVE
    return {*hardware.extras} <= said <= {*hardware.extras, *_build_words(hardware)}


def _name(hardware: Hardware, usual: set[str], centre: Floats, taken: dict[str, Floats]) -> str:
    """centre is the cluster's mean point less the fleet's, and so are those that are taken."""
    shape = centre[SIZE] - centre[SIZE].mean()
    rich = [name for name, offset in zip(RESOURCES, shape, strict=True) if offset > RICH]
    unusual = [word for word in _build_words(hardware) if word not in usual]
    name = "-".join([*hardware.extras, *unusual, *([*rich, "rich"] if rich else ["balanced"])])
    for _ in CONTRASTS:
        if name not in taken:
            return name
        gap = centre - taken[name]
        gaps = np.array([gap[SIZE].mean(), *gap[TUNING]])
        widest = int(np.abs(gaps).argmax())
        if (word := CONTRASTS[widest][int(gaps[widest] > 0)]) in name.split("-"):
            break
        name += f"-{word}"
    return next(new for n in itertools.count(2) if (new := f"{name}-{n}") not in taken)
