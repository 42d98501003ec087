import dataclasses

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.history import UNKNOWN_HOST, Allocation, History, Rejection
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.simulation import past
from tests.unit.export_fixtures import host, server

FLEET = [host("a"), host("b")]


def test_history_becomes_a_case_in_which_a_gap_is_not_idleness():
    ran = [
        Allocation(server(1, 1, "ancient"), "a", 10, 3500),
        Allocation(server(1, 1, "new"), UNKNOWN_HOST, 3700),
    ]
    usage = [(3000, {"a": 0.2}), (3600, {"a": 0.4, "b": 0.9})]
    case = past.for_training(History(FLEET, ran, 3000, 4000), usage)
    assert case.trace.names.tolist() == ["ancient", "new"]
    assert (case.trace.start.tolist(), case.trace.end.tolist()) == ([0, 700], [500, np.inf])
    assert case.trace.series.tolist() == [0, 2]
    assert np.allclose(case.usage, [[0.2, 0.9, 0.5], [0.3, 0.9, 0.5], [0.4, 0.9, 0.5]])


def test_training_sees_whole_requests_once_and_the_boots_that_failed():
    needs = {"zone": "east", "numa_nodes": 2, "group": "g", "policy": "affinity"}
    moved = server(1, 1, "moved", {"VGPU": 1, "CUSTOM_GONE": 1}, **needs)
    ran = [Allocation(moved, "a", 10, 20), Allocation(moved, "c", 20, 50)]
    fleet, failed = [*FLEET, host("c", extras={"VGPU": 2})], [Rejection(server(9, 9), 30)]
    trace = past.for_training(History(fleet, ran, 0, 60, rejections=failed)).trace
    assert (trace.start.tolist(), trace.end.tolist()) == ([10, 30], [50, 70])
    assert trace.server(0, "moved") == server(1, 1, "moved", {"VGPU": 1}, **needs)


def test_in_training_a_server_needs_pages_of_its_own_size():
    fleet = [host("small"), host("huge")]
    fleet[1] = dataclasses.replace(fleet[1], huge_pages_mb=fleet[1].size.memory_mb - 1024)
    asked = [server(1, 2, "a", huge_pages=True), server(1, 2, "b"), server(1, 1, "c")]
    case = past.for_training(History(fleet, [Allocation(s, "small", 10) for s in asked], 0, 60))
    fits = [fit.hosts(Fleet(case.fleet), case.trace.server(vm)).tolist() for vm in range(3)]
    assert fits == [[False, True], [True, False], [True, True]]


def test_a_measured_server_has_its_own_usage_and_the_others_their_hosts():
    ran = [Allocation(server(4, 1, "busy"), "a", 3000), Allocation(server(1, 1, "new"), "a", 3700)]
    case = past.for_training(History(FLEET, ran, 3000, 4000), [(3000, {"a": 0.2})])
    load = [("busy", [(3000, 1)]), ("busy", [(3000, 2), (3600, 9), (3900, 0)]), ("new", [])]
    case = past.with_server_load(case, [*load, ("gone", [(3000, 1)])], 3000)
    assert np.allclose(case.usage[:, case.trace.series].T, [[0.5, 0.75, 1], [0.2, 0.2, 0.2]])
