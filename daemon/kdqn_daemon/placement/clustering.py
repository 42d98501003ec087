"""K-means over hosts: density seeds, down-weighted outliers, and k by fitness.

Hosts that differ in hardware never share a cluster. The others are clustered by size, and then by
how they are run. One pass over all of it would let the large gaps in size hide the rest.
"""

import collections
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from kdqn_daemon.fleet.host import Cluster, Host
from kdqn_daemon.fleet.usage import Rows
from kdqn_daemon.placement import cluster_labels, profiles
from kdqn_daemon.placement.profiles import SIZE, TUNING

Floats = NDArray[np.float64]

MAX_CLUSTERS = 8
MAX_POINTS = 500  # the density step is quadratic
ITERATIONS = 20
SEED_DENSITY = 0.25  # of the highest; a host below it is an outlier
WITHIN_OFFSET = 0.1  # b in the fitness, between / (a x within + b); a is 1
ALIKE_SIZE, ALIKE_TUNING = 0.1, 0.2  # log distances under which hosts are of one kind


def _distances(first: Floats, second: Floats) -> Floats:
    return np.linalg.norm(first[:, None] - second, axis=2)


def _distinct(points: Floats) -> tuple[Floats, NDArray[np.intp], Floats]:
    """Merge near-identical hosts. Returns the points, each host's point, and their counts."""
    step = 0.02
    while True:
        cells, index, counts = np.unique(
            np.rint(points / step), axis=0, return_inverse=True, return_counts=True
        )
        if len(cells) <= MAX_POINTS:
            return cells * step, index.ravel(), counts.astype(float)
        step *= 1.5


def _seeds(distances: Floats, density: Floats, alike: float) -> list[int]:
    """The densest point, then always the dense point farthest from those chosen."""
    dense = density >= SEED_DENSITY * density.max()
    seeds = [int(density.argmax())]
    while len(seeds) < MAX_CLUSTERS:
        gap = distances[seeds].min(axis=0) * dense
        if gap.max() < alike:
            break
        seeds.append(int(gap.argmax()))
    return seeds


def assign(points: Floats, alike: float = ALIKE_SIZE) -> NDArray[np.intp]:
    """Return a cluster number for each point."""
    points, index, counts = _distinct(points)
    distances = _distances(points, points)
    radius = counts @ distances @ counts / counts.sum() ** 2
    # The root keeps a real but small kind of host from counting as an outlier.
    density = np.sqrt((distances <= radius) @ counts)
    seeds = _seeds(distances, density, alike)
    weights = counts * np.minimum(density / (SEED_DENSITY * density.max()), 1) ** 2
    best, best_fitness = np.zeros(len(points), np.intp), 0.0
    for k in range(2, len(seeds) + 1):
        means = KMeans(k, init=points[seeds[:k]], n_init=1, max_iter=ITERATIONS)
        labels = means.fit_predict(points, sample_weight=weights)
        centres = means.cluster_centers_
        within = np.average(np.linalg.norm(points - centres[labels], axis=1), weights=weights)
        between = np.sort(_distances(centres, centres), axis=1)[:, 1].mean()
        if (fitness := between / (within + WITHIN_OFFSET)) > best_fitness:
            best, best_fitness = labels, fitness
    return best[index]


def _split(groups: list[Rows], points: Floats, alike: float) -> list[Rows]:
    return [
        rows[numbers == number]
        for rows in groups
        for numbers in [assign(points[rows], alike)]
        for number in np.unique(numbers)
    ]


def fit(hosts: Sequence[Host], earlier: Mapping[str, str] | None = None) -> list[Cluster]:
    """Cluster hosts. earlier has their labels so far, by UUID, which are kept where they hold."""
    if not hosts:
        return []
    hardware, points = profiles.of(hosts)
    by_hardware = collections.defaultdict(list)
    for row, kind in enumerate(hardware):
        by_hardware[kind].append(row)
    groups = [np.array(rows) for rows in by_hardware.values()]
    groups = _split(_split(groups, points[:, SIZE], ALIKE_SIZE), points[:, TUNING], ALIKE_TUNING)
    groups.sort(key=lambda rows: (-len(rows), hardware[rows[0]], *points[rows].mean(axis=0)))
    had = [(earlier or {}).get(host.uuid) for host in hosts]
    sizes = np.array([host.size for host in hosts])
    return [
        Cluster(label, [hosts[row].uuid for row in rows], *sizes[rows].mean(axis=0).tolist())
        for label, rows in zip(
            cluster_labels.of(groups, hardware, points, had), groups, strict=True
        )
    ]
