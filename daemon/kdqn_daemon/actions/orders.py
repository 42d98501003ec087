"""Carries out the moves that an operator orders, and waits for them."""

import time
from collections.abc import Callable, Sequence

from openstack.connection import Connection
from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.actions import planning, power_controller
from kdqn_daemon.actions.mover import Mover
from kdqn_daemon.cloud import bmcs
from kdqn_daemon.cloud.compute_services import Services
from kdqn_daemon.cloud.live_migration import LiveMigrations
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.rebalancing import moves, saved
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import MoveState, Origin
from kdqn_daemon.store import moves as store
from kdqn_daemon.store.database import Database
from kdqn_daemon.store.moves import Stored

LOG = log.getLogger(__name__)
POLL_SECONDS, PATIENCE_SECONDS = 1, 120


class Orders:
    """tell is given a line of news at a time."""

    def __init__(
        self, conf: cfg.ConfigOpts, cloud: Connection, tell: Callable[[str], None]
    ) -> None:
        self._conf, self._tell = conf, tell
        self._database, self._live = Database(conf), planning.Live(conf, cloud)
        self._mover = Mover(conf, LiveMigrations(cloud), self._database)
        self._controller = power_controller.PowerController(
            conf, Services(cloud), self._database, bmcs.File(conf), lambda _: False
        )
        self._told: set[str] = set()

    def apply(self, plan: Sequence[saved.Line]) -> list[tuple[MoveState, str]]:
        """Return how each line of the plan ended, with a note."""
        self.take_over()
        draft, dropped = saved.recheck(self.read().planning_input(), plan)
        for place, why in dropped.items():
            self._tell(f"{plan[place].server} stays: {why}")
        tried = ((each.state, each.note) for each in self.carry_out(draft, Origin.APPLY))
        return [
            (MoveState.SKIPPED, dropped[place]) if place in dropped else next(tried)
            for place in range(len(plan))
        ]

    def read(self) -> planning.Reading:
        reading = self._live.read()
        for warning in (*reading.history.hazards, *reading.notes):
            if warning not in self._told:
                self._tell(f"Note: {warning}")
            self._told.add(warning)
        return reading

    def take_over(self) -> None:
        """Drop the daemon's plan, and see whatever else is under way to its end."""
        with self._database.writing() as connection:
            store.cancel_waiting(connection, "an operator's order came", time.time(), Origin.DAEMON)
            count = len(store.under_way(connection))
        if count:
            self._tell(f"Waiting for {count} earlier moves")
            self._run(lambda under_way: not under_way)

    def carry_out(self, draft: Draft, origin: Origin) -> list[Stored]:
        now, names = time.time(), {host.uuid: host.name for host in draft.fleet.hosts}
        with self._database.writing() as connection:
            store.cancel_waiting(connection, "an operator's order came", now, Origin.DAEMON)
            if any(each.origin != Origin.DAEMON for each in store.under_way(connection)):
                raise KdqnError("Another order has just begun. Try again when it has ended.")
            store.add(connection, draft.moves, names, origin, now)
        plan: list[Stored] = []
        states: dict[int, str] = {}

        def is_over(_: list[Stored]) -> bool:
            with self._database.reading() as connection:
                plan[:] = store.of_plan(connection, now)
            for each in plan:
                if states.get(each.id, MoveState.WAITING) != each.state:
                    hosts = f"from {each.source_name} to {each.destination_name}"
                    note = each.note and f": {each.note}"
                    self._tell(f"{each.move.server} {hosts}: {each.state}{note}")
                states[each.id] = each.state
            return all(each.state not in moves.OPEN for each in plan)

        try:
            self._run(is_over)
        except KeyboardInterrupt:
            with self._database.writing() as connection:
                store.cancel_waiting(connection, "the operator interrupted it", time.time(), origin)
            self._tell("The moves under way go on, and no more start.")
            raise
        return plan

    def _run(self, is_over: Callable[[list[Stored]], bool]) -> None:
        last_success = time.monotonic()
        while True:
            try:
                if is_over(under_way := self._mover.step()):
                    return
                # A destination may be waking, and there may be no daemon to see to that.
                self._controller.step({each.move.destination for each in under_way})
                last_success = time.monotonic()
            except KdqnError as error:
                if time.monotonic() - last_success > PATIENCE_SECONDS:
                    advice = "The leading daemon carries on; see kdqn rebalance history."
                    raise KdqnError(f"{error}\n{advice}") from error
                LOG.debug("Trying again: %s", error)
            time.sleep(POLL_SECONDS)
