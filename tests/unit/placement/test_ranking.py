import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.placement import clustering
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.ranking import Query, Ranker
from kdqn_daemon.simulation.workload import fleet_of

FRUGAL = HostFacts("", "", 64, resources.plain(64, 262144, 1000), 50, 200, 1.0)
HUNGRY = HostFacts("", "", 32, resources.plain(32, 65536, 4000), 150, 400, 3.0)
SIZE = Size(2, 4096, 10)


def ranked(fleet, strategy, limit=1, tiers=None):
    ranker = Ranker(Model.load(), search_width=100)
    ranker.set_hosts(fleet)
    ranker.set_clusters(clustering.fit(fleet))
    query = Query(SIZE, "", ranker.history.request(SIZE, "", 0), strategy)
    return ranker.rank(query, np.arange(len(fleet)), 0, limit, tiers)


@pytest.mark.parametrize("strategy", ["energy", "cost"])
def test_clusters_narrow_the_search_to_the_better_kind(strategy):
    ranking = ranked(fleet_of([HUNGRY, FRUGAL], 1000), strategy, limit=30)
    assert len(ranking.searched) < 600
    assert (ranking.order % 2 == 1).all()


@pytest.mark.parametrize("seed", range(10))
def test_narrowing_keeps_enough_hosts_and_every_better_tier(seed):
    random = np.random.default_rng(seed)
    tiers = random.choice(4, 400, p=random.dirichlet([0.3, 1, 3, 3]))
    limit = int(random.integers(1, 399))
    order = ranked(fleet_of([HUNGRY, FRUGAL], 400), "auto", limit, tiers).order
    assert len(set(order)) == limit
    assert tiers[order].tolist() == sorted(tiers)[:limit]


def test_unknown_watts_are_not_zero_watts():
    same_but_unknown = HostFacts("", "", 64, resources.plain(64, 262144, 1000))
    hungry = HostFacts("", "", 64, resources.plain(64, 262144, 1000), 150, 400, 3.0)
    order = ranked(fleet_of([same_but_unknown, hungry, FRUGAL], 3), "energy", limit=3).order
    assert order.tolist() == [2, 0, 1]


def test_a_new_inventory_keeps_what_is_known_of_the_hosts_that_stay():
    ranker, fleet = Ranker(Model.load()), fleet_of([FRUGAL], 3)
    ranker.set_hosts(fleet)
    ranker.pool.add("kept", 2, SIZE, "project", 0.5, 0)
    ranker.pool.add("lost", 0, SIZE, "project", 0.5, 0)
    before = ranker.pool.view(np.array([2]), "project")
    ranker.set_hosts(fleet[:0:-1])
    assert ranker.pool.view(np.array([0]), "project") == pytest.approx(before)
    assert ranker.pool.place_of("lost") is None
