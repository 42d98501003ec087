"""Worked cases for each purpose of a move."""

import dataclasses

import pytest

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.rebalancing import drain, planner
from kdqn_daemon.rebalancing.limits import Limits, Restraints
from tests.unit.export_fixtures import NOW, host, server
from tests.unit.rebalancing.clouds import carry_out, holding, planning_input_of

WATTS = {"idle_watts": 100, "peak_watts": 300}


def hosts(names, vcpus=16, cores=None):
    facts = [host(name, vcpus, 4 * vcpus, **WATTS) for name in names]
    return [dataclasses.replace(each, cores=cores or vcpus) for each in facts]


def servers(prefix, *sizes):
    return [server(vcpus, 2 * vcpus, f"{prefix}{number}") for number, vcpus in enumerate(sizes)]


def planned(fleet, strategy, allowed=Limits(), **given):  # noqa: B008
    return [
        move[:3]
        for move in planner.plan(planning_input_of(fleet, strategy, limits=allowed, **given)).moves
    ]


def test_a_host_is_emptied_whole_or_not_at_all():
    fleet = holding(hosts("ab"), a=servers("a", 1, 1), b=servers("b", 2, 2, 2, 2))
    assert planned(fleet, "energy") == [("a0", "a", "b"), ("a1", "a", "b")]
    assert not planned(fleet, "energy", Limits(5), restraints=Restraints(spent=4))
    assert not planned(fleet, "energy", held={"a0": "locked", "b0": "locked"})
    assert not planned(fleet, "energy", Limits(least_gain=1000))
    assert not planned(fleet, "sla")


def test_a_server_that_is_about_to_leave_is_not_worth_its_memory():
    fleet = holding(hosts("ab"), b=servers("b", 4, 4))
    for age, lasting, expected in ((60, 0.01, 0), (30 * 86400, 0.9, 1)):
        fleet.place(server(2, 32, "large"), 0, NOW - age, lasting)
        assert len(planned(fleet, "energy", held={"b0": "locked"})) == expected


def test_a_half_emptied_host_is_finished_first():
    fleet = holding(hosts("abc"), a=servers("a", 1), b=servers("b", 2), c=servers("c", 4, 4))
    assert planned(fleet, "energy", Limits(1))[0][1] == "a"
    begun = Restraints(half_emptied={"b"})
    assert planned(fleet, "energy", Limits(1), restraints=begun)[0][1] == "b"


def test_room_is_made_only_for_a_flavor_that_is_asked_for():
    fleet = holding(hosts("ab"), a=servers("a", 2), b=servers("b", 4, 4))
    assert planned(fleet, Goal(utilisation=1), asked=[server(16, 32)]) == [("a0", "a", "b")]
    assert not planned(fleet, Goal(utilisation=1), asked=[server(1, 1)])


def test_the_busy_server_leaves_an_overloaded_host_for_one_that_can_bear_it():
    fleet = holding(
        hosts("abc", 32, cores=8), a=servers("a", 4, 4, 6), b=servers("b", 7), c=servers("c", 8)
    )
    busy = {"a0": 0.05, "a1": 1, "a2": 1, "b0": 1, "c0": 0.05}
    ((moved, _, destination),) = planned(fleet, "sla", busy=busy)
    assert moved in ("a1", "a2") and destination == "c"
    assert not planned(fleet, "sla"), "no load is measured"


@pytest.mark.parametrize("budget", [4, 8])
def test_the_daemon_keeps_no_moves_back_while_servers_starve(budget):
    fleet = holding(hosts("abcd", 32, cores=8), a=servers("a", *[1] * 20))
    planning = planning_input_of(fleet, "sla", busy=dict.fromkeys(fleet.servers, 1))
    assert (
        len(
            planner.plan(
                dataclasses.replace(planning, limits=Limits(budget, 8)), in_batches=True
            ).moves
        )
        == budget
    )


def test_a_drain_first_moves_what_is_in_the_way():
    fleet = holding(hosts("abc"), a=servers("a", 12), b=servers("b", 6), c=servers("c", 8))
    found = drain.plan(planning_input_of(fleet, "auto"), 0)
    first, second = found.draft.moves
    assert (second.server, second.destination, found.stuck) == ("a0", first.source, {})
    carry_out(fleet, found.draft.moves)


def test_a_drain_says_why_a_server_cannot_leave():
    fleet = holding(hosts("abc"), a=servers("a", 12, 1), b=servers("b", 16))
    fleet.disabled = {"c"}
    stuck = drain.plan(planning_input_of(fleet, "auto", held={"a1": "it is locked"}), 0).stuck
    assert stuck["a1"] == "it is locked"
    assert "1 short of vCPUs" in stuck["a0"] and "1 disabled" in stuck["a0"]


def test_scarce_moves_go_to_the_hosts_with_the_fewest_servers():
    large = [server(2, 24, f"large{number}") for number in range(2)]
    small = [server(1, 1, f"small{number}") for number in range(4)]
    fleet = holding(hosts("abcde", 32), a=large, b=small, c=servers("c", 8), d=servers("d", 8))
    held = {"c0": "locked", "d0": "locked"}
    # With no more to empty than the moves reach, the host that copies less goes first.
    for surplus, source in ((set(), "b"), ({"a", "b"}, "a")):
        moves = planned(fleet, "energy", Limits(4), held=held, surplus=surplus)
        assert {each[1] for each in moves} == {source}
