"""Maintenance rounds, on a model of Nova in which moves, hosts and the daemon can fail."""

import contextlib
import dataclasses
import functools
import random
import types

import pytest

from kdqn_daemon.actions import maintenance
from kdqn_daemon.actions.caller import Caller
from kdqn_daemon.actions.round_runner import RoundRunner
from kdqn_daemon.actions.sources import Exported, Source
from kdqn_daemon.cloud.compute_services import DRAINED, Service
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.host import Status
from kdqn_daemon.rebalancing import from_history
from kdqn_daemon.rebalancing.limits import Limits
from kdqn_daemon.rebalancing.moves import MoveState
from kdqn_daemon.rebalancing.rounds import RoundState, Stage
from kdqn_daemon.rebalancing.waves import WaveLimits
from kdqn_daemon.store import moves
from kdqn_daemon.worker import handover
from tests.unit.export_fixtures import history, host, server, stay
from tests.unit.rebalancing.clouds import shipped
from tests.unit.worker_fixtures import make_context

HOSTS = [host(name, service=name, aggregates=[f"rack-{n % 2}"]) for n, name in enumerate("abcd")]


class World:
    """It stands for Nova's services. A move takes one step."""

    def __init__(self, folder, command=""):
        options = f"[maintenance]\nsettle_seconds = 10\ncommand = {command}\n"
        self.context, self.now, self.dice = make_context(folder, options), 2e9, random.Random(0)
        self.on = {f"{name}{n}": name for name in "abcd" for n in range(2)}
        self.reasons, self.silent, self.locked, self.handed = {}, set(), set(), []
        self.trouble, self.most_out = 0, 0
        with self.context.database.writing():
            pass
        self.restart()

    def restart(self):
        context = self.context
        parts = self, context.database, self._planning_input, self._hand_over, lambda _: True
        self._runner = RoundRunner(context.conf, *parts, lambda: self.now)

    def history(self):
        hosts = [
            dataclasses.replace(each, status=Status.DISABLED) if each.name in self.reasons else each
            for each in HOSTS
        ]
        servers = {u: server(2, 2, u, held="it is locked" * (u in self.locked)) for u in self.on}
        return history(hosts, [stay(servers[uuid], name, 9) for uuid, name in self.on.items()])

    def _planning_input(self):
        return from_history.planning_input(
            self.history(), from_history.Placing("auto", shipped()), Limits()
        )

    def _hand_over(self, name):
        assert name not in self.on.values() and name in self.reasons
        self.handed.append(name)
        handover.main(name, self.context.argv)

    def _may_fail(self):
        if self.dice.random() < self.trouble:
            self.restart()
            raise KdqnError("no answer")

    def read(self, **_):
        self._may_fail()
        return {
            n: Service(
                n,
                n not in self.reasons,
                True,
                False,
                self.reasons.get(n, ""),
                str(self.now * (n not in self.silent)),
            )
            for n in "abcd"
        }

    def disable(self, name, reason):
        self.reasons[name] = reason
        self.most_out = max(self.most_out, len(self.reasons))
        self._may_fail()

    def enable(self, name):
        del self.reasons[name]
        self._may_fail()

    def occupant(self, name, _):
        return name in self.on.values()

    def is_building(self, _):
        return False

    def start(self, *limits):
        given = WaveLimits(*limits)
        scope = maintenance.Scope(
            all=True, hosts_at_once=given.hosts_at_once, at_most=given.per_aggregate
        )
        maintenance.start(Caller(Exported(self.context.conf, self.history()), "ana"), scope)

    @functools.cached_property
    def caller(self):
        return Caller(Source(self.context.conf), "ana")

    def order(self, state):
        orders = {"paused": "pause", "running": "resume", "cancelled": "cancel"}
        getattr(maintenance, orders[state])(self.caller)

    def done(self, name):
        maintenance.hand_back(self.caller, name)

    def run(self, steps, every=10, until=None):
        for _ in range(steps):
            with contextlib.suppress(KdqnError):
                self._runner.step()
            if until and self.round.at(until):
                break
            with self.context.database.writing() as connection:
                for record in moves.under_way(connection):
                    self.on[record.move.server] = record.move.destination
                    moves.change(connection, record, state=MoveState.DONE)
            self.now += every
        return self.round

    @property
    def round(self):
        return maintenance.status(self.caller)


@pytest.fixture
def make(tmp_path, monkeypatch):
    """make(command) returns a World, whose clock the commands read too."""

    def world(command=""):
        made = World(tmp_path, command)
        for module in (maintenance, handover):
            monkeypatch.setattr(module, "time", types.SimpleNamespace(time=lambda: made.now))
        return made

    return world


