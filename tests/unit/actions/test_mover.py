"""The mover, on a model of Nova that fails as its libvirt driver does."""

import dataclasses

import pytest

from kdqn_daemon.actions import following
from kdqn_daemon.actions.mover import Mover
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.cloud.live_migration import Failure, Node, Refused
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.rebalancing import limits, moves
from kdqn_daemon.rebalancing.moves import MoveState, Origin, Purpose
from kdqn_daemon.store import moves as store
from kdqn_daemon.store import power
from tests.unit.worker_fixtures import make_context

UP = Node("", is_enabled=True, is_up=True, is_asleep=False)


@dataclasses.dataclass
class Guest:
    """script gives what Nova shows, from so many seconds after the request."""

    node: str = "a"
    script: tuple = ((0, "running", "MIGRATING"), (5, "completed", "ACTIVE"))
    status: str = "ACTIVE"
    runs: bool = True
    copies: bool = False
    failure: Failure = dataclasses.field(default_factory=lambda: Failure("req-1"))
    port: str | None = None
    locked: bool = False
    migration: dict | None = None
    asked: int = 0
    resets: int = 0
    aborts: int = 0
    confirmations: int = 0


# The server looks well for a moment after the rollback.
INSIDE_LIBVIRT = ((0, "running", "MIGRATING"), (4, "error", "ACTIVE"), (7, "error", "ERROR"))
FOR_EVER = ((0, "running", "MIGRATING"),)
COLD = ((0, "migrating", "MIGRATING"), (5, "finished", "VERIFY_RESIZE"))


class Nova:
    def __init__(self):
        self.now, self.guests, self.full = 1e9, {}, set()
        self.nodes = {name: UP._replace(service=name) for name in "abcd"}
        self.reports_progress = self.has_neutron = self.hears = self.accepts = True
        self._steps = {}

    def tick(self, seconds):
        self.now += seconds
        for uuid, steps in self._steps.items():
            guest = self.guests[uuid]
            while steps and steps[0][0] <= self.now:
                _, guest.migration["status"], guest.status = steps.pop(0)
                if guest.migration["status"] == "completed":
                    guest.node = guest.migration["dest_node"]
            if guest.migration["status"].startswith("running") and self.reports_progress:
                guest.migration["updated_at"] = self.now

    def server(self, uuid):
        guest = self.guests.get(uuid)
        return guest and {
            "status": guest.status,
            "locked": guest.locked,
            "tenant_id": "project",
            "flavor": {"original_name": "small"},
            "OS-EXT-SRV-ATTR:hypervisor_hostname": guest.node,
            following.TASK: "migrating" if guest.status == "MIGRATING" else None,
        }

    def direct_port(self, uuid):
        if not self.has_neutron:
            raise CloudError("Cannot read Neutron's ports")
        return self.guests[uuid].port

    def node(self, uuid):
        return self.nodes.get(uuid)

    def has_room(self, uuid, host):
        return host not in self.full

    def migrations(self, uuid):
        guest = self.guests.get(uuid)
        return [dict(guest.migration)] if guest and guest.migration else []

    def confirm(self, uuid):
        """Nova accepts a second one that comes at the same moment, and then fails on it."""
        guest = self.guests[uuid]
        guest.confirmations += self.hears
        if self.hears:
            ending = ("confirmed", "SHUTOFF") if guest.confirmations == 1 else ("error", "ERROR")
            self._steps[uuid] = [(self.now + 2, *ending)]

    def start(self, uuid, service, is_stopped):
        guest = self.guests[uuid]
        assert is_stopped == (guest.status == "SHUTOFF")
        guest.asked += 1
        if not self.accepts:
            raise Refused("No valid host")
        if self.hears:
            names = dict.fromkeys(("dest_node", "dest_compute"), service)
            guest.migration = {"id": guest.asked, "uuid": "m", "status": "queued", **names}
            self._steps[uuid] = [(self.now + delay, *shown) for delay, *shown in guest.script]
            self.tick(0)

    def progress(self, uuid, _):
        return {"memory_processed_bytes": 2**20 * self.guests[uuid].copies}

    def abort(self, uuid, _):
        self.guests[uuid].aborts += 1
        self._steps[uuid] = [(self.now + delay, *shown) for delay, *shown in INSIDE_LIBVIRT[1:]]

    def is_running(self, uuid):
        return self.guests[uuid].runs

    def reset_to_active(self, uuid):
        self.guests[uuid].status = "ACTIVE"
        self.guests[uuid].resets += 1

    def failure(self, uuid):
        return self.guests[uuid].failure


