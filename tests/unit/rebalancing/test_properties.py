"""What holds for every plan."""

import collections
import dataclasses

import numpy as np
import pytest

from kdqn_daemon.rebalancing import drain, from_history, limits, planner, room
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.limits import DAY, Limits, Restraints
from kdqn_daemon.rebalancing.moves import MoveState, Record
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.simulation import moving, replay, rules, workload
from tests.unit.export_fixtures import NOW, history, host, server, stay
from tests.unit.rebalancing.clouds import carry_out, planning_input_of, random_cloud, shipped

STRATEGIES = ("energy", "capacity", "sla", "load", "auto")
ENERGY = from_history.Placing("energy", shipped())


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_step_breaks_a_rule_or_the_budget(strategy):
    made = 0
    for seed in range(12):
        fleet, given = random_cloud(seed)
        given["limits"] = dataclasses.replace(given["limits"], moves_per_day=(budget := 2 + seed))
        planning, before = planning_input_of(fleet, strategy, **given), dict(fleet.servers)
        planned = planner.plan(planning).moves
        assert fleet.servers == before and len(planned) <= budget
        for move in planned:
            assert move.server not in given["held"]
            assert not {move.source, move.destination} & {"h0", "h1"}
            zones = {fleet.hosts[fleet.row_of[host]].zone for host in move[1:3]}
            assert given["limits"].cross_zones or len(zones) == 1
        carry_out(fleet, planned)
        made += len(planned)
    assert made > 5


@pytest.mark.parametrize("seed", range(12))
def test_a_drain_and_an_order_for_room_break_no_rule(seed):
    fleet, given = random_cloud(seed)
    planning, row = planning_input_of(fleet, "auto", **given), 2 + seed % 10
    found, drained = drain.plan(planning, row), fleet.copy()
    carry_out(drained, found.draft.moves)
    assert {each.server.uuid for each in drained.servers_on(row)} == found.stuck.keys()
    flavor = server(16, 32)
    draft = room.room_for(Draft(planning, is_ordered=True), flavor, 99, 10)
    gained = room.count(draft, flavor) - room.count(Draft(planning), flavor)
    assert len(draft.moves) <= 10 and (gained > 0) == bool(draft.moves)
    carry_out(fleet, draft.moves)


@pytest.fixture(params=["shipped", "arbitrary"])
def any_model(request, monkeypatch):
    if request.param == "arbitrary":
        dice = np.random.default_rng(0)
        monkeypatch.setattr(PlanningInput, "preferences", lambda *given: dice.random(len(given[3])))


def until_rest(seed, strategy, *, sees_history):
    """Return each server's hosts in turn. The planner has no record of its own moves."""
    fleet, given = random_cloud(seed)
    visited = {name: [each.host] for name, each in fleet.servers.items()}
    for _ in range(10):
        known = Restraints(left={name: {*visited[name][:-1]} for name in visited if sees_history})
        planning = planning_input_of(fleet, strategy, restraints=known, **given)
        if not (planned := planner.plan(planning).moves):
            return visited.values()
        carry_out(fleet, planned)
        for move in planned:
            visited[move.server].append(move.destination)
    pytest.fail("It does not come to rest")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_steady_cloud_comes_to_rest_even_with_no_memory_of_its_moves(any_model, strategy):
    found = [until_rest(seed, strategy, sees_history=False) for seed in range(6)]
    assert any(len(hosts) > 1 for each in found for hosts in each)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_novas_history_alone_keeps_a_server_from_going_back(any_model, strategy):
    for seed in range(6):
        for hosts in until_rest(seed, strategy, sees_history=True):
            assert len(set(hosts)) == len(hosts)


@pytest.mark.parametrize(("days_ago", "destinations"), [(2, []), (8, ["a"])])
def test_a_host_that_a_server_left_is_barred_for_a_week(days_ago, destinations):
    stays = [
        stay(server(1, 2, "s"), "a", 20, 20 - days_ago),
        stay(server(1, 2, "s"), "b", days_ago),
    ]
    cloud = history([host("a"), host("b")], stays)
    draft = Draft(from_history.planning_input(cloud, ENERGY, Limits()))
    rows = np.flatnonzero(draft.destinations(draft.fleet.servers["s"]))
    assert [draft.name(row) for row in rows] == destinations


