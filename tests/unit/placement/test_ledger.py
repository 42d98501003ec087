import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement.ledger import Entry, Ledger


def entry(server, vcpus, level, expires=100):
    return Entry(server, "host", Size(vcpus, 0, 0), np.array([level, 0, 0.0]), "", 0, expires)


@pytest.mark.parametrize("seed", range(20))
def test_each_server_counts_once_however_late_nova_shows_it(seed):
    random, ledger, sizes = np.random.default_rng(seed), Ledger(), []
    for number in range(30):
        shown = 10 + sum(size for size in sizes if random.random() < 0.5)
        sizes.append(int(random.integers(1, 9)))
        ledger.book(entry(str(number), sizes[-1], shown))
        assert ledger.floors["host"][0] == 10 + sum(sizes)


@pytest.mark.parametrize("seed", range(20))
def test_servers_that_land_in_any_order_still_count_once(seed):
    random, ledger, sizes = np.random.default_rng(seed), Ledger(), {}
    for number in range(30):
        shown = [s for name, s in sizes.items() if not ledger.get(name) or random.random() < 0.3]
        sizes[str(number)] = size = int(random.integers(1, 9))
        booked = entry(str(number), size, sum(shown))
        ledger.book(dataclasses.replace(booked, group="web", members=len(shown)))
        while len(ledger) > 1 and random.random() < 0.45:
            assert ledger.land(random.choice([name for name in sizes if ledger.get(name)]))
        assert ledger.floors["host"][0] == sum(sizes.values())
        assert ledger.members("web") == {"host": len(sizes)}


def test_a_deletion_shows_once_the_older_entries_expire():
    ledger = Ledger()
    ledger.book(entry("first", 2, level=40, expires=10))
    ledger.book(entry("second", 2, level=5, expires=20))
    assert ledger.floors["host"][0] == 44
    assert [each.server for each in ledger.expire(10)] == ["first"]
    assert ledger.floors["host"][0] == 7
    ledger.cancel("second")
    assert not ledger.floors