class Run:
    def __init__(self, folder, options=""):
        self._context = make_context(folder, f"[rebalancing]\nmode = move\n{options}")
        self.nova, self.database = Nova(), self._context.database
        self.restart()

    def restart(self):
        self._mover = Mover(
            self._context.conf, self.nova, self.database, clock=lambda: self.nova.now
        )

    def plan(self, *guests, origin=Origin.APPLY, to="b"):
        """Each guest is bound for the next letter of to, or else for its last."""
        planned = []
        for number, guest in enumerate(guests):
            self.nova.guests[uuid := f"s{len(self.nova.guests)}"] = guest
            destination = to[min(number, len(to) - 1)]
            planned.append(moves.Move(uuid, guest.node, destination, 8192, Purpose.ORDERED, ""))
        with self.database.writing() as connection:
            store.add(connection, planned, {n: n for n in "abcd"}, origin, self.nova.now)
        return guests

    def wait(self, seconds, every=1):
        for _ in range(seconds // every):
            self._mover.step()
            self.nova.tick(every)
        return [each.state for each in self.records]

    @property
    def records(self):
        with self.database.reading() as connection:
            return store.latest(connection, 99)

    @property
    def restraints(self):
        return limits.restraints(self.records, limits.Limits(), self.nova.now)

    @property
    def stopped(self):
        with self.database.reading() as connection:
            return store.switches(connection).stopped

    def set_power(self, host, state):
        with self.database.writing() as connection:
            last = power.present(connection).get(host)
            power.add(
                connection, changes.Change(self.nova.now, host, state, id=last.id if last else 0)
            )

    def power(self, host):
        with self.database.reading() as connection:
            return power.present(connection)[host].state


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def test_moves_leave_a_host_one_at_a_time_and_are_sent_once_despite_restarts(run):
    guests = run.plan(Guest(), Guest(), Guest("c"))
    assert run.wait(1) == [MoveState.SENT, MoveState.WAITING, MoveState.SENT]
    for _ in range(12):
        run.restart()
        states = run.wait(1)
    assert states == [MoveState.DONE] * 3
    assert [(guest.node, guest.asked) for guest in guests] == [("b", 1)] * 3


def test_a_failure_inside_libvirt_touches_one_server_and_blames_the_source(run):
    first, second, other = run.plan(
        Guest(script=INSIDE_LIBVIRT), Guest(script=INSIDE_LIBVIRT), Guest("d"), to="bcb"
    )
    assert run.wait(30) == [MoveState.FAILED, MoveState.SKIPPED, MoveState.DONE]
    assert (first.status, first.resets, second.asked, other.node) == ("ACTIVE", 1, 0, "b")
    note = run.records[0].note
    assert "req-1 in the log of nova-compute on a" in note and "set back to ACTIVE" in note
    assert run.restraints.failing == run.restraints.set_aside == {"a"} and not run.stopped


def test_a_server_whose_guest_does_not_run_stays_in_error_and_stops_everything(run):
    guest, _ = run.plan(Guest(script=INSIDE_LIBVIRT, runs=False), Guest())
    assert run.wait(30) == [MoveState.FAILED, MoveState.SKIPPED]
    assert (guest.status, guest.resets) == ("ERROR", 0) and "ERROR" in run.stopped


def test_an_error_after_the_server_has_arrived_is_never_reset(run):
    (guest,) = run.plan(Guest(script=(*FOR_EVER, (5, "completed", "ERROR"))))
    assert run.wait(10) == [MoveState.FAILED]
    assert not guest.resets and run.stopped and run.records[0].blamed == "b"


def test_a_destination_that_fails_to_prepare_is_blamed(run):
    failure = Failure("req-1", "b", "VirtualInterfaceCreateException")
    run.plan(Guest(script=INSIDE_LIBVIRT[:2], failure=failure), Guest(), Guest(), to="bbc")
    assert run.wait(40) == [MoveState.FAILED, MoveState.SKIPPED, MoveState.DONE]
    assert run.restraints.set_aside == {"b"} and not run.restraints.failing
    assert "VirtualInterfaceCreateException; see req-1" in run.records[0].note


def test_a_destination_toward_which_two_sources_fail_is_set_aside_too(run):
    run.plan(Guest(script=INSIDE_LIBVIRT), Guest("c", INSIDE_LIBVIRT))
    run.wait(10)
    assert run.restraints.set_aside == {"a", "b", "c"}


@pytest.mark.parametrize("middle", ["running", "running (post-copy)", "queued"])
def test_by_default_a_move_may_take_hours(run, middle):
    script = (*FOR_EVER, (60, middle, "MIGRATING"), (20_000, "completed", "ACTIVE"))
    (guest,) = run.plan(Guest(script=script))
    assert run.wait(21_000, every=500) == [MoveState.DONE] and not guest.aborts


def test_a_guest_that_nova_gives_up_on_is_restored_and_no_host_is_blamed(run):
    script = (*FOR_EVER, (6400, "error", "ERROR"))
    guest, _ = run.plan(Guest(script=script, copies=True), Guest())
    assert run.wait(7000, every=200) == [MoveState.ABORTED, MoveState.DONE]
    assert guest.status == "ACTIVE" and not run.restraints.set_aside


def test_the_operators_time_limit_aborts_but_never_in_post_copy(tmp_path):
    run = Run(tmp_path, "abort_seconds = 20\nabort_seconds_per_gib = 5\n")
    late = Guest("c", ((0, "running (post-copy)", "MIGRATING"), (90, "completed", "ACTIVE")))
    slow, _ = run.plan(Guest(script=FOR_EVER), late)
    assert run.wait(60, every=5) == [MoveState.SENT] * 2 and not slow.aborts
    assert run.wait(40, every=5) == [MoveState.ABORTED, MoveState.DONE]
    assert (slow.aborts, slow.status, late.aborts) == (1, "ACTIVE", 0)


def test_a_migration_that_shows_no_life_stops_the_rebalancer(run):
    run.nova.reports_progress = False
    run.plan(Guest(script=FOR_EVER))
    assert run.wait(following.STUCK_SECONDS, every=600) == [MoveState.SENT]
    assert run.wait(1800, every=600) == [MoveState.FAILED] and run.stopped


def test_a_request_that_nova_never_heard_is_not_repeated(run):
    run.nova.hears = False
    (guest,) = run.plan(Guest())
    assert run.wait(300, every=30) == [MoveState.LOST] and guest.asked == 1


@pytest.mark.parametrize(
    ("origin", "last"), [(Origin.DAEMON, "cancelled"), (Origin.APPLY, "refused")]
)
def test_refusals_stop_the_daemon_but_not_an_order(run, origin, last):
    run.nova.accepts = False
    run.plan(*(Guest() for _ in range(4)), origin=origin)
    assert run.wait(5) == [MoveState.REFUSED] * 3 + [last]
    assert bool(run.stopped) == (origin == Origin.DAEMON)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda nova: nova.guests.clear(), "deleted"),
        (lambda nova: setattr(nova.guests["s0"], "node", "c"), "on c now"),
        (lambda nova: setattr(nova.guests["s0"], "locked", True), "locked"),
        (lambda nova: setattr(nova.guests["s0"], "port", "direct"), "direct port"),
        (lambda nova: nova.nodes.update(a=UP._replace(is_up=False)), "a is disabled or down"),
        (lambda nova: nova.nodes.update(b=UP._replace(is_enabled=False)), "b is disabled"),
        (lambda nova: nova.full.add("b"), "no room"),
    ],
)
def test_a_move_that_no_longer_holds_is_skipped(run, change, note):
    (guest,) = run.plan(Guest())
    change(run.nova)
    assert run.wait(1) == [MoveState.SKIPPED] and note in run.records[0].note and not guest.asked


