import itertools

import numpy as np
import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.feedback import FILLING_FROM, Feedback


def test_weights_are_scaled():
    assert goals.parse(" Energy=3, cost=1") == goals.Goal(energy=0.75, cost=0.25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("speed=1", "not an objective"),
        ("energy", "OBJECTIVE=WEIGHT"),
        ("energy=-1", "from 0 up"),
        ("energy=nan", "from 0 up"),
        ("energy=0", "above 0"),
    ],
)
def test_wrong_weights_are_named(text, cause):
    with pytest.raises(KdqnError, match=cause):
        goals.parse(text)


def test_the_goal_follows_the_pool():
    feedback, clock = Feedback(), itertools.count(0, 300)

    def hold(fullness, starved, hours=4):
        for now in itertools.islice(clock, hours * 12):
            feedback.note_starved(starved, now)
            feedback.update(fullness, now)
        return feedback.state

    assert hold(0.3, 0) == "slack"
    assert hold(0.9, 0) == "filling"
    assert hold(0.9, 0.05) == "starved"
    assert hold(0.3, 0) == "slack"
    feedback.note_rejection(next(clock))
    assert hold(0.3, 0) == "full"
    assert hold(0.3, 0, hours=24) == "slack"


def test_room_is_scarce_for_an_hour_and_exhausted_for_a_day():
    feedback = Feedback()

    def room(hours, risk=0):
        feedback.update(0.3, hours * 3600, risk)
        return feedback.room

    assert [room(0), room(1, risk=0.1)] == ["ample", "scarce"]
    assert [room(1.9), room(2.1)] == ["scarce", "ample"]
    feedback.note_rejection(3 * 3600)
    assert [room(3, risk=0.1), room(26.9), room(27.1)] == ["exhausted", "exhausted", "ample"]


def test_noise_around_a_threshold_does_not_make_it_flap():
    feedback, states = Feedback(), []
    for step, noise in enumerate(np.random.default_rng(0).uniform(-0.04, 0.04, 2000)):
        feedback.update(FILLING_FROM + noise, step * 60)
        states.append(feedback.state)
    assert [state for state, _ in itertools.groupby(states)][-1:] == ["filling"]
    assert len(list(itertools.groupby(states))) <= 2


def test_starving_with_ample_room_favours_performance_but_goes_on_saving():
    calm, starved = (goals.of_strategy("auto", state, "ample") for state in ("slack", "starved"))
    short_of_room = goals.of_strategy("auto", "starved", "scarce")
    assert calm.performance < starved.performance < short_of_room.performance
    assert calm.energy > starved.energy > short_of_room.energy


@pytest.mark.parametrize(("state", "room"), [("filling", "scarce"), ("full", "exhausted")])
def test_with_overcommit_auto_keeps_scarce_room_without_spreading(state, room):
    goal = goals.of_strategy("auto", state, room, is_overcommitted=True)
    assert goal.keeps_room
    assert goal.energy > goal.performance > 0


def test_auto_keeps_room_while_the_cloud_would_fill_within_a_week():
    def rooms(fullness_by_hour):
        feedback = Feedback()
        for hour, fullness in enumerate(fullness_by_hour):
            feedback.update(fullness, hour * 3600)
        return feedback.room

    days = np.arange(5 * 24) / 24
    assert rooms(0.1 + 0.1 * days) == "shrinking"
    assert rooms(0.1 + 0.05 * days) == rooms(0.8 + 0 * days) == "ample"
    assert rooms(np.minimum(days, 0.6)) == "ample"


def test_only_auto_gives_way_where_devices_are_in_demand():
    feedback = Feedback()
    feedback.update(0.2, 0, device_demand=0.5)
    assert goals.of_strategy("auto", feedback.state, feedback.room).keeps_room
    unshared = goals.of_strategy("auto", feedback.state, feedback.room, is_overcommitted=False)
    assert unshared == goals.STRATEGY_GOALS["capacity"]
    assert goals.of_strategy("energy", feedback.state, feedback.room).energy == 1
