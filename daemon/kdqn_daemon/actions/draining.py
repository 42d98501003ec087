"""Taking a few hosts out of service, moving their servers off them, and back."""

import dataclasses
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.actions.orders import Orders
from kdqn_daemon.cloud.compute_services import DRAINED, SLEEPING, Service, Services
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.power import changes
from kdqn_daemon.rebalancing import drain, moves, saved
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import MoveState, Origin, Purpose
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.store import moves as store
from kdqn_daemon.store import power, values
from kdqn_daemon.store.database import Database
from kdqn_daemon.store.moves import Stored

ATTEMPTS = 3
BEGAN, CANCELLED = "drain_began", "drain_cancelled"  # shared values, for each host


class Staying(NamedTuple):
    server: str
    host: str  # its name
    why: str


class Drain:
    """tell is given a line of news at a time."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        cloud: Connection,
        tell: Callable[[str], None],
        names: Sequence[str],
        opt_outs: bool = True,
    ) -> None:
        self._orders, self._services = Orders(conf, cloud, tell), Services(cloud)
        history = self._orders.read().history
        self._hosts = {h.uuid: h for h in (history.hosts[history.row_named(n)] for n in names)}
        self._database, self._tell, self._opt_outs = Database(conf), tell, opt_outs

    def plan(self) -> tuple[Draft, list[Staying]]:
        given = self._planning_input(Status.DISABLED)
        draft, staying = Draft(given, is_ordered=True), list[Staying]()
        for host in self._hosts.values():
            draft, stuck = drain.empty(draft, given.fleet.row_of[host.uuid])
            staying += [Staying(server, host.name, why) for server, why in stuck.items()]
        return draft, staying

    def run(self) -> tuple[list[Stored], list[Staying]]:
        """Return the moves that were tried, and the servers that are still on the hosts."""
        fresh = [host for host in self._hosts.values() if not self._service(host).is_drained]
        try:
            return self._run()
        except KeyboardInterrupt:
            for host in fresh:
                self._cancel(host)
            raise

    def _run(self) -> tuple[list[Stored], list[Staying]]:
        cancellations, tried, told = self._shared(CANCELLED), list[Stored](), set[str]()
        self._orders.take_over()
        draft, staying = self.plan()
        # Each attempt ends with a new look, which also finds a server that arrived meanwhile.
        for attempt in range(ATTEMPTS):
            for each in staying:
                if each.server not in told:
                    self._tell(f"{each.server} cannot leave: {each.why}")
                told.add(each.server)
            if self._shared(CANCELLED) != cancellations:
                raise KdqnError("The drain was cancelled")
            for host in self._hosts.values():
                self._disable(host)
            if attempt and not draft.moves:
                break
            tried += self._orders.carry_out(draft, self._origin())
            draft, staying = self.plan()
            if any(e.state == MoveState.CANCELLED or e.blamed in self._hosts for e in tried):
                break
        notes = {each.server: each.why for each in staying} | _notes(tried)
        return tried, [
            Staying(server, self._hosts[each.host].name, notes.get(server, "it arrived meanwhile"))
            for server, each in draft.planning.fleet.servers.items()
            if each.host in self._hosts
        ]

    def cancel(self) -> None:
        """Servers that have moved stay where they are, and a move that is under way goes on."""
        for host in self._hosts.values():
            self._cancel(host)

    def undo(self) -> tuple[list[Stored], list[Staying]]:
        """Cancel, and bring back the servers that each host's last drain moved off it."""
        if never := [self._hosts[h].name for h, began in self._shared(BEGAN).items() if not began]:
            raise KdqnError(f"{never[0]} has not been drained, so there is nothing to undo")
        self.cancel()
        self._orders.take_over()
        began = self._shared(BEGAN)
        with self._database.reading() as connection:
            records = store.ended_since(connection, min(began.values()))
        gone = {
            each.move.server: each
            for each in records
            if each.state == MoveState.DONE
            and each.origin in moves.DRAINS
            and each.planned >= began.get(each.move.source, time.time())
        }
        self._opt_outs &= all(each.origin == Origin.DRAIN for each in gone.values())
        fleet = (given := self._planning_input()).fleet
        lines = [
            saved.Line(server, now, each.source_name, 0, Purpose.ORDERED, "undoes a drain")
            for server, each in gone.items()
            if server in fleet.servers
            and (now := fleet.hosts[fleet.row_of[fleet.servers[server].host]].name)
            != each.source_name
        ]
        draft, dropped = saved.recheck(given, lines)
        staying = [Staying(*lines[place][:2], why) for place, why in dropped.items()]
        tried = self._orders.carry_out(draft, self._origin())
        notes = _notes(failed := [each for each in tried if each.state != MoveState.DONE])
        staying += [Staying(e.move.server, e.source_name, notes[e.move.server]) for e in failed]
        return tried, staying

    def _origin(self) -> Origin:
        return Origin.DRAIN if self._opt_outs else Origin.DRAIN_ALL

    def _planning_input(self, status: Status | None = None) -> PlanningInput:
        """Return the cloud as it is, or as it will be once our hosts have that status."""
        reading = self._orders.read()
        hosts, in_use = list(reading.history.hosts), reading.history.fleet().in_use
        for row in map(reading.history.row_named, self._hosts):
            if hosts[row].is_down and in_use[row]:
                name = hosts[row].name
                raise KdqnError(f"{name} is down. See kdqn failover {name} for its evacuation.")
            hosts[row] = dataclasses.replace(hosts[row], status=status or hosts[row].status)
        history = dataclasses.replace(reading.history, hosts=hosts)
        given = reading._replace(history=history).planning_input()
        return dataclasses.replace(given, heeds_opt_outs=self._opt_outs, moves_stopped=True)

    def _cancel(self, host: Host) -> None:
        if (service := self._service(host)).is_drained and service.reason != DRAINED:
            raise KdqnError(f"{host.name} is in a round; see kdqn maintenance status")
        with self._database.writing() as connection:
            values.put(connection, f"{CANCELLED} {host.uuid}", uuid.uuid4().hex)
            if any(each.move.source == host.uuid for each in store.under_way(connection)):
                why = "the drain was cancelled"
                store.cancel_waiting(connection, why, time.time(), *moves.DRAINS)
            change = power.present(connection).get(host.uuid)
        if not (service := self._service(host)).is_drained:
            self._tell(f"No drain has disabled {host.name}, so it stays as it is.")
        elif change and change.state in changes.OPEN:
            self._services.disable(service.id, SLEEPING)
            self._tell(f"{host.name} sleeps on, and is woken when it is needed.")
        else:
            self._services.enable(service.id)
            self._tell(f"{host.name} takes servers again.")

    def _disable(self, host: Host) -> None:
        """A sleeping host is disabled already, but would be woken. Another's reason is kept."""
        service, name = self._service(host), host.name
        is_new = service.is_enabled or service.is_ours
        with self._database.writing() as connection:
            if is_new or not values.get(connection, f"{BEGAN} {host.uuid}"):
                values.put(connection, f"{BEGAN} {host.uuid}", time.time())
        if is_new:
            self._services.disable(service.id, DRAINED)
            self._tell(f"{name} is now out of service. To return it: kdqn drain {name} --cancel")

    def _service(self, host: Host) -> Service:
        if not (found := self._services.read(host=host.service).get(host.service)):
            raise KdqnError(f"Nova does not show the compute service of {host.name}")
        return found

    def _shared(self, name: str) -> dict[str, Any]:
        with self._database.reading() as connection:
            return {host: values.get(connection, f"{name} {host}") for host in self._hosts}


def _notes(tried: Sequence[Stored]) -> dict[str, str]:
    return {each.move.server: f"its move was {each.state}: {each.note}" for each in tried}
