import numpy as np
import pytest

from benchmarks import scaling_loads
from kdqn_daemon.cli import main
from kdqn_daemon.scaling import planner, recorded, replay, rivals
from kdqn_daemon.scaling.policy import PLANNERS, Policy

LOADS = scaling_loads.generate(days=8, seed=2)


@pytest.mark.parametrize("allowed", [0.2, 2])
def test_the_margin_finds_the_stated_unserved_share(allowed):
    run = replay.replay(LOADS["noisy"], Policy(unserved_percent=allowed))
    unserved = replay.measure(LOADS["noisy"], run.sizes, 5, skip=4 * 1440)["unserved_percent"]
    assert 0.5 * allowed < unserved < 1.2 * allowed


def test_members_are_ready_before_an_hourly_job():
    run = replay.replay(LOADS["hourly-job"], Policy())
    assert replay.measure(LOADS["hourly-job"], run.sizes, 5, skip=4 * 1440)["unserved_percent"] < 1


def test_a_surprise_is_met_at_once_and_left_by_thirds():
    demand = np.r_[np.full(3000, 4.5), np.full(30, 40), np.full(60, 4.5)]
    sizes = replay.replay(demand, Policy()).sizes
    assert set(sizes[200:3000]) == {5}
    assert sizes[3001] >= 40
    assert sizes[3034] > 35  # five minutes after the fall
    assert (np.diff(sizes) >= -np.ceil(sizes[:-1] / 3)).all()
    assert sizes[-1] < 15


@pytest.mark.parametrize("kind", PLANNERS)
def test_sizes_keep_to_their_bounds_on_any_load(kind):
    rng = np.random.default_rng(0)
    demand = np.repeat(rng.choice([0, 1e-9, 5, 1e9, np.nan], 60), rng.integers(1, 90, 60))
    sizes = replay.replay(demand, Policy(min_size=3, max_size=8, planner=kind)).sizes
    assert (sizes.min(), sizes.max()) == (3, 8)
    assert not np.diff(sizes)[np.isnan(demand[1:])].any()


@pytest.mark.parametrize(("forecast", "size"), [(8.1, 13), (8, 10), (5, 10), (4.9, 9)])
def test_step_scaling(forecast, size):
    advice = planner.advise(Policy(planner="step"), planner.Memory(), 10, 1, forecast, 1)
    assert advice.size == size


def daily_load(days, noise=0.02):
    minutes = np.arange(days * 1440)
    wobble = 1 + noise * np.random.default_rng(4).normal(size=len(minutes))
    return (20 + 5 * np.sin(minutes * 2 * np.pi / 1440)) * wobble


@pytest.mark.parametrize(("minutes", "times"), [(1, 1000), (1, 1e7), (5, 1000), (2, 6)])
def test_a_false_peak_is_not_a_pattern(minutes, times):
    demand, peak = daily_load(11), 7 * 1440 + 600
    usual = replay.replay(demand, Policy(max_size=200)).sizes
    demand[peak : peak + minutes] *= times
    sizes = replay.replay(demand, Policy(max_size=200)).sizes
    assert sizes[peak:][: 3 * 1440].sum() < 1.05 * usual[peak:][: 3 * 1440].sum()
    assert sizes[peak + 120 :].max() <= usual.max() + 1


def test_an_hour_of_false_readings_costs_nothing_afterwards():
    demand, peak = daily_load(6), 3 * 1440
    usual = replay.replay(demand, Policy(max_size=200)).sizes
    demand[peak : peak + 60] *= 1000
    sizes = replay.replay(demand, Policy(max_size=200)).sizes
    assert sizes[peak + 30] == 200  # it might be true
    assert sizes[peak + 180 :].sum() < 1.02 * usual[peak + 180 :].sum()


@pytest.mark.parametrize(("shift", "times"), [(60, 3), (-60, 3), (60, 8)])
def test_a_daily_job_that_moves_is_served_from_its_third_day(shift, times):
    demand = daily_load(15)
    starts = [day * 1440 + 600 + shift * (day >= 9) for day in range(15)]
    for start in starts:
        demand[start : start + 20] *= times
    sizes = replay.replay(demand, Policy(max_size=400)).sizes
    serving = np.min([np.roll(sizes, age) for age in range(1, 7)], axis=0)
    for start in starts[11:]:
        job = slice(start, start + 20)
        assert np.maximum(demand - serving, 0)[job].sum() < 0.01 * demand[job].sum()


def test_rivals_are_tuned_to_serve_as_much_and_hold_through_gaps():
    demand = LOADS["daily"][: 2 * 1440].copy()
    demand[100:200] = np.nan
    strict, loose = (rivals.compare(demand, Policy(), share) for share in (0.1, 2))
    for name in ("alarms", "hpa"):
        assert strict[name]["unserved_percent"] <= 0.1 < loose[name]["unserved_percent"] <= 2
        assert strict[name]["paid_per_demand"] > loose[name]["paid_per_demand"]
    assert len(set(rivals.alarms(demand, 0.8, Policy())[105:200])) == 1
    assert len(set(rivals.hpa(demand, 0.8, Policy(), 30)[100:200])) == 1


def test_a_member_is_paid_for_while_it_boots():
    figures = replay.measure(
        np.array([1.0, 2, 2, 2, 2]), np.array([1.0, 2, 2, 2, 2]), boot_minutes=2
    )
    assert figures["unserved_percent"] == pytest.approx(100 * 3 / 9)
    assert figures["paid_per_demand"] == pytest.approx(8 / 9)


def run(tmp_path, rows, *more):
    (tmp_path / "load.csv").write_text(f"minute,demand\n{rows}")
    files = ["--load", f"{tmp_path}/load.csv", "--sizes", f"{tmp_path}/sizes.csv"]
    return main.main(["scale", "replay", *files, *more])


def test_the_command_holds_through_gaps_and_draws(tmp_path):
    assert run(tmp_path, "10,2.5\n11,\n14,7\n", "--plot", f"{tmp_path}/plot.svg") == 0
    assert (tmp_path / "sizes.csv").read_text() == "minute,size\n10,3\n11,3\n14,8\n"
    assert "forecast" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    "rows",
    [
        "0,1005.5\n1,NaN\n2,n/a\n3,2.5\n",
        '0,"1,005.50"\n3,2.5\n',
        '0,"1.005,50"\n3,"2,5"\n',
        "2026/03/04 09:00:00,1005.5\n2026/03/04 09:03:00,2.5\n",
    ],
)
def test_a_load_is_read_as_exports_write_it(tmp_path, rows):
    (tmp_path / "load.csv").write_text(f"minute,demand\n{rows}")
    demand = recorded.read_load(tmp_path / "load.csv").demand
    np.testing.assert_equal(demand, [1005.5, np.nan, np.nan, 2.5])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("4 Mar 2026 09:00,1\n", [], "is not an ISO date"),
        ("04/03/2026 09:00,1\n", [], "is not an ISO date"),
        ("0,1\n0,2\n", [], "line 3, column minute: '0' appears twice"),
        ("0,1\n1,-2\n", [], "line 3, column demand: '-2' is below 0"),
        ("0,1\n", ["--days", "3"], "go with --query"),
        ("0,1\n1e300,1\n", [], "more than two years"),
        ("0,\n", [], "every cell is empty"),
        ("0,1\n", ["--boot-minutes", "-1"], "--boot-minutes must be"),
        ("0,1\n", ["--plot", "plot.exe"], "must end in"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, capsys, rows, options, message):
    assert run(tmp_path, rows, *options) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "sizes.csv").exists()