def test_a_server_that_is_deleted_on_the_way(run):
    run.plan(Guest(script=FOR_EVER))
    run.wait(1)
    run.nova.server = lambda _: None
    assert run.wait(1) == [MoveState.SKIPPED] and "placement audit" in run.records[0].note


def test_without_neutron_the_daemon_sends_nothing(run):
    run.nova.has_neutron = False
    (guest,) = run.plan(Guest(), origin=Origin.DAEMON)
    with pytest.raises(CloudError, match="Neutron"):
        run.wait(1)
    run.nova.tick(1000)
    assert run.wait(1) == [MoveState.CANCELLED] and not guest.asked


@pytest.mark.parametrize(
    ("end", "state"), [(PowerState.AWAKE, "done"), (PowerState.FAILED, "skipped")]
)
def test_a_sleeping_destination_is_woken_and_waited_for(run, end, state):
    run.nova.nodes["b"] = Node("b", is_enabled=False, is_up=False, is_asleep=True)
    run.set_power("b", PowerState.ASLEEP)
    run.plan(Guest(), origin=Origin.DRAIN)
    assert run.wait(1100, every=100) == [MoveState.WAITING] and run.power("b") == PowerState.WAKING
    run.set_power("b", end)
    if end == PowerState.AWAKE:
        run.nova.nodes["b"] = UP._replace(service="b")
    assert run.wait(10) == [state]


