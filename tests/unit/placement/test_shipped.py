"""What the shipped model must do, on clouds that it was not trained on."""

import numpy as np
import pytest

from kdqn_daemon.learning import episodes, kernel
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import workload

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
