"""What takes more than one direct move, and what a plan says of all that it leaves undone."""

import dataclasses

import numpy as np
import pytest

from benchmarks import consolidation_exact
from kdqn_daemon.fleet import evacuation
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.rebalancing import drain, limits, planner, room
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.limits import Limits
from kdqn_daemon.rebalancing.moves import MoveState, Purpose, Record
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from tests.unit.export_fixtures import NOW, host, server
from tests.unit.rebalancing.clouds import carry_out, holding, planning_input_of, random_cloud
from tests.unit.rebalancing.test_planner import WATTS, hosts, servers

FREELY = consolidation_exact.FREELY


def carried_out(fleet, strategy, allowed=Limits(), **given):  # noqa: B008
    plan = planner.plan(planning_input_of(fleet, strategy, limits=allowed, **given))
    carry_out(fleet, plan.moves)
    return plan


def member(name, policy="anti-affinity", soft=False):
    return server(2, 4, name, group="db", **{"soft_policy" if soft else "policy": policy})


def test_hosts_that_are_each_full_in_one_class_exchange_servers():
    """No server fits any other host at first, but for one small place."""
    busy, large = (lambda n: server(4, 4, f"busy{n}")), (lambda n: server(1, 16, f"large{n}"))
    fleet = holding(
        [host(name, 16, 64, **WATTS) for name in "abcd"],
        a=[*map(busy, range(4))],
        b=[*map(busy, range(4, 7))],
        c=[*map(large, range(4))],
        d=[*map(large, range(4, 8))],
    )
    carried_out(fleet, "energy", FREELY)
    assert fleet.in_use.sum() == 3


def two_that_must_swap():
    """Then b has room for the server of a. Each of b and c also holds a locked server."""
    fleet = holding(
        [host(name, size, 64, **WATTS) for name, size in (("a", 6), ("b", 10), ("c", 8))],
        a=servers("a", 2),
        b=servers("b", 4, 5),
        c=servers("c", 3, 4),
    )
    return fleet, {"b1": "it is locked", "c1": "it is locked"}


def test_a_server_is_parked_where_two_wait_for_each_other():
    fleet, held = two_that_must_swap()
    moved = [move.server for move in carried_out(fleet, "energy", FREELY, held=held).moves]
    assert not fleet.in_use[0] and len(moved) == 4 and len(set(moved)) == 3


def test_a_drain_ejects_a_server_but_parks_none_on_its_host():
    fleet, held = two_that_must_swap()
    assert drain.plan(planning_input_of(fleet, "auto", held=held), 0).stuck.keys() == {"a0"}
    fleet.set_hosts([*fleet.hosts, host("d", 3, 64, max_servers=1, traits=["CUSTOM_OLD"])])
    fleet.place(fleet.servers["a0"].server._replace(traits=("!CUSTOM_OLD",)), 0, 0)
    found = drain.plan(planning_input_of(fleet, "auto"), 0)
    carry_out(fleet, found.draft.moves)
    assert [move[:3] for move in found.draft.moves] == [("c0", "c", "d"), ("a0", "a", "c")]


def test_room_is_cleared_for_a_server_that_itself_stays():
    fleet = holding(hosts("abc"), a=servers("a", 12), b=servers("b", 6), c=servers("c", 8))
    draft = Draft(planning_input_of(fleet, "auto"), is_ordered=True).copy()
    draft.may_receive[0] = False
    cleared = room.clear_for(draft, resident := fleet.servers["a0"])
    assert [move.server for move in cleared.moves] == ["b0"] and not draft.moves
    assert cleared.destinations(resident).tolist() == [False, True, False]


@pytest.mark.parametrize("seed", range(6))
def test_it_frees_as_many_hosts_as_an_exact_solver(seed):
    before, ours, best = consolidation_exact.hosts_in_use(seed)
    assert before >= ours == best


@pytest.mark.parametrize("is_asleep", [False, True])
def test_thirsty_hosts_empty_onto_an_efficient_one(is_asleep):
    old = [host(name, 16, 32, idle_watts=180, peak_watts=300) for name in "ab"]
    new = host("new", 64, 256, idle_watts=200, peak_watts=400)
    fleet = holding([*old, new], a=servers("a", 6, 6), b=servers("b", 6, 6))
    if is_asleep:
        fleet.sleep(2)
        assert not carried_out(fleet, "energy", can_wake=set()).moves
    carried_out(fleet, "energy")
    assert fleet.counts.tolist() == [0, 0, 4]


def test_a_host_with_more_servers_than_a_days_moves_empties_over_days():
    fleet = holding(hosts("ab", 64), a=servers("a", *[2] * 10), b=servers("b", *[2] * 11))
    plans = [carried_out(fleet, "energy", Limits(4)) for _ in range(4)]
    assert [len(plan.moves) for plan in plans] == [4, 4, 2, 0] and not fleet.in_use[0]
    assert "moves: about 6, idle watts: 100), but that takes more moves" in plans[0].shortfalls[0]


@pytest.mark.parametrize(
    ("sizes", "given", "cause", "lifted"),
    [
        ((8, 7), {}, "keep 10% free (--headroom-percent)", {"allowed": Limits(headroom_percent=0)}),
        ((4, 4), {"allowed": Limits(least_gain=99)}, "(--least-gain)", {}),
        ((4, 4), {"held": {"a0": "it is locked", "b0": "it is locked"}}, "stay: it is locked", {}),
        ((4, 4), {"can_sleep": set()}, "none could then sleep", {}),
    ],
)
def test_a_plan_names_the_limit_that_stops_it(sizes, given, cause, lifted):
    def cloud():
        return holding(hosts("ab"), a=servers("a", sizes[0]), b=servers("b", sizes[1]))

    plan = carried_out(cloud(), "energy", **given)
    assert not plan.moves and [cause in each for each in plan.shortfalls] == [True]
    plan = carried_out(cloud(), "energy", **lifted)
    assert len(plan.moves) == 1 and not plan.shortfalls


