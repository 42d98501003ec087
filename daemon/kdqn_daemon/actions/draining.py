"""Taking one host out of service, and moving its servers off it."""

import dataclasses
import time
import uuid
from collections.abc import Callable

from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.actions.orders import Orders
from kdqn_daemon.cloud.compute_services import DRAINED, SLEEPING, Service, Services
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.host import Status
from kdqn_daemon.power import changes
from kdqn_daemon.rebalancing import drain, moves
from kdqn_daemon.rebalancing.moves import MoveState, Origin
from kdqn_daemon.store import moves as store
from kdqn_daemon.store import power, values
from kdqn_daemon.store.database import Database
from kdqn_daemon.store.moves import Stored

ROUNDS = 3


class Drain:
    """tell is given a line of news at a time."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        cloud: Connection,
        tell: Callable[[str], None],
        name: str,
        opt_outs: bool = True,
    ) -> None:
        self._orders, self._services = Orders(conf, cloud, tell), Services(cloud)
        hosts = self._orders.read().history.hosts
        found = [host for host in hosts if name in (host.name, host.uuid)]
        found = found or [host for host in hosts if host.name.split(".")[0] == name]
        if len(found) != 1:
            raise KdqnError(f"There is no single host {name!r}; kdqn hosts lists them")
        self._host = found[0]
        self._database, self._tell, self._opt_outs = Database(conf), tell, opt_outs
        self._cancellation = f"drain_cancelled {self._host.uuid}"  # a shared value

    def plan(self) -> drain.Drain:
        reading, uuid = self._orders.read(), self._host.uuid
        hosts = {host.uuid: host for host in reading.history.hosts}
        if hosts[uuid].is_down and reading.history.fleet().in_use[list(hosts).index(uuid)]:
            raise KdqnError(f"{self._host.name} is down, so its servers can only be evacuated")
        hosts[uuid] = dataclasses.replace(hosts[uuid], status=Status.DISABLED)
        history = dataclasses.replace(reading.history, hosts=list(hosts.values()))
        given = reading._replace(history=history).planning_input()
        given = dataclasses.replace(given, heeds_opt_outs=self._opt_outs)
        return drain.plan(given, given.fleet.row_of[uuid])

    def run(self) -> tuple[list[Stored], dict[str, str]]:
        """Return the moves that were tried, and by server, why any is still on the host."""
        was_drained = self._service().is_drained
        try:
            return self._run()
        except KeyboardInterrupt:
            if not was_drained:
                self.cancel()
            raise

    def _run(self) -> tuple[list[Stored], dict[str, str]]:
        cancellation, tried, told = self._last_cancellation(), list[Stored](), set[str]()
        self._orders.take_over()
        found = self.plan()
        # Each round ends with a new look, which also finds a server that arrived meanwhile.
        for number in range(ROUNDS):
            for server in sorted(found.stuck.keys() - told):
                self._tell(f"{server} cannot leave: {found.stuck[server]}")
            told |= found.stuck.keys()
            if self._last_cancellation() != cancellation:
                raise KdqnError(f"The drain of {self._host.name} was cancelled")
            self._disable()
            if number and not found.draft.moves:
                break
            origin = Origin.DRAIN if self._opt_outs else Origin.DRAIN_ALL
            tried += self._orders.carry_out(found.draft, origin)
            found = self.plan()
            if any(e.state == MoveState.CANCELLED or e.blamed == self._host.uuid for e in tried):
                break
        notes = {each.move.server: f"its move was {each.state}: {each.note}" for each in tried}
        fleet = found.draft.planning.fleet
        left = (each.server.uuid for each in fleet.servers_on(fleet.row_of[self._host.uuid]))
        return tried, {
            server: notes.get(server) or found.stuck.get(server, "it arrived meanwhile")
            for server in left
        }

    def cancel(self) -> None:
        """Servers that have moved stay where they are, and a move that is under way goes on."""
        with self._database.writing() as connection:
            values.put(connection, self._cancellation, uuid.uuid4().hex)
            if any(e.move.source == self._host.uuid for e in store.under_way(connection)):
                store.cancel_waiting(
                    connection, "the drain was cancelled", time.time(), *moves.DRAINS
                )
            change = power.present(connection).get(self._host.uuid)
        if not (service := self._service()).is_drained:
            self._tell(f"No drain has disabled {self._host.name}, so it stays as it is.")
        elif change and change.state in changes.OPEN:
            self._services.disable(service.id, SLEEPING)
            self._tell(f"{self._host.name} sleeps on, and is woken when it is needed.")
        else:
            self._services.enable(service.id)
            self._tell(f"{self._host.name} takes servers again.")

    def _disable(self) -> None:
        """A sleeping host is disabled already, but would be woken. Another's reason is kept."""
        service, name = self._service(), self._host.name
        if service.is_enabled or service.is_ours:
            self._services.disable(service.id, DRAINED)
            self._tell(f"{name} is now out of service. To return it: kdqn drain {name} --cancel")

    def _service(self) -> Service:
        if not (found := self._services.read(host=self._host.service).get(self._host.service)):
            raise KdqnError(f"Nova does not show the compute service of {self._host.name}")
        return found

    def _last_cancellation(self) -> str | None:
        with self._database.reading() as connection:
            return values.get(connection, self._cancellation)
