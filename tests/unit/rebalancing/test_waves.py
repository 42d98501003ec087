"""What holds for every plan of maintenance."""

import collections
import csv
import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet.evacuation import Failover
from kdqn_daemon.fleet.server import STOPPED
from kdqn_daemon.rebalancing.waves import WaveLimits, Waves
from tests.unit.export_fixtures import export, history, host, server, stay
from tests.unit.rebalancing.clouds import carry_out, holding, planning_input_of, random_cloud


def waves_of(planning, *limits):
    everywhere = np.ones(len(planning.fleet.hosts), bool)
    return Waves(planning, everywhere, ~everywhere, WaveLimits(*limits))


@pytest.mark.parametrize("seed", range(12))
def test_each_host_is_empty_once_or_else_held_back_with_a_reason(seed):
    fleet, given = random_cloud(seed)
    planner, serviced = waves_of(planning_input_of(fleet, "auto", **given), 3), []
    for wave in planner:
        assert not {move.server for move in wave.moves} & given["held"].keys()
        carry_out(fleet, wave.moves)
        assert 0 < len(wave.rows) <= 3 and not fleet.in_use[wave.rows].any()
        serviced += wave.rows
    left = np.flatnonzero(planner.pending).tolist()
    assert serviced and sorted(serviced + left) == list(range(12))
    assert all(all(planner.why_held(row).values()) for row in left)


def even_cloud(count, each):
    hosts = [host(f"h{n}", 16, 64, aggregates=[f"rack-{n % 5}"]) for n in range(count)]
    return holding(
        hosts, **{h.name: [server(2, 4, f"{h.name}-{n}") for n in range(each)] for h in hosts}
    )


def test_a_server_moves_about_once_and_no_rack_loses_two_hosts():
    fleet = even_cloud(40, 4)
    found = list(waves_of(planning_input_of(fleet, "auto"), 9, {"rack-*": 1}))
    assert sum(len(wave.rows) for wave in found) == 40 and len(found) <= 10
    assert sum(len(wave.moves) for wave in found) <= 1.05 * len(fleet.servers)
    for wave in found:
        assert max(collections.Counter(row % 5 for row in wave.rows).values()) == 1


def test_where_there_is_room_no_wave_takes_what_an_evacuation_needs():
    fleet = even_cloud(24, 6)
    for wave in waves_of(planning_input_of(fleet, "auto"), 24):
        carry_out(fleet, wave.moves)
        fleet.disabled = {fleet.hosts[row].uuid for row in wave.rows}
        assert not list(Failover(fleet).exposed())
        fleet.disabled = set()


def test_the_command_moves_a_stopped_server_and_names_a_locked_one(kdqn, tmp_path):
    servers = [server(1, 1, "off", held=STOPPED), server(1, 1, "shut", held="it is locked")]
    hosts = [dataclasses.replace(host(name), zone="east") for name in "abc"]
    export(tmp_path, history(hosts, [stay(s, on, 9) for s, on in zip(servers, "ab", strict=True)]))
    plan = "maintenance", "plan", "--export", tmp_path
    _, said = kdqn(*plan, "--zone", "east", "--out", tmp_path / "plan.csv", status=1)
    assert "b is held back by shut: it is locked" in said and "2 waves and 1 move" in said
    with open(tmp_path / "plan.csv") as file:
        rows = [list(row.values())[:4] for row in csv.DictReader(file)]
    assert rows == [["1", "service", "", "c"], ["2", "move", "off", "c"], ["2", "service", "", "a"]]
    assert "No aggregate matches" in kdqn(*plan, "--all", "--at-most", "rak*=1", status=1)[1]
    assert "give one of" in kdqn(*plan, status=1)[1]
