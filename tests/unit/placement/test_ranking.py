import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement import clustering
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.history import RequestHistory
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.ranking import Query, Ranker
from kdqn_daemon.simulation.workload import fleet_of
from tests.unit.fleet.test_state import churn, contents

FRUGAL = Host("", "", 64, resources.plain(64, 262144, 1000), 50, 200, 1.0)
HUNGRY = Host("", "", 32, resources.plain(32, 65536, 4000), 150, 400, 3.0)
SIZE = Size(2, 4096, 10)
SERVER = Server("vm", resources.plain(*SIZE), "project")


def ranked(hosts, strategy, limit=1, tiers=None):
    lifecycle = Lifecycle(Fleet(hosts), Model.load(), search_width=100)
    lifecycle.use_clusters(clustering.fit(hosts))
    outlook = lifecycle.requested(SERVER, 0)
    return lifecycle.rank(SERVER, outlook, strategy, np.arange(len(hosts)), 0, limit, tiers)


@pytest.mark.parametrize("strategy", ["energy", "cost"])
def test_clusters_narrow_the_search_to_the_better_kind(strategy):
    ranking = ranked(fleet_of([HUNGRY, FRUGAL], 1000), strategy, limit=30)
    assert len(ranking.searched) < 600
    assert (ranking.order[:30] % 2 == 1).all()


@pytest.mark.parametrize("seed", range(10))
def test_narrowing_keeps_enough_hosts_and_every_better_tier(seed):
    random = np.random.default_rng(seed)
    tiers = random.choice(4, 400, p=random.dirichlet([0.3, 1, 3, 3]))
    limit = int(random.integers(1, 399))
    order = ranked(fleet_of([HUNGRY, FRUGAL], 400), "auto", limit, tiers).order[:limit]
    assert len(set(order)) == limit
    assert tiers[order].tolist() == sorted(tiers)[:limit]


def test_unknown_watts_are_not_zero_watts():
    same_but_unknown = Host("", "", 64, resources.plain(64, 262144, 1000))
    hungry = Host("", "", 64, resources.plain(64, 262144, 1000), 150, 400, 3.0)
    order = ranked(fleet_of([same_but_unknown, hungry, FRUGAL], 3), "energy", limit=3).order
    assert order.tolist() == [2, 0, 1]


def test_ranking_changes_nothing_and_gives_the_same_on_a_copy():
    fleet, ranker, history = (
        Fleet(fleet_of([HUNGRY, FRUGAL], 9)),
        Ranker(Model.load()),
        RequestHistory(),
    )
    churn(fleet, np.random.default_rng(0))
    query = Query(SERVER, history.request(SERVER, 0), Goal(energy=1))
    before = contents(fleet)
    first, again, on_a_copy = (
        ranker.rank(
            each, ranker.survey(each, history.demand.mix), query, np.arange(9), 9
        ).scores.tolist()
        for each in (fleet, fleet, fleet.copy())
    )
    assert first == again == on_a_copy
    assert contents(fleet) == before
