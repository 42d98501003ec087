"""Groups that cannot grow, and measurements that must not be believed."""

import pytest

from kdqn_daemon.worker.jobs import metrics

SIGNALS = {"signals": {"out": "out", "in": "in"}}
PLAIN = {"load": {"member_query": "jobs", "full": 1}}


def spread(world, stack, demand, minutes):
    for _ in range(minutes):
        stack.load = dict.fromkeys(stack.members, demand / len(stack.members))
        world.run()


def unmet(world):
    *_, metric = metrics._of_groups({"web": world.status()})
    return [sample.value for sample in metric.samples]


@pytest.mark.parametrize(
    ("group", "bounds", "requests", "cause"),
    [
        (SIGNALS | {"max_size": 5}, {"max_size": 5}, [5], "max_size is 5"),
        (SIGNALS, {"max_size": 5}, [5], "template allows no step from 5"),
        ({}, {"max_size": 5}, [5], "template allows no step from 5"),
        ({"max_size": 5}, {}, [5], "max_size is 5"),
        (SIGNALS | {"max_size": 5}, {"max_size": 9}, [], "would overshoot, to 6"),
    ],
)
def test_a_group_grows_as_far_as_it_may_and_says_that_it_is_short(
    world, group, bounds, requests, cause
):
    web = world.cloud.add("web", size=3, load=1, step=3, bounds=bounds)
    world.describe(web=group | PLAIN)
    spread(world, web, 7, minutes=12)
    assert (web.requests, world.status()["state"]) == (requests, "short")
    assert unmet(world) == [pytest.approx(7 - len(web.members))]
    code, output = world.kdqn("status")
    assert code == 1 and cause in output
    spread(world, web, 2.9, minutes=1)
    assert (world.status()["state"], unmet(world)) == ("steady", [0])


def test_a_step_in_is_cut_short_too(world):
    web = world.cloud.add("web", size=3, load=0.1, step=3, bounds={"min_size": 2})
    world.describe(web=SIGNALS)
    world.run(20)
    assert web.requests == [2]


def test_a_policy_with_a_smaller_exact_size_is_not_signalled_for_more(world):
    exact = {"scaling_adjustment": 2, "adjustment_type": "exact_capacity"}
    web = world.cloud.add("web", size=4, load=1, policies={"out": exact})
    world.describe(web=SIGNALS)
    world.run(2)
    assert (web.requests, world.status()["state"]) == ([], "short")


def test_a_partial_sum_does_not_scale_a_group_in(world):
    web = world.cloud.add("web", size=9, load=0.1)
    world.describe(web={"load": {"total_query": "rate(hits[2m])", "full": 1}})
    world.cloud.warnings = ["no answer from a store"]
    world.run(10)
    assert (web.requests, world.status()["state"]) == ([], "no data")
    assert "no answer from a store" in world.status()["reason"]
    world.cloud.warnings = []
    world.run(2)
    assert web.requests[0] == 6


@pytest.mark.parametrize("key", ["total_query", "member_query"])
@pytest.mark.parametrize(
    ("query", "past", "is_refused"),
    [
        ("cpu", [n % 40 for n in range(200)], True),
        ("cpu", [n // 5 for n in range(200)], True),
        ("cpu", [1, 2, 3, 4], True),
        ("sum(hits_total)", [5], True),
        ("sessions # gauge", range(200), False),
        ("rate(hits_total[2m])", range(200), False),
        ("sessions", [*range(100, 0, -1), *range(100)], False),
        ("queued_total", [n % 3 for n in range(200)], False),
        ("sessions", [7] * 200, False),
    ],
)
def test_a_running_total_is_refused(world, key, query, past, is_refused):
    web = world.cloud.add("web", size=2, load=5)
    values = [[world.now + 60 * (n + 2 - len(past)), str(each)] for n, each in enumerate(past)]
    world.cloud.past = [{"metric": {"instance_id": "web-0"}, "values": values}]
    world.describe(web={"load": {key: query, "full": 1}})
    world.run()
    assert ("running total" in world.status()["reason"]) == is_refused
    assert bool(web.requests) != is_refused