def test_a_request_that_no_empty_host_could_take_is_no_demand():
    stays = [stay(server(999, 1, "absurd"), "", 1, 0), stay(server(2, 2, "refused"), "", 1, 0)]
    found = from_history.planning_input(history([host("a")], stays), ENERGY, Limits())
    assert [need.flavor.resources["VCPU"] for need in found.needs] == [2]
    assert [flavor.vcpus for flavor in found.lifecycle.history.demand.mix.flavors] == [2]


@pytest.mark.parametrize("seed", range(6))
def test_no_server_goes_back_however_the_load_and_the_strategy_swing(seed):
    fleet, given = random_cloud(seed)
    random, past, allowed = np.random.default_rng(seed), [], Limits(1000, cooldown_seconds=0)
    visited = {name: [each.host] for name, each in fleet.servers.items()}
    for strategy in ("energy", "load", "sla") * 2:
        given["busy"] = {name: random.choice([0.05, 1]) for name in fleet.servers}
        restraints = limits.restraints(past, allowed, NOW)
        planning = planning_input_of(fleet, strategy, restraints=restraints, **given)
        planned = planner.plan(planning).moves
        carry_out(fleet, planned)
        past += [Record(move, NOW, MoveState.DONE, NOW, NOW) for move in planned]
        for move in planned:
            visited[move.server].append(move.destination)
    assert past and all(len(set(hosts)) == len(hosts) for hosts in visited.values())


@pytest.fixture(scope="module")
def taken_over():
    case = workload.generate(3, hosts=10, days=2.5, load=0.6)
    case = dataclasses.replace(case, trace=case.trace.take(slice(None, None, 2)))
    stock = replay.replay(case, rules.Fixed(case, rules.STOCK))
    hosts = np.array([case.fleet[row].name if row >= 0 else "" for row in stock.placed], object)
    return dataclasses.replace(
        case, trace=dataclasses.replace(case.trace, host=hosts), takeover=DAY
    )


def with_moves(case, budget):
    policy = replay.Learned(case, shipped(), "energy")
    return replay.replay(case, policy, None, moving.rebalancer(policy.lifecycle, "energy", budget))


def test_a_replay_keeps_the_limits_gains_and_does_not_see_the_future(taken_over):
    whole = with_moves(taken_over, 8)
    made = [each for each in whole.actions if each.action == "move"]
    times = np.array([each.time for each in made])
    assert len(times) and (times[8:] - times[:-8] >= DAY).all()
    last = collections.defaultdict(lambda: -np.inf)
    for each in made:
        assert each.time - last[each.vm] >= Limits.cooldown_seconds
        last[each.vm] = each.time
    assert whole.metrics.density_pct > with_moves(taken_over, 0).metrics.density_pct

    past = taken_over.trace.take(taken_over.trace.start < 1.6 * DAY)
    now = past.start[-1]
    blind = dataclasses.replace(past, end=np.where(past.end > now, np.inf, past.end))
    cut = with_moves(dataclasses.replace(taken_over, trace=blind), 8)
    assert cut.moves and cut.actions == whole.actions[: len(cut.actions)]


@pytest.mark.parametrize("seed", range(8))
def test_no_hindered_server_is_overlooked(seed):
    fleet, given = random_cloud(seed)
    restraints = Restraints(resting={"s3": "it was moved lately"}, failing={"h4"})
    given["limits"] = Limits(1000, excluded_projects={""} if seed == 0 else set())
    draft = planner.plan(planning_input_of(fleet, "energy", **given, restraints=restraints)).draft
    hindered = {name for name in draft.fleet.servers if draft.hindrance(name)}
    assert hindered and hindered <= {each.server.uuid for each in draft.perhaps_hindered()}
