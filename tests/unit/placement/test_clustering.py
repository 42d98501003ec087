import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.placement import clustering
from kdqn_daemon.simulation.workload import fleet_of

COMPUTE = HostFacts("", "", 128, resources.plain(128, 131072, 1000))
MEMORY = HostFacts("", "", 32, resources.plain(32, 524288, 1000))
STORAGE = HostFacts("", "", 32, resources.plain(32, 131072, 8000))


def by_label(clusters):
    return {cluster.label: set(cluster.hosts) for cluster in clusters}


def test_three_kinds_get_readable_labels():
    fleet = fleet_of([COMPUTE, MEMORY, STORAGE], 300)
    assert by_label(clustering.fit(fleet)) == {
        label: {host.uuid for host in fleet[first::3]}
        for first, label in enumerate(["compute-rich", "memory-rich", "storage-rich"])
    }


@pytest.mark.parametrize("count", [1, 2, 500])
def test_identical_hosts_are_one_cluster(count):
    (cluster,) = clustering.fit(fleet_of([MEMORY], count))
    assert (cluster.label, len(cluster.hosts)) == ("balanced", count)


def test_an_outlier_neither_seeds_a_cluster_nor_merges_the_real_ones():
    giant = HostFacts("giant", "giant", 900, resources.plain(900, 9e6, 90000))
    fleet = fleet_of([COMPUTE, MEMORY], 200)
    sizes = [len(cluster.hosts) for cluster in clustering.fit([*fleet, giant])]
    assert sizes == [101, 100]


def test_labels_survive_a_change_of_the_fleets_average():
    fleet = fleet_of([COMPUTE, MEMORY], 20)
    before = clustering.fit(fleet)
    added = [dataclasses.replace(STORAGE, uuid=f"new{n}") for n in range(60)]
    after = by_label(clustering.fit([*added, *fleet], before))
    assert len(after) == 3
    assert by_label(before).items() <= after.items()


@pytest.mark.parametrize("seed", range(3))
def test_thousands_of_noisy_hosts_fall_into_their_kinds_in_any_order(seed):
    random = np.random.default_rng(seed)
    fleet = [
        dataclasses.replace(h, capacity=resources.plain(*np.multiply(h.size, (c, a, b))))
        for h in fleet_of([COMPUTE, MEMORY, STORAGE], 3000)
        for a, b, c in [random.lognormal(0, 0.06, 3)]
    ]
    clusters = by_label(clustering.fit(fleet))
    assert sorted(map(len, clusters.values())) == [1000] * 3
    assert by_label(clustering.fit(fleet[::-1])) == clusters
