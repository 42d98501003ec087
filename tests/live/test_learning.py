"""The whole loop, in shadow mode and on SQLite: outcomes, training, the gate, and promotion."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import workload_shift
from kdqn_daemon.placement.model import Model
from kdqn_daemon.store import history
from tests import histories
from tests.live.driving import eventually, records_match, run_json
from tools.cloud import layout

DAYS = 4


@pytest.fixture(scope="module", autouse=True)
def shifts():
    """Simulated on the core that the daemon's trainer leaves idle. One seed alone is luck."""

    def simulate():
        start = Model.untrained(seed=0)
        clouds = {seed: workload_shift.made_up(seed, hosts=12) for seed in range(3)}
        return [workload_shift.run(start, c, seed, effort=0.02) for seed, c in clouds.items()]

    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(simulate)


def stored_history(daemon):
    with daemon.database().reading() as connection:
        return history.load(connection)


def test_a_model_is_trained_judged_and_served_with_no_restart(any_daemon, servers, tmp_path):
    daemon = any_daemon
    poor = Model.untrained(seed=0)
    poor.save(tmp_path / "poor.npz")
    # These random weights spread, which on a small cloud may serve auto well, but never energy.
    daemon.restart(
        f"[DEFAULT]\nmode = shadow\nstrategy = energy\nstate_path = {tmp_path}\n"
        f"[database]\nconnection = sqlite:///{tmp_path}/kdqn.db\n"
        f"[placement]\nmodel_path = {tmp_path}/poor.npz\n"
        "[learning]\ninterval_hours = 0.0005\neffort = 0.02\nmin_servers = 2000\n"
    )
    started = daemon.call("status")
    assert started["model"] == poor.fingerprint
    servers.hosts(servers.burst(3, "small"))
    eventually(lambda: records_match(daemon, servers))
    # Notifications fill the records at once, but training reads what the next poll stores.
    eventually(lambda: len(stored_history(daemon).allocations) >= 3)
    eventually(lambda: daemon.notes().get("learning", "").startswith("waiting for history"))

    # A test cannot wait for days, so the days before this cloud began are made up.
    earlier = histories.lives(
        2000, DAYS, until=time.time() - 3600, sizes=list(layout.FLAVORS.values())
    )
    with daemon.database().writing() as connection:
        histories.store(connection, earlier)
    eventually(lambda: daemon.call("status")["model"] != poor.fingerprint, seconds=540, every=1)

    def winners():  # the gate may refuse a first try that is worse under some strategy
        return [row for row in run_json("kdqn", "model", "list") if row["won"]]

    first = winners()[-1]
    assert first["rival"] == poor.fingerprint
    assert first["trained_on"] + first["judged_on"] >= len(earlier) + 3
    record = daemon.call("explain", server=servers.boot())
    assert record["model"] in [row["model"] for row in winners()]
    assert daemon.call("status")["run"] == started["run"]
    daemon.stop()  # or it would train on and on


def test_after_a_shift_of_workload_the_learner_beats_its_frozen_model(shifts):
    results = shifts.result()
    assert sum(each.promotions for each in results) > 0
    assert sum(each.gain for each in results) > 0
