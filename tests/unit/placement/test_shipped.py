"""What the shipped model must do, on clouds that it was not trained on."""

import itertools

import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.learning import episodes, kernel
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import workload
from tests.unit.export_fixtures import server

# Each objective's figure, of which less is better, and a load at which it is at stake.
STAKES = {
    "performance": ("starved_pct", {"overcommit": 6, "load": 0.7}),
    "utilisation": ("rejected_pct", {"load": 1.05}),
    "balance": ("imbalance", {"load": 0.6}),
    "energy": ("kwh", {"load": 0.6}),
    "cost": ("cost", {"load": 0.6}),
}


@pytest.mark.parametrize(
    ("objective", "others"),
    [
        ("performance", "energy=1,utilisation=1"),
        ("utilisation", "balance=2"),
        ("balance", "energy=1,utilisation=1"),
        ("energy", "balance=1,utilisation=1"),
        ("cost", "balance=1,utilisation=1"),
    ],
)
def test_more_weight_on_an_objective_improves_it(objective, others):
    model, (metric, cloud) = Model.load(), STAKES[objective]
    clouds = [episodes.prepare(workload.generate(n, hosts=24, days=2, **cloud)) for n in range(6)]

    def figure(weight):
        goal = goals.parse(f"{objective}={weight},{others}")
        return np.mean([getattr(kernel.run(each, model, goal).metrics, metric) for each in clouds])

    little, some, much = map(figure, (0.25, 2, 8))
    assert little > some > much


@pytest.mark.parametrize("ratio", [1, 2, 4])
def test_capacity_keeps_room_for_a_flavor_that_it_has_not_seen(ratio):
    """Two hosts each had room for two more servers, so the second must join the first."""
    model = Model.load()
    for cores, vcpus, gb, spare in itertools.product([16, 64], [2, 4, 8], [1, 2, 4], [1, 2]):
        taken = cores * ratio - 2 * vcpus
        capacity = resources.plain(cores * ratio, 1024 * spare * (taken + 2 * vcpus * gb), 100)
        fleet = Fleet([Host(name, name, cores, capacity) for name in "ab"])
        for row in (0, 1) if taken else ():
            fleet.place(server(taken, taken, f"old {row}"), row, 0)
        fleet.place(server(vcpus, vcpus * gb, "first"), 0, 0)
        lifecycle, second = Lifecycle(fleet, model), server(vcpus, vcpus * gb)
        ranking = lifecycle.rank(
            second, lifecycle.requested(second, 0), "capacity", np.arange(2), 0
        )
        assert ranking.order[0] == 0, (cores, vcpus, gb, spare)
