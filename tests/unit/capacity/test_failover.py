import itertools
import random

import pytest

from kdqn_daemon.capacity import failover
from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.evacuation import Failover
from kdqn_daemon.rebalancing import planner
from tests.unit.export_fixtures import export, history, host, server, stay
from tests.unit.rebalancing.clouds import holding, planning_input_of, random_cloud


def cloud():
    """The hosts are equal and a is the emptiest, but no other has room for its one server."""
    hosts = [host(name, 16, 64, aggregates=["left"] * (name != "c")) for name in "abc"]
    stays = [stay(server(1, 33, "large"), "a", 9)]
    stays += [stay(server(1, 4, f"{on}{n}"), on, 9) for on in "bc" for n in range(9)]
    return history(hosts, stays, {"tiny": server(1, 1)})


def test_the_worst_host_is_named_by_failover_and_by_capacity(kdqn, tmp_path):
    source = "--export", export(tmp_path, cloud())
    table, said = kdqn("failover", *source, "-f", "value", status=1)
    assert table.splitlines()[0].split() == ["a", "1", "large"] and "1 host" in said
    (row,) = kdqn("capacity", *source, "-f", "json")[0]
    assert (row["after_failure"]["host"], row["after_failure"]["homeless"]) == ("a", 1)
    assert kdqn("failover", "b", *source, "-f", "json")[0][0]["destination"] in "ac"
    assert failover.scarce(cloud())[0] == 1


@pytest.mark.parametrize(
    ("counts", "is_scarce"),
    [((1, 1, 0), False), ((2, 2, 2), False), ((3, 3, 2), True), ((4, 4, 0), True), ((3, 3), True)],
)
def test_in_a_small_zone_only_the_last_places_are_scarce(counts, is_scarce):
    """A host has four places. Keeping them all would pile a roomy zone's servers on one host."""
    names = "abc"[: len(counts)]
    stays = [
        stay(server(8, 16, f"{on}{n}"), on, 9)
        for on, count in zip(names, counts, strict=True)
        for n in range(count)
    ]
    _, shapes = failover.scarce(history([host(name, 32, 64) for name in names], stays))
    assert [each.resources for each in shapes] == [server(8, 16).resources] * is_scarce


def test_the_loss_of_an_aggregate():
    (loss,) = failover.of_aggregates(cloud())
    assert (loss.name, loss.servers, len(loss.stranded)) == ("left", 10, 3)


@pytest.mark.parametrize("seed", range(12))
def test_an_evacuation_keeps_every_rule_and_the_quick_check_agrees(seed):
    fleet, _ = random_cloud(seed)
    checked = Failover(fleet)
    for row in range(len(fleet.hosts)):
        placed, stranded = checked.evacuation([row])
        assert checked.stranded(row) == stranded
        after = fleet.copy()
        for each in fleet.servers_on(row):
            after.remove(each.server.uuid)
        for each, to in placed:
            assert to != row and fleet.hosts[to].zone == fleet.hosts[row].zone
            assert fit.hosts(after, each.server)[to]
            after.place(each.server, to, 0)


def test_it_seldom_misses_an_evacuation_that_exists():
    dice, missed, possible = random.Random(0), 0, 0
    for _ in range(100):
        free = [(dice.randint(2, 8), dice.randint(2, 8)) for _ in range(3)]
        sizes = [(dice.randint(1, 4), dice.randint(1, 4)) for _ in range(5)]
        hosts = [host("lost", 99, 99), *(host(str(n), *room) for n, room in enumerate(free))]
        fleet = holding(hosts, lost=[server(*size, str(n)) for n, size in enumerate(sizes)])
        exists = any(
            all(
                sum(size[k] for size, to in zip(sizes, choice, strict=True) if to == n) <= room[k]
                for n, room in enumerate(free)
                for k in (0, 1)
            )
            for choice in itertools.product(range(3), repeat=5)
        )
        is_safe = not Failover(fleet, failover.TRIES).stranded(0)
        assert exists or not is_safe
        possible, missed = possible + exists, missed + (exists and not is_safe)
    assert possible > 30 and missed <= 0.15 * possible


def test_a_plan_makes_the_room_with_the_fewest_moves(kdqn, tmp_path):
    source = "--export", export(tmp_path, cloud())
    plan, _ = kdqn("rebalance", "plan", "--failover", *source, "-f", "json")
    assert [move["memory_gb"] for move in plan["moves"]] == [4] * 2 and not plan["shortfalls"]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("strategy", ["energy", "load"])
def test_no_plan_exposes_a_host_that_was_safe(seed, strategy):
    fleet, more = random_cloud(seed)
    before = {row for row, _ in Failover(fleet).exposed()}
    after = planner.plan(planning_input_of(fleet, strategy, **more)).draft.fleet
    assert {row for row, _ in Failover(after).exposed()} <= before
