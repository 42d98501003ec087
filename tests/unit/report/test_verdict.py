import numpy as np
import pytest
from scipy import stats

from kdqn_daemon.report import verdict
from kdqn_daemon.report.gains import Comparison
from kdqn_daemon.simulation import past, replay, rules
from kdqn_daemon.simulation.cases import REJECTED
from tests.unit.export_fixtures import spread_cloud


def test_the_interval_is_that_of_a_paired_t_test():
    stock, ours = np.random.default_rng(0).normal(100, 10, (2, 7))
    found = verdict.difference("kWh", stock, ours)
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.ttest_rel(ours, stock).confidence_interval())
    )


def judged(days, stock_loses, we_lose):
    case = past.takeover_of(spread_cloud(days))
    run = replay.replay(case, rules.Fixed(case, rules.STOCK))

    def losing(vms):
        placed = run.placed.copy()
        placed[vms] = REJECTED
        return run._replace(placed=placed)

    return verdict.judge(case, Comparison(losing(stock_loses), losing(we_lose)))


@pytest.mark.parametrize(
    ("days", "stock_loses", "we_lose", "title"),
    [
        (5, slice(8, None, 4), [], "Go active"),
        (5, [], slice(8, None, 4), "Do not go active"),
        (5, slice(10, 25), [], "No clear gain"),  # all on one day
        (5, [], [], "No clear gain"),
        (2, slice(8, None, 4), [], "Too early to say"),
    ],
)
def test_only_a_difference_that_holds_from_day_to_day_decides(days, stock_loses, we_lose, title):
    assert judged(days, stock_loses, we_lose).title == title


def test_emptied_hosts_are_a_gain_but_spreading_is_no_loss():
    case = past.takeover_of(spread_cloud(5))
    run = replay.replay(case, rules.Fixed(case, rules.STOCK))
    samples = [each._replace(empty_hosts=each.empty_hosts + 1) for each in run.samples]
    packed = run._replace(samples=samples)
    found = verdict.judge(case, Comparison(run, packed))
    assert found.title == "Go active" and "fewer host-hours in use" in found.reason
    assert found.differences[-1].mean == pytest.approx(-24, abs=0.1)
    assert verdict.judge(case, Comparison(packed, run)).title == "No clear gain"


def test_no_difference_is_not_an_unclear_one():
    stock = np.array([100.0, 120, 80])
    assert verdict.difference("kWh", stock, stock + 0.1).direction == "same"
    assert verdict.difference("kWh", stock, stock[::-1]).direction == "unclear"
