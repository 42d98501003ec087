"""The order of moves, what earlier ones rule out, and the time windows."""

import datetime

import pytest

from kdqn_daemon.rebalancing import limits, moves, windows
from kdqn_daemon.rebalancing.moves import Move, MoveState, Purpose, Record


def record(server, source, destination, state=MoveState.WAITING, when=None):
    move = Move(server, source, destination, 1024, Purpose.CONSOLIDATE, "")
    return Record(move, 0, state, when, when)


def started(records, at_once):
    for each in moves.startable(records, at_once):
        each.state = MoveState.SENT
        yield each.move.server


def test_a_move_waits_for_its_source_and_for_those_that_clear_its_way():
    plan = [record("w", "a", "b"), record("x", "a", "c"), record("y", "d", "a")]
    plan += [record("z", "e", "b"), record("late", "f", "b")]
    assert list(started(plan, 2)) == ["w", "z"]
    plan[0].state = plan[3].state = MoveState.DONE
    assert list(started(plan, 9)) == ["x", "late"]
    plan[1].state = MoveState.DONE
    assert list(started(plan, 9)) == ["y"]


def test_faults_set_servers_and_hosts_aside_for_a_while():
    past = [
        record("moved", "a", "b", MoveState.DONE, 10),
        record("failed", "a", "c", MoveState.FAILED, 10),
        record("refused", "a", "d", MoveState.REFUSED, 10),
    ]
    past[1].blamed = "c"
    soon, later = (limits.restraints(past, limits.Limits(), now) for now in (99, 2 * limits.DAY))
    assert (soon.spent, set(soon.resting), soon.set_aside) == (3, {r.move[0] for r in past}, {"c"})
    assert (later.spent, later.resting, later.set_aside) == (0, {}, set())
    assert later.left == {"moved": {"a"}}


@pytest.mark.parametrize(
    ("text", "moment", "is_open"),
    [
        ("Mon-Fri 22:00-06:00", "2026-01-10T05:59", True),  # Friday's night
        ("Mon-Fri 22:00-06:00", "2026-01-10T22:00", False),
        ("Mon-Fri 22:00-06:00", "2026-01-05T01:00", False),
        ("sun 23:00 - 1:00", "2026-01-05T00:30", True),
        ("Sat-Sun 00:00-24:00", "2026-01-11T23:59", True),
    ],
)
def test_windows(text, moment, is_open):
    now = datetime.datetime.fromisoformat(f"{moment}Z").timestamp()
    assert windows.is_open([windows.parse(text)], now, "UTC") == is_open


@pytest.mark.parametrize("text", ["nights", "25:00-01:00", "Mon 22:00"])
def test_a_wrong_window_is_refused(text):
    with pytest.raises(ValueError, match="not a window"):
        windows.parse(text)
