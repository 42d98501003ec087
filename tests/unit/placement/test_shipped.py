"""What the shipped model must do, on clouds that it was not trained on."""

import dataclasses
import itertools

import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import GPU, Extras
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.learning import episodes
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay, workload
from kdqn_daemon.simulation.cases import Case, objects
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


@pytest.mark.parametrize("strategy", ["capacity", "auto"])
def test_single_gpus_leave_whole_hosts_for_a_flavor_of_eight(strategy):
    fleet = [Host(n, n, 96, resources.plain(96, 384 * 1024, 100) | {GPU: 8}) for n in "abcdef"]
    gpus = np.array([1] * 20 + [8] * 3)
    plain = workload.generate(0, hosts=4, days=0.2).trace.take(slice(len(gpus)))
    needs = objects([plain.needs[0]._replace(resources=Extras({GPU: n})) for n in gpus.tolist()])
    size, end = gpus[:, None] * [8.0, 32768, 0], np.full(len(gpus), np.inf)
    case = Case(fleet, dataclasses.replace(plain, size=size, end=end, needs=needs))
    assert replay.replay(case, replay.Learned(case, Model.load(), strategy)).rejected_gpu_pct == 0
