import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.placement import clustering
from kdqn_daemon.placement.cluster_memory import ClusterMemory
from kdqn_daemon.simulation.workload import fleet_of

COMPUTE = Host("", "", 128, resources.plain(128, 131072, 1000))
MEMORY = Host("", "", 32, resources.plain(32, 524288, 1000))
STORAGE = Host("", "", 32, resources.plain(32, 131072, 8000))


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
    giant = Host("giant", "giant", 900, resources.plain(900, 9e6, 90000))
    fleet = fleet_of([COMPUTE, MEMORY], 200)
    sizes = [len(cluster.hosts) for cluster in clustering.fit([*fleet, giant])]
    assert sizes == [101, 100]


def test_labels_survive_a_change_of_the_fleets_average():
    fleet = fleet_of([COMPUTE, MEMORY], 20)
    before = clustering.fit(fleet)
    added = [dataclasses.replace(STORAGE, uuid=f"new{n}") for n in range(60)]
    after = by_label(
        clustering.fit([*added, *fleet], {h: c.label for c in before for h in c.hosts})
    )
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


def variant(extra=(), **fields):
    """A host like MEMORY, at 10 W for each core."""
    fields = {
        "peak_watts": 320,
        "numa_nodes": 2,
        "capacity": MEMORY.capacity | dict(extra),
    } | fields
    return dataclasses.replace(MEMORY, **fields)


@pytest.mark.parametrize(
    ("other", "label"),
    [
        (variant({"VGPU": 4}), "gpu-balanced"),
        (variant({"PCI_DEVICE": 4, "CUSTOM_PCI_10DE_1EB8": 4}), "pci-balanced"),
        (variant({"VCPU": 8, "PCPU": 24}), "dedicated-balanced"),
        (variant(numa_nodes=4), "4cell-balanced"),
        (variant(cores=8, peak_watts=80), "overcommitted-balanced"),
        (variant(peak_watts=220), "balanced-efficient"),
    ],
)
def test_hosts_of_one_size_are_told_apart_by_what_else_differs(other, label):
    fleet = fleet_of([variant(), variant(), other], 30)
    clusters = by_label(clustering.fit(fleet))
    assert clusters.keys() == {"balanced", label}
    assert clusters[label] == {host.uuid for host in fleet[2::3]}


def test_what_is_unknown_of_a_host_makes_no_cluster():
    assert (
        len(clustering.fit(fleet_of([variant(), variant(peak_watts=None, numa_nodes=0)], 10))) == 1
    )


def test_a_label_that_is_no_longer_true_is_not_kept():
    fleet = fleet_of([variant({"VGPU": 1})] * 2 + [variant()], 9)
    clusters = clustering.fit(fleet, {host.uuid: "memory-rich" for host in fleet})
    assert [(each.label, len(each.hosts)) for each in clusters] == [
        ("gpu-balanced", 6),
        ("memory-rich", 3),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_every_host_is_in_one_cluster_and_no_two_share_a_label(seed):
    random = np.random.default_rng(seed)
    kinds = [
        variant(
            {"VCPU": 32 * random.choice([1, 2, 4]), "VGPU": random.choice([0, 0, 1, 8])},
            peak_watts=random.choice([200, 320, 600]),
        )
        for _ in range(12)
    ]
    fleet = fleet_of(kinds, 40)
    clusters = by_label(clustering.fit(fleet))
    assert sorted(host for hosts in clusters.values() for host in hosts) == sorted(
        host.uuid for host in fleet
    )
    earlier = {host: label for label, hosts in clusters.items() for host in hosts}
    assert by_label(clustering.fit(fleet[::-1], earlier)) == clusters


def test_labels_and_busy_devices_are_remembered_across_a_restart(tmp_path):
    fleet = fleet_of([variant(), variant({"PCI_DEVICE": 2})], 8)
    memory = ClusterMemory(tmp_path, "kdqn-")
    before = by_label(memory.fit(fleet))
    memory.save()
    # Nova reports no pool whose devices are all taken, and the new hosts move the average.
    later = [dataclasses.replace(host, capacity=MEMORY.capacity) for host in fleet]
    later += [dataclasses.replace(COMPUTE, uuid=f"new{n}") for n in range(20)]
    assert before.items() <= by_label(ClusterMemory(tmp_path, "kdqn-").fit(later)).items()
    (tmp_path / "clusters.json").write_text('{"a": 1}')
    assert before.keys().isdisjoint(by_label(ClusterMemory(tmp_path, "kdqn-").fit(later)))


@pytest.mark.parametrize(
    ("aggregate", "label"), [("kdqn-memory-rich", "memory-rich"), ("kdqn-by-hand", "balanced")]
)
def test_another_controller_takes_its_labels_from_the_aggregates(tmp_path, aggregate, label):
    fleet = fleet_of([variant(aggregates=[aggregate])], 4)
    assert [each.label for each in ClusterMemory(tmp_path, "kdqn-").fit(fleet)] == [label]
