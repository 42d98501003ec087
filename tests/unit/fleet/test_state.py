import copy

import numpy as np
import pytest

from kdqn_daemon.fleet import fit, resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.simulation.workload import fleet_of
from tests.unit.export_fixtures import why_not

HOSTS = fleet_of([Host("", "", 64, resources.plain(64, 262144, 1000))], 5)
SMALL = resources.plain(2, 4096, 10)


def contents(part):
    """Everything that an object holds, in a form that == compares."""
    if isinstance(part, np.ndarray):
        return part.tolist()
    if isinstance(part, dict):
        return {key: contents(value) for key, value in part.items()}
    if hasattr(part, "__dict__"):
        return contents(part.__getstate__())  # which leaves out a cache
    return copy.deepcopy(part)


def churn(fleet, random, steps=80):
    for step in range(steps):
        name, row = f"vm{random.integers(25)}", int(random.integers(len(fleet.hosts)))
        extra = {f"CUSTOM_{random.integers(9)}": 1} if random.random() < 0.2 else {}
        server = Server(name, SMALL | extra, f"p{step % 3}", group=f"g{step % 4}")
        match random.integers(6):
            case 0 | 1:
                fleet.place(server, row, step, 0.5)
            case 2:
                fleet.remove(name)
            case 3 if name in fleet.servers:
                fleet.move(name, row)
            case 4:
                fleet.book(server, row, step, 0.5, reported={}, builds=0, expires=step + 9)
            case 5:
                list(fleet.expire(step))


@pytest.mark.parametrize("seed", range(10))
def test_each_host_holds_the_sum_of_its_servers_and_bookings(seed):
    fleet = Fleet(HOSTS)
    churn(fleet, np.random.default_rng(seed))
    for row, host in enumerate(HOSTS):
        held = fleet.servers_on(row) + [
            b.resident for b in fleet.bookings if b.resident.host == host.uuid
        ]
        assert {each.host for each in held} <= {host.uuid}
        for name, number in fleet.usage.classes.items():
            assert fleet.usage.used[number, row] == sum(each.claim.get(name, 0) for each in held)
        assert fleet.residence.sums[row, 0] == pytest.approx(2 * len(held))
        assert fleet.in_use[row] == bool(held)


@pytest.mark.parametrize("seed", range(10))
def test_nothing_done_to_a_copy_touches_the_original(seed):
    fleet, random = Fleet(HOSTS), np.random.default_rng(seed)
    churn(fleet, random, 30)
    before, twin = contents(fleet), fleet.copy()
    assert contents(twin) == before
    churn(twin, random)
    twin.age(5000)
    twin.load.measure(np.ones(5), np.ones(5), 1)
    twin.set_hosts([*HOSTS[2:], Host("new", "new", 1, {"VGPU": 1})])
    twin.sleep(3)
    assert contents(fleet) == before != contents(twin)


def test_only_an_empty_host_sleeps_and_nothing_fits_it_until_it_wakes():
    fleet, server = Fleet(HOSTS), Server("vm", SMALL)
    fleet.place(server, 0, 0)
    with pytest.raises(ValueError, match="not empty"):
        fleet.sleep(0)
    fleet.move("vm", 1)
    fleet.sleep(0)
    assert why_not(fleet, server, 0) == ["asleep"]
    fleet.wake(0)
    assert fit.hosts(fleet, server).all()


def test_a_new_inventory_keeps_what_is_known_of_the_hosts_that_stay():
    fleet = Fleet(HOSTS)
    fleet.place(Server("kept", SMALL, "project"), 4, 0, 0.5)
    fleet.place(Server("lost", SMALL, "project"), 0, 0, 0.5)
    fleet.set_hosts(HOSTS[:0:-1])
    fleet.age(5000)
    assert list(fleet.servers) == [each.server.uuid for each in fleet.servers_on(0)] == ["kept"]
    assert fleet.usage.used[0].tolist() == fleet.residence.sums[:, 0].tolist() == [2, 0, 0, 0]
    assert fleet.roster.columns().row.tolist() == [fleet.row_of[HOSTS[4].uuid]]


def test_news_of_a_server_that_a_report_has_shown_does_not_count_it_again():
    fleet = Fleet(HOSTS)
    fleet.report(np.array([0]), {"VCPU": np.array([2.0])})
    fleet.place(Server("vm", SMALL), 0, 0, may_be_reported=True)
    assert fleet.usage.used[0, 0] == 2
    fleet.remove("vm")
    assert fleet.usage.used[0, 0] == 0


@pytest.mark.parametrize("seed", range(10))
def test_the_roster_lists_each_server_and_booking_once(seed):
    fleet = Fleet(HOSTS)
    churn(fleet, np.random.default_rng(seed))
    fleet.set_hosts(HOSTS[:0:-1])
    booked = [each.resident for each in fleet.bookings]
    for with_bookings, expected in ((False, []), (True, booked)):
        expected = [*expected, *fleet.servers.values()]
        found = fleet.roster.columns(with_bookings=with_bookings)
        assert sorted(zip(found.started, found.row, strict=True)) == sorted(
            (each.started, fleet.row_of[each.host]) for each in expected
        )
    assert fleet.particular == fleet.servers  # all are in groups
