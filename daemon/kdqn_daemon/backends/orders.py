"""Moves that an operator orders: a saved plan, or the drain of a host."""

import time
from collections.abc import Callable, Sequence

from openstack.connection import Connection
from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.backends import situations
from kdqn_daemon.backends.mover import Mover
from kdqn_daemon.cloud import live_migration
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.rebalancing import drain, moves, saved
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.situation import Situation
from kdqn_daemon.store import models
from kdqn_daemon.store import moves as store
from kdqn_daemon.store.database import Database
from kdqn_daemon.store.moves import Stored

LOG = log.getLogger(__name__)
POLL_SECONDS, PATIENCE_SECONDS = 1, 120
DRAIN_ROUNDS = 3
DRAIN_REASON = "drained by kdqn for maintenance"


class Orders:
    """tell is given a line of news at a time."""

    def __init__(
        self, conf: cfg.ConfigOpts, cloud: Connection, tell: Callable[[str], None]
    ) -> None:
        self._conf, self._cloud, self._tell = conf, cloud, tell
        self._database, self._live = Database(conf), situations.Live(conf, cloud)
        self._mover = Mover(conf, cloud, self._database)

    def apply(self, plan: Sequence[saved.Line]) -> tuple[list[Stored], dict[str, str]]:
        """Return the moves that were tried, and by server, why the others were not."""
        self._take_over()
        draft, dropped = saved.recheck(self._read(), plan)
        for server, why in dropped.items():
            self._tell(f"{server} stays: {why}")
        return self._carry_out(draft, store.APPLY), dropped

    def plan_drain(self, host: str, opt_outs: bool) -> tuple[int, drain.Drain]:
        """Return the host's row, and the plan."""
        situation = self._read(need_load=False, opt_outs=opt_outs)
        facts = situation.fleet.hosts
        rows = [row for row, each in enumerate(facts) if host in (each.name, each.uuid)]
        rows = rows or [row for row, each in enumerate(facts) if each.name.split(".")[0] == host]
        if len(rows) != 1:
            raise KdqnError(f"There is no single host {host!r}; kdqn hosts lists them")
        return rows[0], drain.plan(situation, rows[0])

    def drain(self, host: str, opt_outs: bool) -> tuple[list[Stored], dict[str, str]]:
        """Return the moves that were tried, and by server, why any is still on the host."""
        self._take_over()
        row, found = self.plan_drain(host, opt_outs)
        facts, tried, told = found.draft.fleet.hosts[row], [], set[str]()
        node = live_migration.node(self._cloud, facts.uuid)
        if not (node and node.is_up):
            raise KdqnError(f"{facts.name} is down, so its servers can only be evacuated")
        # Each round ends with a new look, which also finds a server that arrived meanwhile.
        for number in range(DRAIN_ROUNDS):
            for server in sorted(found.stuck.keys() - told):
                self._tell(f"{server} cannot leave: {found.stuck[server]}")
            told |= found.stuck.keys()
            if number and not found.draft.moves:
                break
            if node.is_enabled and not number:
                live_migration.disable(self._cloud, facts.uuid, DRAIN_REASON)
                enable = f"openstack compute service set --enable {node.service} nova-compute"
                self._tell(f"{facts.name} is now disabled. To undo that: {enable}")
            tried += self._carry_out(found.draft, store.DRAIN if opt_outs else store.DRAIN_ALL)
            row, found = self.plan_drain(facts.uuid, opt_outs)
            if any(each.state == moves.CANCELLED for each in tried):
                break
        notes = {each.move.server: f"its move was {each.state}: {each.note}" for each in tried}
        left = (each.server.uuid for each in found.draft.situation.fleet.servers_on(row))
        return tried, {
            uuid: notes.get(uuid) or found.stuck.get(uuid, "it arrived meanwhile") for uuid in left
        }

    def _read(self, *, need_load: bool = True, opt_outs: bool = True) -> Situation:
        with self._database.reading() as connection:
            model = models.load_in_use(connection, self._conf.placement.model_path)
            records = store.remembered(connection, time.time())
        how = situations.placing(self._conf, model)
        return self._live.read(how, records, need_load=need_load, opt_outs=opt_outs).situation

    def _take_over(self) -> None:
        """Drop the daemon's plan, and see whatever else is under way to its end."""
        with self._database.writing() as connection:
            store.cancel_waiting(connection, "an operator's order came", time.time(), store.DAEMON)
            count = len(store.under_way(connection))
        if count:
            self._tell(f"Waiting for {count} earlier moves")
            self._run(lambda under_way: not under_way)

    def _carry_out(self, draft: Draft, origin: str) -> list[Stored]:
        now, names = time.time(), {host.uuid: host.name for host in draft.fleet.hosts}
        with self._database.writing() as connection:
            store.cancel_waiting(connection, "an operator's order came", now, store.DAEMON)
            if any(each.origin != store.DAEMON for each in store.under_way(connection)):
                raise KdqnError("Another order has just begun. Try again when it has ended.")
            store.add(connection, draft.moves, names, origin, now)
        plan: list[Stored] = []
        states: dict[int, str] = {}

        def is_over(_: list[Stored]) -> bool:
            with self._database.reading() as connection:
                plan[:] = store.of_plan(connection, now)
            for each in plan:
                if states.get(each.id, moves.WAITING) != each.state:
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
            raise KdqnError("Interrupted. The moves under way go on, and no more start.") from None
        return plan

    def _run(self, is_over: Callable[[list[Stored]], bool]) -> None:
        last_success = time.monotonic()
        while True:
            try:
                if is_over(self._mover.step()):
                    return
                last_success = time.monotonic()
            except KdqnError as error:
                if time.monotonic() - last_success > PATIENCE_SECONDS:
                    advice = "The leading daemon carries on; see kdqn rebalance history."
                    raise KdqnError(f"{error}\n{advice}") from error
                LOG.debug("Trying again: %s", error)
            time.sleep(POLL_SECONDS)
