"""K-means over host capacities: density seeds, down-weighted outliers, and k by fitness."""

import collections
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from kdqn_daemon.fleet.facts import Cluster, HostFacts

Floats = NDArray[np.float64]

MAX_CLUSTERS = 8
MAX_POINTS = 500  # the density step is quadratic
ITERATIONS = 20
SEED_DENSITY = 0.25  # of the highest; a host below it is an outlier
WITHIN_OFFSET = 0.1  # b in the fitness, between / (a x within + b); a is 1
ALIKE = 0.1  # log distance under which hosts are of one kind
RICH = 0.12  # log ratio above which a resource names a cluster
RESOURCES = ("compute", "memory", "storage")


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


def _seeds(distances: Floats, density: Floats) -> list[int]:
    """The densest point, then always the dense point farthest from those chosen."""
    dense = density >= SEED_DENSITY * density.max()
    seeds = [int(density.argmax())]
    while len(seeds) < MAX_CLUSTERS:
        gap = distances[seeds].min(axis=0) * dense
        if gap.max() < ALIKE:
            break
        seeds.append(int(gap.argmax()))
    return seeds


def assign(points: Floats) -> NDArray[np.intp]:
    """Return a cluster number for each point."""
    points, index, counts = _distinct(points)
    distances = _distances(points, points)
    radius = counts @ distances @ counts / counts.sum() ** 2
    # The root keeps a real but small kind of host from counting as an outlier.
    density = np.sqrt((distances <= radius) @ counts)
    seeds = _seeds(distances, density)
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


def _name(offset: Floats, taken: set[str]) -> str:
    """offset is the cluster's log capacity less the fleet's."""
    rich = [name for name, x in zip(RESOURCES, offset - offset.mean(), strict=True) if x > RICH]
    name = "-".join([*rich, "rich"]) if rich else "balanced"
    sized = f"{name}-{'large' if offset.mean() > 0 else 'small'}"
    numbered = (f"{sized}-{number}" for number in range(2, len(taken) + 3))
    return next(choice for choice in (name, sized, *numbered) if choice not in taken)


def fit(hosts: Sequence[HostFacts], previous: Sequence[Cluster] = ()) -> list[Cluster]:
    """Cluster hosts. A cluster that is mostly an earlier one keeps its label."""
    if not hosts:
        return []
    sizes = np.array([host.size for host in hosts])
    points = np.log1p(sizes)
    numbers = assign(points)
    groups = [np.flatnonzero(numbers == number).tolist() for number in np.unique(numbers)]
    groups.sort(key=lambda rows: (-len(rows), *points[rows].mean(axis=0)))
    earlier = {uuid: cluster.label for cluster in previous for uuid in cluster.hosts}
    labels: dict[int, str] = {}
    for place, rows in enumerate(groups):
        votes = collections.Counter(earlier[u] for r in rows if (u := hosts[r].uuid) in earlier)
        for label, count in votes.most_common(1):
            if 2 * count >= len(rows) and label not in labels.values():
                labels[place] = label
    for place, rows in enumerate(groups):
        if place not in labels:
            offset = points[rows].mean(axis=0) - points.mean(axis=0)
            labels[place] = _name(offset, set(labels.values()))
    return [
        Cluster(
            labels[place], [hosts[row].uuid for row in rows], *sizes[rows].mean(axis=0).tolist()
        )
        for place, rows in enumerate(groups)
    ]