@pytest.mark.parametrize(("limits", "most_out"), [((1,), 1), ((3, {"rack-*": 1}), 2)])
@pytest.mark.parametrize("trouble", [0, 0.2])
def test_each_host_is_handed_over_once_and_empty(make, limits, most_out, trouble):
    world = make("true")
    world.trouble = trouble
    world.start(*limits)
    found = world.run(100)
    assert found.state == RoundState.FINISHED and len(found.at(Stage.DONE)) == 4
    assert sorted(world.handed) == list("abcd") and not world.reasons
    assert world.most_out <= most_out


def test_a_failing_command_stops_the_round_until_the_host_is_mended(make):
    world = make("test {host} != b")
    world.start(1)
    found = world.run(60)
    assert found.state == RoundState.STOPPED and "status 1" in found.hosts["b"].note
    assert list(world.reasons) == ["b"] and world.handed[-1] == "b"
    done = found.at(Stage.DONE)
    world.order(RoundState.RUNNING)
    assert len(world.run(20).at(Stage.DONE)) == len(done), "no second host may be out"
    world.done("b")
    assert world.run(60).state == RoundState.FINISHED and sorted(world.handed) == list("abcd")


def test_a_host_that_an_operator_drained_is_serviced_and_stays_out(make):
    world = make("true")
    world.on = {server: "b" if name == "a" else name for server, name in world.on.items()}
    world.reasons["a"] = DRAINED
    world.start(1)
    assert world.run(100).state == RoundState.FINISHED and "a" in world.handed
    assert world.reasons == {"a": DRAINED}


def test_without_a_command_a_host_waits_and_one_that_never_reports_fails(make):
    world = make()
    world.start(1)
    assert list(world.run(30).at(Stage.HANDED_OVER)) == ["a"]
    with pytest.raises(KdqnError, match="b has not been handed over"):
        world.done("b")
    world.silent.add("a")
    world.done("a")
    found = world.run(5, every=600)
    assert (
        found.state == RoundState.STOPPED and "not reported" in found.note and "a" in world.reasons
    )


def test_a_locked_server_holds_its_host_back_and_the_rest_go_on(make):
    world = make("true")
    world.locked.add("c0")
    world.start(2)
    found = world.run(80)
    assert (found.state, sorted(world.handed)) == (RoundState.FINISHED, list("abd"))
    assert found.at(Stage.HELD_BACK)["c"].note == "c0: it is locked" and not world.reasons


def test_a_host_whose_server_is_locked_during_its_drain_returns_to_service(make):
    world = make("true")
    world.start(1)
    world.run(1)
    world.locked.add("a1")
    found = world.run(100)
    assert list(found.at(Stage.HELD_BACK)) == ["a"] and len(found.at(Stage.DONE)) == 3
    assert not world.reasons


def test_a_pause_holds_and_a_cancellation_returns_the_hosts(make):
    world = make("true")
    world.start(1)
    world.run(2)
    with pytest.raises(KdqnError, match="under way already"):
        world.start(1)
    world.order(RoundState.PAUSED)
    before = dict(world.on)
    assert list(world.run(20).at(Stage.DRAINING)) == ["a"] and world.on == before
    world.order(RoundState.CANCELLED)
    assert not world.run(2).is_active and not world.reasons and not world.handed


def test_a_host_that_someone_else_disabled_is_serviced_and_stays_disabled(make):
    world = make("true")
    world.reasons["d"] = "a new disk"
    world.start(1)
    assert len(world.run(100).at(Stage.DONE)) == 4 and world.reasons == {"d": "a new disk"}


def test_a_second_start_of_the_command_does_nothing(make, tmp_path):
    world = make(f"mkdir {tmp_path}/{{host}}")
    world.start(1)
    world.run(20, until=Stage.RETURNING)
    handover.main("a", world.context.argv)
    assert (tmp_path / "a").is_dir() and world.round.hosts["a"].stage == Stage.RETURNING


@pytest.mark.parametrize(
    ("command", "fault"),
    [
        ("test {host} = 'a; $(false) b'", None),
        ("sleep 60", "killed after 0.2 s"),
        ("/nowhere", "could not be run"),
    ],
)
def test_the_command_has_no_shell_and_a_time_limit(command, fault):
    found = handover.run(command, "a; $(false) b", 0.2 if fault else 60)
    assert fault in found if fault else found is None