def test_a_drain_does_not_spend_the_daemons_budget(tmp_path):
    run = Run(tmp_path, "moves_per_day = 1\n")
    run.plan(Guest(), Guest(), origin=Origin.DRAIN)
    run.wait(15)
    run.plan(Guest(), Guest(), origin=Origin.DAEMON)
    assert run.wait(15) == [MoveState.DONE] * 3 + [MoveState.CANCELLED]


@pytest.mark.parametrize(("origin", "state"), [(Origin.DRAIN, "done"), (Origin.DAEMON, "skipped")])
def test_only_a_drain_moves_a_stopped_server_and_it_confirms_that(run, origin, state):
    (guest,) = run.plan(Guest(script=COLD, status="SHUTOFF"), origin=origin)
    assert run.wait(20, every=2) == [state] and guest.status == "SHUTOFF"


def test_only_one_of_the_movers_that_follow_a_cold_migration_confirms_it(run):
    guests = [Guest(node, COLD, "SHUTOFF") for node in "ac"]
    run.plan(*guests, origin=Origin.DRAIN, to="bd")
    for _ in range(20):
        run.restart()
        states = run.wait(1)
    assert states == ["done"] * 2 and [guest.confirmations for guest in guests] == [1, 1]


def test_a_confirmation_that_nova_never_heard_is_sent_again(run):
    (guest,) = run.plan(Guest(script=COLD, status="SHUTOFF"), origin=Origin.DRAIN)
    run.wait(2)
    run.nova.hears = False
    assert run.wait(10) == ["sent"]
    run.nova.hears = True
    assert run.wait(following.LOST_SECONDS + 20, every=5) == ["done"] and guest.confirmations == 1


@pytest.mark.parametrize(("accepts", "ends"), [(True, "done done"), (False, "refused skipped")])
def test_a_parked_server_moves_on_only_once_its_first_move_is_done(tmp_path, accepts, ends):
    run = Run(tmp_path)
    run.nova.guests["s"], run.nova.accepts = Guest(), accepts
    planned = [moves.Move("s", *way, 8192, Purpose.ROOM, "", "web", "shop") for way in ("ab", "bc")]
    with run.database.writing() as connection:
        store.add(connection, planned, {n: n for n in "abc"}, Origin.APPLY, run.nova.now)
    assert run.wait(120) == ends.split()
    assert run.nova.guests["s"].node == ("c" if accepts else "a")
    assert {(each.move.name, each.move.project) for each in run.records} == {("web", "shop")}
