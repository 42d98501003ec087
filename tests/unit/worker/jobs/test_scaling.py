import numpy as np
import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.scaling import resizing
from kdqn_daemon.store import values

SIGNALS = {"signals": {"out": "out", "in": "in"}}


def test_a_parameter_gives_the_exact_size_and_history_says_why(world):
    web = world.cloud.add("web", size=8, load=1)
    world.describe(web={})
    world.run(2, web, demand=8)
    assert web.requests == [11]
    code, output = world.kdqn("history", "web", "-f", "value")
    assert code == 0
    assert "scaling out 8 11 10.0 10.0 forecast 10.00 plus margin 1.00" in output
    assert "Heat went from 8 to 11" in output


def test_an_update_that_began_since_the_last_look_is_not_interrupted(world):
    web = world.cloud.add("web", size=4, load=0.7)
    world.describe(web={})
    world.run()
    web.status = "UPDATE_IN_PROGRESS"
    world.run(3, web, demand=4)
    assert (web.requests, world.status()["state"]) == ([], "waiting")


def test_failures_back_off_and_the_stack_is_mended(world):
    web = world.cloud.add("web", size=2, load=1, obeys=False)
    world.describe(web={})
    asked_in = []
    for minute in range(16):
        world.run()
        if len(web.requests) > len(asked_in):
            asked_in.append(minute)
            web.fail("No valid host was found")
    assert asked_in == [0, 3, 8]
    code, output = world.kdqn("status")
    assert code == 1
    assert "No valid host was found; next try in 2 min" in output
    web.obeys = True
    world.run(1, web, demand=1.2)
    world.run(8, web, demand=1.2)
    assert (web.status, len(web.members)) == ("UPDATE_COMPLETE", 2)


def test_somebody_elses_failed_update_is_left_alone(world):
    web = world.cloud.add("web", size=2, load=1)
    web.fail("bad image")
    world.describe(web={})
    world.run(2)
    assert (web.requests, world.status()["state"]) == ([], "error")


@pytest.mark.parametrize(("code", "state"), [(413, "backing off"), (504, "resizing")])
def test_only_a_refusal_closes_a_request(world, code, state):
    world.cloud.add("web", size=2, load=1)
    world.cloud.answer_to_changes = code, {"error": {"message": "Quota exceeded"}}
    world.describe(web=SIGNALS)
    world.run(2)
    assert world.status()["state"] == state


def test_a_policy_that_would_overshoot_is_not_signalled(world):
    web = world.cloud.add("web", size=6, load=0.55, step=3)
    world.describe(web=SIGNALS)
    world.run(4)
    assert web.requests == []
    assert "overshoot, to 3" in world.status()["reason"]


@pytest.mark.parametrize(
    ("policy", "reached"),
    [
        ({"scaling_adjustment": {"get_param": "size"}}, 11),
        ({"scaling_adjustment": 25, "adjustment_type": "percent_change_in_capacity"}, 12),
        ({"scaling_adjustment": 5, "adjustment_type": "percent_change_in_capacity"}, 11),
        ({"scaling_adjustment": 17, "adjustment_type": "exact_capacity"}, 17),
        ({"scaling_adjustment": {"yaql": {}}}, 11),
    ],
)
def test_a_policys_step_is_read_from_the_template(world, policy, reached):
    world.cloud.add("web", size=10, load=1, obeys=False, policies={"out": policy})
    world.describe(web=SIGNALS)
    world.run(2)
    assert world.status()["reason"] == f"waiting for Heat to show {reached}"


def test_an_empty_group_is_raised_to_its_minimum(world):
    web = world.cloud.add("web", size=0, load=0)
    world.describe(web={"min_size": 2})
    world.run()
    assert web.requests == [2]


def test_an_absurd_measurement_is_not_acted_on(world):
    web = world.cloud.add("web", size=2, load=1e300)
    world.describe(web={"load": {"member_query": "bytes", "full": 1}})
    world.run()
    assert (web.requests, world.status()["state"]) == ([], "no data")


def test_shadow_mode_only_records(world):
    web, api = (world.cloud.add(name, size=2, load=1) for name in ("web", "api"))
    world.describe(web={}, api={"mode": "active"})
    world.restart("mode = shadow\n")
    world.run()
    assert (web.requests, api.requests) == ([], [3])
    assert (world.status()["state"], world.status()["wanted"]) == ("shadow", 3)


