import numpy as np
import pytest

from benchmarks import scaling_loads
from kdqn_daemon.cli import main
from kdqn_daemon.scaling import planner, replay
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
    demand = replay.read_load(tmp_path / "load.csv").demand
    np.testing.assert_equal(demand, [1005.5, np.nan, np.nan, 2.5])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("4 Mar 2026 09:00,1\n", [], "is not an ISO date"),
        ("04/03/2026 09:00,1\n", [], "is not an ISO date"),
        ("0,1\n0,2\n", [], "line 3, column minute: '0' appears twice"),
        ("0,1\n1,-2\n", [], "line 3, column demand: '-2' is below 0"),
        ("0,1\n0.5,1\n", [], "is not a whole minute"),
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
