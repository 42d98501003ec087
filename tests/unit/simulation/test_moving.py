"""The cloud's side of live migration in a replay."""

from kdqn_daemon.fleet.demand import Demand
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.rebalancing.moves import Move, Purpose
from kdqn_daemon.simulation import moving, sleeping
from tests.unit.export_fixtures import host, server
from tests.unit.rebalancing.clouds import holding


class Scripted(moving.Mover):
    def __init__(self, *ways):
        super().__init__()
        self._moves = [Move("s", *way, 1024, Purpose.ROOM, "") for way in ways]

    def plan(self, past, demand, now):
        return [] if past else self._moves


def ends(fleet, mover, power=None):
    migrations = moving.Migrations(fleet, mover, Demand(), 0)
    for now in range(1, 900):
        migrations.finish(now)
        migrations.start(now)
        if power:
            power.finish(now)
            list(power.start(now, migrations.awaited))
    return [(each.state, each.sent) for each in migrations.records]


def test_a_second_move_follows_the_first_or_is_skipped_with_it():
    fleet = holding([host(name) for name in "abc"], a=[server(4, 1, "s")])
    assert ends(fleet.copy(), Scripted("ab", "bc")) == [("done", 1), ("done", 32)]
    fleet.place(server(8, 1, "newcomer"), 1, 0)
    assert ends(fleet, Scripted("ab", "bc")) == [("skipped", None)] * 2


def test_a_move_wakes_its_destination_and_waits_for_it():
    fleet = holding([host(name) for name in "ab"], a=[server(4, 1, "s")])
    power = sleeping.Power(fleet, Limits(spare_hosts=0), Demand(), 0)
    fleet.sleep(1)
    power.powered[1] = False
    ((state, sent),) = ends(fleet, Scripted("ab"), power)
    assert state == "done" and sent > Limits.wake_seconds
