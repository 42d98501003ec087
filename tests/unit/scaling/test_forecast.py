import itertools

import numpy as np
import pytest

from benchmarks import scaling_loads
from kdqn_daemon.scaling import grey, load
from kdqn_daemon.scaling.forecast import Forecaster
from kdqn_daemon.scaling.policy import FORECASTERS

LOADS = scaling_loads.generate(days=9, seed=1)


def test_the_grey_model_gives_the_textbook_figures():
    """The worked example of Liu Sifeng's textbook on grey systems."""
    samples = np.array([2.874, 3.278, 3.337, 3.390, 3.679])
    assert grey.fit(samples) == pytest.approx((-0.03720, 3.06536), abs=1e-5)
    assert grey.predict(samples, 1) == pytest.approx(3.6136 * np.exp(0.0372), abs=1e-3)


def test_the_grey_model_passes_on_the_highest_value_of_the_horizon():
    rising = 1.05 ** np.arange(10)
    assert grey.predict(rising, 6) == pytest.approx(1.05**15, rel=0.01)
    assert grey.predict(rising[::-1], 6) == pytest.approx(1 / 1.05, rel=0.01)


@pytest.mark.parametrize("kind", FORECASTERS)
@pytest.mark.parametrize("level", [0, 3, 1e9])
def test_a_constant_load_is_forecast_as_it_is(kind, level):
    mean, spread = Forecaster(6, kind)(np.full(3000, float(level)))
    assert mean == pytest.approx(level, rel=1e-6, abs=1e-6)
    assert (spread > 0).all()


@pytest.mark.parametrize("lead", [1, 6, 61])
def test_minute_by_minute_equals_all_at_once(lead):
    """Which also shows that no forecast uses a later minute."""
    rng = np.random.default_rng(lead)
    demand = np.where(rng.random(9 * 1440) < 0.02, np.nan, LOADS["crowds"])
    cuts = sorted({0, *rng.integers(len(demand), size=30), *range(12000, 12070), len(demand)})
    forecaster = Forecaster(lead)
    pieces = [forecaster(demand[start:end]) for start, end in itertools.pairwise(cuts)]
    np.testing.assert_allclose(np.hstack(pieces), Forecaster(lead)(demand), rtol=1e-6)


def test_a_gap_is_not_learned_as_zero():
    demand = np.full(3 * 1440, 5.0)
    demand[1500:2500] = np.nan
    assert Forecaster(6)(demand).mean[~np.isnan(demand)] == pytest.approx(5)


@pytest.mark.parametrize("name", LOADS)
def test_the_blend_is_about_as_good_as_the_best_of_its_parts(name):
    demand = LOADS[name]
    errors = {
        kind: np.sqrt(np.mean((Forecaster(6, kind)(demand).mean[:-6] - demand[6:])[-2880:] ** 2))
        for kind in FORECASTERS
    }
    assert errors["auto"] < 1.05 * min(errors.values())
    assert errors["auto"] < errors["grey"]


def test_one_saturated_resource_does_not_hide_in_the_mean():
    usage = {"cpu": np.array([0.1, 0.5]), "memory": np.array([1.0, 0.3])}
    assert load.weighted({"cpu": 0.9, "memory": 0.1}, usage) == pytest.approx([1.0, 0.48])
