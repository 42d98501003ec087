"""Sleep in a replay, and in compare and report."""

import collections
import csv
import dataclasses

import numpy as np
import pytest

from kdqn_daemon.power.limits import Limits
from kdqn_daemon.simulation import moving, replay, workload
from tests.unit.export_fixtures import DAY, export, spread_cloud
from tests.unit.rebalancing.clouds import shipped


def run(case, budget, limits):
    policy = replay.Learned(case, shipped(), "energy")
    mover = moving.rebalancer(policy.lifecycle, "energy", budget)
    return replay.replay(case, policy, None, mover, limits)


@pytest.mark.parametrize(("seed", "budget"), [(2, 0), (3, 20)])
def test_no_server_is_ever_on_a_sleeping_host_and_the_future_is_not_seen(seed, budget):
    case = workload.generate(seed, hosts=12, days=2, load=0.7)
    case = dataclasses.replace(case, trace=case.trace.take(slice(None, None, 2)), takeover=0)
    limits = Limits(rejected_percent=5, least_history_seconds=DAY / 4)
    whole, ready, host_of = run(case, budget, limits), collections.defaultdict(float), {}
    for time, action, vm, row in whole.actions:
        if action == "sleep":
            assert all(case.trace.end[each] <= time for each in host_of if host_of[each] == row)
            ready[row] = np.inf
        elif action == "wake":
            assert ready[row] == np.inf
            ready[row] = time + limits.wake_seconds
        else:
            assert ready[row] <= time
            host_of[vm] = row
    assert whole.wakes and whole.metrics.kwh < run(case, budget, None).metrics.kwh

    past = case.trace.take(case.trace.start < 1.2 * DAY)
    blind = dataclasses.replace(past, end=np.where(past.end > past.start[-1], np.inf, past.end))
    cut = run(dataclasses.replace(case, trace=blind), budget, limits)
    assert cut.asleep_hosts and cut.actions == whole.actions[: len(cut.actions)]


def test_the_commands_give_the_saving_that_sleep_brings(kdqn, tmp_path):
    flags = "--export", export(tmp_path, spread_cloud(2)), "--strategy", "energy"
    flags += "--moves-per-day", 20
    alone, _ = kdqn("replay", *flags, "--power", "--actions", tmp_path / "did.csv", "-f", "json")
    with open(tmp_path / "did.csv") as did:
        assert {row["vm"] for row in csv.DictReader(did) if row["action"] == "sleep"} == {""}
    rows, _ = kdqn("compare", *flags, "--price-per-kwh", 0.25, "-f", "json")
    placement, moved, slept = (row for row in rows if row["policy"].startswith("kdqn"))
    assert placement["saved_kwh"] == moved["saved_kwh"] == 0
    assert slept["powered_kwh"] == alone["kwh"] and alone["asleep_hosts"] > 1
    # Each sleeping host saves 90 W, for two days.
    assert slept["saved_kwh"] == pytest.approx(alone["asleep_hosts"] * 0.09 * 48, rel=0.05)
    assert slept["saved_money"] == pytest.approx(slept["saved_kwh"] / 4, abs=0.01)
    kdqn("report", *flags, "--out", tmp_path / "page.html")
    assert f"{slept['saved_kwh']:.1f} kWh" in (tmp_path / "page.html").read_text()
    assert "goes with --power" in kdqn("replay", *flags, "--rejected-percent", 1, status=1)[1]
