"""The steps of sleeping and waking, on a model of Nova and a BMC in which anything can fail."""

import contextlib
import dataclasses
import random

import pytest

from kdqn_daemon.actions import power_controller
from kdqn_daemon.cloud.bmc import Power
from kdqn_daemon.cloud.bmcs import BmcError
from kdqn_daemon.cloud.compute_services import DRAINED, SLEEPING, Service
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.store import power as store
from tests.unit.export_fixtures import host
from tests.unit.worker_fixtures import make_context

HOST = host("a", service="a")
SETTLE, WAKE, DOWN_AFTER = 60, 600, 60


class Killed(BaseException):
    pass


@dataclasses.dataclass
class World:
    """One host. It stands for Nova's services and for the BMC."""

    dice: random.Random
    trouble: float = 0  # the chance that a call fails, before or after it has taken effect
    now: float = 1e9
    is_on: bool = True
    boots: bool = True
    obeys: bool = True
    is_enabled: bool = True
    reason: str = ""
    heartbeat: float = 1e9
    servers: int = 0
    claim_due: float | None = None  # the scheduler has chosen the host, and will claim it by then
    off_due: float | None = None
    shutdowns: int = 0
    is_vague: bool = False  # its BMC shows no power state
    away_until: float = 0
    ignores: int = 0  # so many requests to power on
    wrongs: list = dataclasses.field(default_factory=list)

    @contextlib.contextmanager
    def _call(self, error=KdqnError):
        def may_fail():
            if self.dice.random() < self.trouble:
                raise self.dice.choice([error("no answer"), Killed()])

        may_fail()
        yield
        may_fail()

    def tick(self, seconds):
        self.now += seconds
        if self.claim_due and self.claim_due <= self.now:
            self.servers, self.claim_due = self.servers + 1, None
        if self.off_due and self.off_due <= self.now:
            self.is_on, self.off_due = False, None
            self.wrongs += ["it went off with a server"] * bool(self.servers or self.claim_due)
        if self.is_on and self.boots:
            self.heartbeat = self.now

    @property
    def is_others(self):
        return not self.is_enabled and "kdqn" not in self.reason

    def read(self, **_):
        with self._call():
            is_up = self.now - self.heartbeat < DOWN_AFTER
            return {
                "a": Service("a", self.is_enabled, is_up, False, self.reason, str(self.heartbeat))
            }

    def disable(self, _, reason):
        with self._call():
            self.wrongs += ["it took over another's host"] * self.is_others
            self.is_enabled, self.reason = False, reason

    def enable(self, _):
        with self._call():
            self.wrongs += ["it enabled another's host"] * self.is_others
            self.wrongs += ["it enabled a host that is off"] * bool(not self.is_on or self.off_due)
            self.is_enabled, self.reason = True, ""

    def is_building(self, before):
        return False

    def occupant(self, *_):
        with self._call():
            return "a server" if self.servers else None

    def power(self):
        if self.now < self.away_until:
            raise BmcError("it is silent")
        with self._call(BmcError):
            return Power.CHANGING if self.is_vague else Power.ON if self.is_on else Power.OFF

    def power_on(self):
        with self._call(BmcError):
            self.wrongs += ["it woke another's host"] * self.is_others
            self.is_on |= self.ignores <= 0
            self.ignores -= 1

    def shut_down(self):
        with self._call(BmcError):
            self.shutdowns += 1
            if self.obeys:
                self.off_due = self.off_due or self.now + self.dice.uniform(1, 120)

    def watts(self):
        return 90


