import dataclasses
import multiprocessing
import os
import signal

import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement.model import Model
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.simulation import rules, runs, workload
from kdqn_daemon.simulation.runs import Run

WANTED = [Run(rules.STOCK), Run("auto", seed=1), Run("energy", 10, Limits(least_history_seconds=0))]


@pytest.fixture
def case(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    return dataclasses.replace(workload.generate(0, hosts=8, days=0.3, load=0.5), takeover=0)


def test_other_processes_decide_as_this_one_does(case, monkeypatch):
    alone = runs.play(case, Model.load(), WANTED)
    monkeypatch.setattr(runs, "FEW_VMS", 0)
    together = runs.play(case, Model.load(), WANTED)
    assert len({tuple(each.actions) for each in alone.values()}) == 3
    for run in WANTED:
        assert together[run].actions == alone[run].actions
        assert together[run].fleet.servers == alone[run].fleet.servers
    assert not multiprocessing.active_children()


class Killed(Run):
    def play(self, case, model, tell):
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_process_that_is_killed_is_an_error_and_no_wait(case, monkeypatch):
    monkeypatch.setattr(runs, "FEW_VMS", 0)
    assert os.cpu_count() > 1  # or the test itself would be killed
    with pytest.raises(KdqnError, match="lack of memory"):
        runs.play(case, Model.load(), [Run("auto"), Killed("energy")])