def test_load_brings_every_host_near_the_mean_and_refills_an_empty_one():
    fleet = holding(hosts("abcd", 64), a=servers("a", *[2] * 28), b=servers("b", *[2] * 12))
    assert not carried_out(fleet, "load").shortfalls
    shares = fleet.usage.used[0] / 64
    assert shares.mean() / 2 <= shares.min() and shares.max() <= shares.mean() + 0.2
    assert not carried_out(fleet, "load").moves


def test_load_names_a_host_that_it_cannot_level():
    fleet = holding(hosts("ab"), a=servers("a", 12), b=servers("b", 1))
    plan = carried_out(fleet, "load", held={"a0": "it is locked"})
    assert "a is 75% allocated, and its pool 41%" in plan.shortfalls[0]


@pytest.mark.parametrize("strategy", ["energy", "capacity", "sla", "load", "auto"])
@pytest.mark.parametrize("soft", [False, True])
def test_every_strategy_first_parts_members_that_share_a_host(strategy, soft):
    fleet = holding(hosts("ab"), a=[member(n, soft=soft) for n in "xy"], b=servers("b", 2))
    plan = carried_out(fleet, strategy, Limits(least_gain=1e6))
    assert [move.purpose for move in plan.moves] == [Purpose.MEND]
    assert fleet.group_members.of("db") == {"a": 1, "b": 1}


def test_an_affinity_group_is_gathered_where_most_of_it_is():
    x, y, z = (member(name, "affinity") for name in "xyz")
    fleet = holding(hosts("abc"), a=[x], b=[y, z])
    assert [move[:3] for move in carried_out(fleet, "sla").moves] == [("x", "a", "b")]


def test_a_group_that_stays_broken_is_named():
    fleet = holding(hosts("ab"), a=[member("x"), member("y")], b=[member("z")])
    assert "broken: 1 (db)" in carried_out(fleet, "sla").shortfalls[0]


def test_relief_wakes_a_host_only_if_no_other_will_do():
    for other, destination in ((1, "b"), (8, "c")):
        fleet = holding(hosts("abc", 32, cores=8), a=servers("a", 6, 6), b=servers("b", other))
        fleet.sleep(2)
        plan = carried_out(fleet, "sla", busy=dict.fromkeys(fleet.servers, 1))
        assert [move.destination for move in plan.moves] == [destination]


def test_a_move_keeps_the_room_to_evacuate_a_host_unless_the_headroom_is_0():
    """Only b could take the largest server, and only b can bear the load of a busy one."""
    facts = [*hosts("a", 24, cores=8), *hosts("bc", 32)]
    residents = {"a": servers("a", 6, 6), "b": servers("b", 2), "c": servers("c", 28)}
    for headroom, count in ((10, 0), (0, 1)):
        fleet = holding(facts, **residents)
        busy = dict.fromkeys(fleet.servers, 1)
        plan = carried_out(fleet, "sla", Limits(headroom_percent=headroom), busy=busy)
        assert len(plan.moves) == count
        assert any("room to evacuate" in each for each in plan.shortfalls) == (not count)


@pytest.mark.parametrize("strategy", ["energy", Goal(utilisation=1), "sla", "load"])
def test_no_plan_takes_away_the_room_to_evacuate_a_host(strategy):
    for seed in range(0, 16, 2):
        fleet, given = random_cloud(seed)
        after = planner.plan(planning_input_of(fleet, strategy, **given)).draft.fleet
        assert not evacuation.takes_room(fleet, after)


def test_record_mode_plans_on_from_what_it_has_recorded():
    fleet = holding(hosts("abc", 32, cores=8), a=servers("a", *[1] * 9))
    busy, past = dict.fromkeys(fleet.servers, 1), []
    for _ in range(4):
        known = limits.restraints(past, Limits(), NOW)
        planning = planning_input_of(fleet, "sla", busy=busy, restraints=known)
        planned = planner.plan(planning, in_batches=True).moves
        past += [Record(move, NOW, MoveState.RECORDED, NOW, NOW) for move in planned]
    assert len(past) == 1


@pytest.mark.parametrize("liked", [1, 2])
def test_placement_chooses_among_destinations_that_are_equally_good(monkeypatch, liked):
    monkeypatch.setattr(PlanningInput, "preferences", lambda *given: 1.0 * (given[3] == liked))
    fleet = holding(hosts("abc"), a=servers("a", 2), b=servers("b", 8), c=servers("c", 10))
    named = fleet.servers["a0"].server._replace(name="web", project="shop")
    fleet.place(named, 0, 0, 0.9)
    (move,) = carried_out(fleet, "energy").moves
    assert (move.destination, move.name, move.project) == ("abc"[liked], "web", "shop")


def test_every_rule_holds_when_hosts_are_packed_to_the_brim():
    ejected = 0
    for seed in range(12):
        fleet, given = random_cloud(seed)
        given["limits"] = dataclasses.replace(given["limits"], least_gain=0, headroom_percent=0)
        planning = planning_input_of(fleet, "energy", **given)
        draft = Draft(planning).copy()
        for move in (planned := planner.plan(planning).moves):
            resident, row = draft.fleet.servers[move.server], fleet.row_of[move.destination]
            assert not planning.hindrance(resident)
            assert np.flatnonzero(
                draft.cool(resident, draft.destinations(resident)) & draft.only(row)
            ).size
            draft.move(resident, draft.only(row), move.purpose, "")
        carry_out(fleet, planned)
        ejected += sum(move.purpose == Purpose.ROOM for move in planned)
    assert ejected