class Daemon:
    def __init__(self, context, world):
        self._context, self.world, self.may_sleep = context, world, True
        with context.database.writing() as connection:
            connection.execute(store.CHANGES.delete())
        self.start()

    def start(self):
        world, context = self.world, self._context
        parts = world, context.database, lambda: {"a": world}, lambda _: self.may_sleep
        self._controller = power_controller.PowerController(context.conf, *parts, lambda: world.now)

    @property
    def state(self):
        with self._context.database.reading() as connection:
            return next(
                (each.state for each in store.present(connection).values()), PowerState.AWAKE
            )

    def decide(self):
        """Put the host to sleep if it is awake, whatever is on it, or else wake it."""
        with self._context.database.writing() as connection:
            present, now = store.present(connection), self.world.now
            if "a" in present and present["a"].state in changes.WAKEABLE:
                store.add(connection, power_controller.woken(present["a"], "", now))
            elif "a" not in present or present["a"].state not in changes.OPEN:
                store.add(connection, changes.after(present, HOST, PowerState.CHOSEN, "", now))

    def run(self, seconds, every=30):
        for _ in range(seconds // every):
            try:
                self._controller.step(inventory=lambda: [HOST])
            except KdqnError:
                pass
            except Killed:
                self.start()
            self.world.tick(every)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    return make_context(tmp_path_factory.mktemp("power"))


@pytest.fixture
def daemon(context):
    return Daemon(context, World(random.Random(0)))


def test_no_host_with_a_server_is_powered_off_and_no_one_elses_is_touched(context):
    shutdowns = 0
    for seed in range(10):
        dice = random.Random(seed)
        world = World(dice, trouble=dice.choice([0, 0.02, 0.1]))
        daemon = Daemon(context, world)
        for _ in range(70):
            if dice.random() < (0.1 if daemon.state in changes.LEAVING else 0.5):
                daemon.decide()
            if world.is_enabled and world.is_on and dice.random() < 0.2:
                world.claim_due = world.claim_due or world.now + dice.uniform(0, SETTLE)
            if dice.random() < 0.15:
                world.servers = 0
            if dice.random() < 0.01:
                world.is_enabled, world.reason = False, "a new disk"
            daemon.run(every := dice.choice([5, 30, 60]), every)
        assert not world.wrongs, seed
        shutdowns += world.shutdowns
        # Once the faults end, nothing stays half done.
        world.trouble, daemon.may_sleep = 0, False
        daemon.run(2 * WAKE, 150)
        assert daemon.state in (
            PowerState.AWAKE,
            PowerState.ASLEEP,
            PowerState.RELEASED,
            PowerState.FAILED,
        )
        assert world.is_enabled == (daemon.state == PowerState.AWAKE) and not world.wrongs
    assert shutdowns > 10


def asleep(daemon):
    daemon.decide()
    daemon.run(300)
    assert (daemon.state, daemon.world.is_on) == (PowerState.ASLEEP, False)
    return daemon.world


def test_a_host_that_ignores_the_shutdown_is_enabled_again(daemon):
    daemon.world.obeys = False
    daemon.decide()
    daemon.run(2 * WAKE)
    assert daemon.world.shutdowns and daemon.world.is_enabled and daemon.state == PowerState.AWAKE


def test_a_host_that_failed_keeps_its_power_but_is_enabled_if_it_returns(daemon):
    world = asleep(daemon)
    world.boots = False
    daemon.decide()
    daemon.run(3 * WAKE, 100)
    assert daemon.state == PowerState.FAILED and world.reason != SLEEPING
    world.is_on = False  # for a repair
    daemon.run(300, 100)
    assert not world.is_on
    world.is_on = world.boots = True
    daemon.run(90)
    assert world.is_enabled and daemon.state == PowerState.AWAKE


def test_a_host_that_someone_else_turned_off_is_not_woken(daemon):
    daemon.decide()
    daemon.run(30)
    daemon.world.is_on = False
    daemon.run(300)
    assert (daemon.state, daemon.world.is_on) == (PowerState.RELEASED, False)


def test_a_pause_calls_off_a_sleep(daemon):
    daemon.decide()
    daemon.run(30)
    daemon.may_sleep = False
    daemon.run(300)
    assert daemon.world.is_enabled and not daemon.world.shutdowns


def test_a_sleeping_host_is_found_again_after_the_records_are_lost(context, daemon):
    again = Daemon(context, asleep(daemon))
    again.run(30)
    assert again.state == PowerState.ASLEEP
    with context.database.reading() as connection:
        assert store.idle_watts(connection) == {"a": 90}


def test_a_bmc_that_shows_no_power_state_does_not_mean_off(daemon):
    daemon.world.is_vague = True
    daemon.decide()
    daemon.run(120)
    assert daemon.state == PowerState.CHOSEN and daemon.world.is_enabled
    daemon.world.is_vague = False
    daemon.run(300)
    assert daemon.state == PowerState.ASLEEP


@pytest.mark.parametrize("trouble", ["away", "ignores", "vague"])
def test_a_bmc_is_asked_again_until_the_host_is_on(daemon, trouble):
    world = asleep(daemon)
    world.away_until = world.now + 120 * (trouble == "away")
    world.ignores, world.is_vague = trouble == "ignores", trouble == "vague"
    daemon.decide()
    daemon.run(120)
    if trouble == "away":  # so that the planner wakes another host meanwhile
        assert daemon.state == PowerState.UNANSWERED
    daemon.run(120)
    assert daemon.state == PowerState.AWAKE and world.is_enabled and not world.wrongs


def test_a_bmc_that_never_obeys_fails_in_the_end(daemon):
    asleep(daemon).ignores = 999
    daemon.decide()
    daemon.run(3 * WAKE, 100)
    assert daemon.state == PowerState.FAILED


def test_a_sleeping_host_that_is_drained_stays_out_until_it_is_enabled(daemon):
    world = asleep(daemon)
    world.reason, world.heartbeat = DRAINED, world.now  # as any write to a service does
    daemon.run(300)
    assert (daemon.state, world.is_on, world.is_enabled) == (PowerState.ASLEEP, False, False)
    world.is_enabled = True
    daemon.run(120)
    assert (daemon.state, world.is_on) == (PowerState.AWAKE, True)


@pytest.mark.parametrize("seconds", [30, 300])
def test_a_drained_host_is_never_enabled_nor_shut_down(daemon, seconds):
    daemon.decide()
    daemon.run(seconds)
    world, shutdowns = daemon.world, daemon.world.shutdowns
    world.reason = DRAINED
    daemon.decide()
    daemon.run(300)
    assert (daemon.state, world.is_on, world.reason) == (PowerState.RELEASED, True, DRAINED)
    assert world.shutdowns == shutdowns
