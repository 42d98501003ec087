"""Unknown load is never cool, and a host's own load counts."""

import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet.history import SAMPLES, Samples
from kdqn_daemon.rebalancing import figures, load, moves, planner
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import MoveState
from tests.unit.export_fixtures import NOW, host, server
from tests.unit.rebalancing.clouds import holding, planning_input_of


def steady(*cores):
    return np.repeat(np.array(cores, float)[:, None], SAMPLES, axis=1)


def cloud(**counts):
    """Each host has 16 cores, 64 vCPUs, and so many servers of 4."""
    hosts = [dataclasses.replace(host(name, 64, 256), cores=16) for name in counts]
    on = {name: [server(4, 4, f"{name}{n}") for n in range(counts[name])] for name in counts}
    return holding(hosts, **on)


def draft_of(fleet, samples, strategy="energy"):
    return Draft(dataclasses.replace(planning_input_of(fleet, strategy), samples=samples))


def is_cool(draft, name="a0"):
    resident = draft.fleet.servers[name]
    return draft.cool(resident, draft.destinations(resident)).tolist()


@pytest.mark.parametrize("on_b", [2, 6])
def test_a_hot_host_whose_samples_a_move_has_outdated_gets_nothing(on_b):
    fleet, move = cloud(a=1, b=on_b, c=1), moves.Move("c0", "b", "c", 0, "", "")
    past = [moves.Record(move, NOW, MoveState.DONE, NOW, NOW)]
    draft = draft_of(fleet, load.since_moves(Samples(steady(1, 15.7, 1), {}), NOW, fleet, past))
    assert is_cool(draft) == [False, False, True]
    assert figures.of(draft, [])["overloaded_hosts"] is None


def test_a_host_with_no_figure_gets_nothing():
    draft = draft_of(cloud(a=1, b=1, c=1), Samples(steady(1, np.nan, 1), {}))
    assert is_cool(draft) == [False, False, True]


def test_with_no_figures_at_all_no_host_gets_more_crowded_than_the_source():
    assert is_cool(draft_of(cloud(a=1, b=3, c=4), None)) == [False, True, False]
    assert is_cool(draft_of(cloud(a=8, b=7, c=8), None)) == [False, True, False]


def test_a_hosts_own_load_counts_and_its_busy_server_is_the_one_to_go():
    fleet = cloud(a=3, b=1)
    servers = dict(zip(["a0", "a1", "a2", "b0"], steady(0.01, 3.9, 0.01, 0.01), strict=True))
    draft = draft_of(fleet, Samples(steady(15.9, 0.1), servers), "sla")
    assert figures.of(draft, [])["overloaded_hosts"] == 1
    assert [move.server for move in planner.plan(draft.planning).moves] == ["a1"]
