import numpy as np
import pytest

from kdqn_daemon.fleet import bookings
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet

WEB = bookings.members("web")


@pytest.fixture
def fleet():
    return Fleet([Host("host", "host", 1000, {"VCPU": 1000})])


def book(fleet, name, vcpus, level, members=0, builds=0, expires=100):
    server = Server(name, {"VCPU": vcpus}, group="web")
    reported = {"VCPU": level, WEB: members}
    fleet.book(server, 0, 0, 0.5, reported=reported, builds=builds, expires=expires)
    return server


def used_if_nova_says(fleet, level):
    fleet.report(np.array([0]), {"VCPU": np.array([level])})
    return 1000 - fleet.usage.free("VCPU")[0]


@pytest.mark.parametrize("seed", range(20))
def test_each_server_counts_once_however_late_nova_shows_it(fleet, seed):
    random, sizes = np.random.default_rng(seed), []
    for number in range(30):
        shown = 10 + sum(size for size in sizes if random.random() < 0.5)
        sizes.append(int(random.integers(1, 9)))
        book(fleet, str(number), sizes[-1], shown)
        assert used_if_nova_says(fleet, shown) == 10 + sum(sizes)


@pytest.mark.parametrize("seed", range(20))
def test_servers_that_land_in_any_order_still_count_once(fleet, seed):
    random, servers = np.random.default_rng(seed), []
    for number in range(30):
        shown = [s for s in servers if s.uuid in fleet.servers or random.random() < 0.3]
        level = sum(server.resources["VCPU"] for server in shown)
        servers.append(book(fleet, str(number), int(random.integers(1, 9)), level, len(shown)))
        while len(fleet.bookings) > 1 and random.random() < 0.45:
            pending = [server for server in servers if fleet.bookings.get(server.uuid)]
            fleet.place(pending[random.integers(len(pending))], 0, 0)
        total = sum(server.resources["VCPU"] for server in servers)
        assert fleet.usage.used[0, 0] == used_if_nova_says(fleet, 0) == total
        assert fleet.bookings.floors["host"][WEB] == len(servers)


def test_a_deletion_shows_once_the_older_bookings_expire(fleet):
    book(fleet, "first", 2, level=40, expires=10)
    book(fleet, "second", 2, level=5, expires=20)
    assert used_if_nova_says(fleet, 5) == 44
    assert [each.resident.server.uuid for each in fleet.expire(10)] == ["first"]
    assert used_if_nova_says(fleet, 5) == 7
    fleet.cancel("second")
    assert used_if_nova_says(fleet, 5) == 5


def test_our_builds_add_to_those_of_other_controllers_and_count_once(fleet):
    first = book(fleet, "first", 1, 0, builds=4)
    book(fleet, "second", 1, 0, builds=4)  # Nova does not show the first yet
    book(fleet, "third", 1, 0, builds=6)  # now it shows both
    assert fleet.bookings.builds == {"host": 7}
    fleet.place(first, 0, 0)
    assert fleet.bookings.builds == {"host": 6}
