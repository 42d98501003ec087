import numpy as np
import pytest

from kdqn_daemon.capacity import room
from kdqn_daemon.fleet import fit
from tests.unit.export_fixtures import fleet_of, host, server

BOTH = np.ones(2, bool)


def test_what_is_left_over_is_put_down_to_what_ran_out_on_its_host():
    fleet = fleet_of([host("a"), host("b")], a=server(1, 14), b=server(3, 1))
    found = room.measure(fleet, server(2, 4), BOTH)
    assert found.fits == 2
    assert found.stranded == {
        "VCPU": {"MEMORY_MB": 7, "VCPU": 1},
        "MEMORY_MB": {"MEMORY_MB": 2048, "VCPU": 7168},
    }


def test_gpus_are_stranded_by_a_lack_of_cpus():
    gpus = {"PCI_DEVICE": 4}
    fleet = fleet_of([host("a", extras=gpus), host("b", extras=gpus)], a=server(8, 1))
    found = room.measure(fleet, server(2, 1, extras={"PCI_DEVICE": 1}), BOTH)
    assert (found.fits, found.stranded["PCI_DEVICE"]) == (4, {"VCPU": 4})


def test_a_rule_that_leaves_no_host_is_the_limit():
    found = room.measure(fleet_of([host("a"), host("b")]), server(1, 1, aggregate="ssd"), BOTH)
    assert found == (0, "aggregate", {})


@pytest.mark.parametrize("seed", range(20))
def test_the_count_boots_in_any_order_and_leaves_just_what_is_stranded(seed):
    random = np.random.default_rng(seed)
    fleet = fleet_of([host(f"h{n}", *random.integers(4, 40, 2).tolist()) for n in range(5)])
    asked = server(*random.integers(1, 9, 2).tolist())
    found = room.measure(fleet, asked, np.ones(5, bool))
    while (fitting := fit.hosts(fleet, asked)).any():
        name = str(len(fleet.servers))
        fleet.place(asked._replace(uuid=name), random.choice(np.flatnonzero(fitting)), 0)
    assert len(fleet.servers) == found.fits
    for name in ("VCPU", "MEMORY_MB"):
        assert sum(found.stranded.get(name, {}).values()) == fleet.usage.free(name).sum()


def test_the_limit_is_the_class_that_is_really_short():
    hosts = [host(name, 8, 16) for name in "abc"]
    # One server more lacks a vCPU on each, but has no memory at all.
    fleet = fleet_of(hosts, **dict.fromkeys("abc", server(5, 16)))
    assert room.measure(fleet, server(4, 4), np.ones(3, bool)).limit == "MEMORY_MB"
