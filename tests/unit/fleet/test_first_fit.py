import numpy as np
import pytest

from kdqn_daemon.fleet import first_fit, fit
from kdqn_daemon.fleet.state import Fleet
from tests.unit.export_fixtures import host, server


def crowded(seed):
    """No two hosts or servers have the same memory, so that first-fit has one order."""
    random = np.random.default_rng(seed)
    fleet = Fleet([host(f"h{n}", 16, 32 + n / 1024, zone="ab"[n % 2]) for n in range(10)])
    for number in range(55):
        vcpus, group = int(random.choice([1, 1, 2, 4])), int(random.integers(9))
        needs = {"group": f"g{group}", "policy": "anti-affinity"} if group < 4 else {}
        new = server(vcpus, vcpus * random.uniform(1, 3), f"s{number}", **needs)
        if len(rows := np.flatnonzero(fit.hosts(fleet, new))):
            fleet.place(new, random.choice(rows), 0)
    fleet.disabled = {"h0"}
    return fleet


def evacuates(fleet, row):
    order = np.argsort(-fleet.usage.free("MEMORY_MB"))
    order = order[(order != row) & (order % 2 == row % 2)]
    fleet = fleet.copy()
    for each in sorted(fleet.servers_on(row), key=lambda each: -each.size.memory_mb):
        if not len(fitting := order[fit.hosts(fleet, each.server)[order]]):
            return False
        fleet.move(each.server.uuid, fitting[0])
    return True


def test_it_agrees_with_first_fit_under_the_one_rule_for_what_fits():
    found, expected = [], []
    for fleet in map(crowded, range(20)):
        found += first_fit.can_evacuate(fleet, np.arange(10) % 2).tolist()
        expected += [evacuates(fleet, row) for row in range(10)]
    assert found == expected and 20 < sum(found) < 180


@pytest.mark.parametrize("needs", [{"numa_nodes": 1}, {"group": "g", "policy": "affinity"}])
def test_it_proves_nothing_that_it_cannot_check(needs):
    fleet = Fleet([host(name, 16, 32).with_numa_nodes(2) for name in "abc"])
    fleet.place(server(2, 2, "plain"), 0, 0)
    fleet.place(server(2, 2, "particular", **needs), 1, 0)
    assert first_fit.can_evacuate(fleet, np.zeros(3, int)).tolist() == [True, False, True]