def test_a_pause_survives_a_restart(world):
    web = world.cloud.add("web", size=4, load=0.7)
    world.describe(web={})
    world.run()
    assert world.kdqn("pause", "wbe") == (
        1,
        "There is no group 'wbe'; kdqn scale status lists them\n",
    )
    assert world.kdqn("pause", "web")[0] == 0
    world.restart()
    world.run(2, web, demand=4)
    assert web.requests == []
    assert world.kdqn("resume", "--all")[0] == 0
    world.run()
    assert web.requests == [6]


def test_a_leader_deposed_in_mid_cycle_sends_nothing(world):
    web = world.cloud.add("web", size=2, load=1)
    world.describe(web={})

    class Deposing(dict):
        def items(self):  # Prometheus is being asked
            with world.context.database.writing() as connection:
                values.put(connection, "leader", "another")
            return super().items()

    web.load = Deposing(web.load)
    world.run()
    assert (web.requests, world.status()) == ([], {})


def test_a_new_group_takes_its_history_from_prometheus_and_keeps_it(world):
    world.cloud.add("web", size=2, load=0.6, changed_at=world.now - 600 * 60)
    minutes = np.arange(-3 * 1440, 1) * 60 + world.now
    world.cloud.past = [
        {"metric": {"instance_id": server}, "values": [[at, "0.6"] for at in minutes]}
        for server in ("web-0", "web-1", "gone")
    ]
    world.describe(web={})
    world.run()
    # Before its last resize, 600 minutes ago, the group may have had other members.
    assert np.count_nonzero(np.isclose(world.demand(5000), 1.5)) == 600 - 5 + 2
    world.describe(web={"load": {"past_members": 'stack="web"'}})
    world.run()
    assert np.count_nonzero(np.isclose(world.demand(5000), 2.25)) == len(minutes)
    world.cloud.past = []
    world.restart()
    world.run()
    assert np.count_nonzero(np.isclose(world.demand(5000), 2.25)) == len(minutes)
    assert world.status()["forecast"] > 1.5  # a forecaster with no history would say 1.5


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"stack": "wbe"}, "'wbe'"),
        ({"resource": "asg"}, "no group 'asg'"),
        ({"parameter": "count"}, "no parameter 'count'"),
        ({"signals": {"out": "up", "in": "in"}}, "no scaling policy 'up'"),
        (
            {"load": {"weights": {"cpu": 0.5, "memory": 0.9}}},
            "bad.load.weights: they add up to 1.4",
        ),
        ({"load": {"weights": {"gpu": 1}}}, "bad.load.weights.gpu: unknown key"),
        ({"min_size": 30}, "bad.max_size: 20 is below 30"),
        ({"load": {"total_query": "(up", "full": 1}}, "refused the query '(up'"),
        ({"stack": "web"}, "the group web already scales"),
    ],
)
def test_a_wrong_group_is_named_and_the_others_carry_on(world, fault, named):
    web, bad = (world.cloud.add(name, size=2, load=1) for name in ("web", "bad"))
    world.describe(web={}, bad=fault)
    world.run()
    assert (web.requests, bad.requests) == ([3], [])
    assert named in world.status("bad")["reason"]


def test_a_broken_file_leaves_the_last_good_groups_in_force(world):
    web = world.cloud.add("web", size=4, load=0.7)
    world.describe(web={})
    world.run()
    world.file.write_text("groups: [")
    with pytest.raises(KdqnError, match="line 1"):
        world.run(1, web, demand=4)
    assert web.requests == [6]
    world.restart()
    with pytest.raises(KdqnError):
        world.run()
    code, output = world.kdqn("status")
    assert code == 1
    assert "not YAML" in output and "scaling out" in output


def test_a_clock_set_back_does_not_lengthen_a_back_off(world):
    web = world.cloud.add("web", size=2, load=1)
    world.cloud.answer_to_changes = 413, {"error": {"message": "Quota exceeded"}}
    world.describe(web={})
    world.run(2)
    assert world.status()["state"] == "backing off"
    world.cloud.answer_to_changes = None
    world.now -= 12 * 3600
    world.run(resizing.LONGEST_BACK_OFF_MINUTES + 1)
    assert web.requests == [3]
