import numpy as np
import pytest

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from tests.unit.export_fixtures import why_not

SMALL = {"VCPU": 2, "MEMORY_MB": 2048}
CELLS = {"VCPU@0": 4, "MEMORY_MB@0": 4096, "VCPU@1": 4, "MEMORY_MB@1": 4096}


def host(name, more=(), **facts):
    return Host(name, name, 8, {"VCPU": 8, "MEMORY_MB": 8192, **dict(more)}, **facts)


@pytest.mark.parametrize(
    ("server", "reasons"),
    [
        (Server("s", SMALL), []),
        (Server("s", {"VCPU": 7, "MEMORY_MB": 9000}), ["VCPU", "MEMORY_MB"]),
        (Server("s", SMALL | {"DISK_GB": 1}), ["DISK_GB"]),
        (Server("s", SMALL | {"CUSTOM_LICENCE": 1}), []),
        (Server("s", SMALL | {"CUSTOM_LICENCE": 2}), ["CUSTOM_LICENCE"]),
        (Server("s", SMALL | {"CUSTOM_UNHEARD_OF": 1}), ["CUSTOM_UNHEARD_OF"]),
        (Server("s", SMALL, zone="north", aggregate="ssd"), []),
        (Server("s", SMALL, zone="south", aggregate="hdd"), ["zone", "aggregate"]),
        (Server("s", SMALL, group="web", policy="anti-affinity"), ["anti-affinity"]),
        (Server("s", SMALL, group="web", policy="affinity"), []),
        (Server("s", SMALL, group="new", policy="affinity"), []),
        (Server("first", SMALL, group="web", policy="anti-affinity"), []),  # it is the member
        (Server("s", {"VCPU": 4, "MEMORY_MB": 1024}, numa_nodes=1), []),
        (Server("s", {"VCPU": 5, "MEMORY_MB": 1024}, numa_nodes=1), ["NUMA nodes"]),
        (Server("s", {"VCPU": 6, "MEMORY_MB": 1024}, numa_nodes=2), ["NUMA nodes"]),
        (Server("s", {"PCPU": 6, "MEMORY_MB": 1024}), []),  # no host has dedicated CPUs
    ],
)
def test_it_says_whether_a_server_fits_and_why_not(server, reasons):
    fleet = Fleet([host("a", CELLS | {"CUSTOM_LICENCE": 2}, zone="north", aggregates=["ssd"])])
    fleet.place(Server("first", SMALL | {"CUSTOM_LICENCE": 1}, group="web", numa_nodes=1), 0, 0)
    assert why_not(fleet, server, 0) == reasons
    assert fit.hosts(fleet, server).tolist() == [not reasons]


def test_shared_and_dedicated_cpus_do_not_stand_in_for_each_other():
    fleet = Fleet([host("shared"), host("mixed", {"VCPU": 2, "PCPU": 6})])
    assert fit.hosts(fleet, Server("s", {"PCPU": 4})).tolist() == [False, True]
    assert fit.hosts(fleet, Server("s", {"VCPU": 4})).tolist() == [True, False]


def test_a_numa_server_takes_the_emptiest_cells():
    fleet = Fleet([host("a", CELLS)])
    for name in "xy":
        fleet.place(Server(name, SMALL, numa_nodes=1), 0, 0)
    assert [fleet.usage.free(f"VCPU@{cell}")[0] for cell in (0, 1)] == [2, 2]


@pytest.mark.parametrize("seed", range(10))
def test_as_many_can_be_placed_as_there_are_places(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(0, 12, (6, 2)).tolist()
    fleet = Fleet([host(str(n), {"VCPU": cpu, "VGPU": gpu}) for n, (cpu, gpu) in enumerate(sizes)])
    wanted = {"VCPU": int(random.integers(1, 4)), "MEMORY_MB": 1500, "VGPU": 2}
    promised = fit.free_slots(fleet, Server("", wanted)).sum()
    while (rows := np.flatnonzero(fit.hosts(fleet, Server("", wanted)))).size:
        fleet.place(Server(str(len(fleet.servers)), wanted), random.choice(rows), 0)
    assert (
        len(fleet.servers)
        == promised
        == fit.free_slots(fleet, Server("", wanted), if_empty=True).sum()
    )
