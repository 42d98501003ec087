"""Takes hosts through the states of power/changes.py.

The leader and kdqn power wake may run one at the same time. A state is stored only if it follows
the one that was read, and always before the step that it allows. Each step can be repeated.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa
from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.cloud.bmc import Power
from kdqn_daemon.cloud.bmcs import Bmc, BmcError
from kdqn_daemon.cloud.compute_services import NOT_WAKING, SLEEPING, Service, Services
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import Change, PowerState
from kdqn_daemon.store import power as store
from kdqn_daemon.store.database import Database

LOG = log.getLogger(__name__)
THREADS = 16  # so that a silent BMC holds up few others
REPEAT_SECONDS = 60  # between requests to a BMC, which may ignore one
SILENCE_TIMEOUTS = 4  # of a BMC, before another host is woken as well
FOUND_OFF = "kdqn: someone else powered it off"

Inventory = Callable[[], Sequence[Host]]


def woken(change: Change, why: str, now: float) -> Change:
    """Return the change that wakes a host. One that was not shut down only needs enabling."""
    if change.state == PowerState.WOULD_SLEEP:
        state = PowerState.WOULD_WAKE
    else:
        state = PowerState.STARTING if change.state in changes.LEAVING else PowerState.WAKING
    return change._replace(time=now, state=state, reason=why)


class PowerController:
    """may_sleep is asked inside each write that leads toward a shutdown."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        services: Services,
        database: Database,
        bmcs: Callable[[], Mapping[str, Bmc]],
        may_sleep: Callable[[sa.Connection], bool],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._options, self._services, self._database = conf.power, services, database
        self._bmcs, self._may_sleep, self._clock = bmcs, may_sleep, clock
        self._asked: dict[int, float] = {}  # by change: when its BMC was last asked to switch

    def adopt(self, inventory: Inventory, services: Mapping[str, Service | None]) -> None:
        """Take back hosts that Nova shows as ours but the records do not, as after their loss."""
        with self._database.reading() as connection:
            present = store.present(connection)
        known = {each.service for each in present.values() if each.state in changes.OPEN}
        found = {n: s for n, s in services.items() if s and s.is_ours and n not in known}
        for host in inventory() if found else ():
            if service := found.get(host.service):
                state = PowerState.ASLEEP if service.reason == SLEEPING else PowerState.FAILED
                first = changes.after(present, host, state, "Nova shows it as ours", self._clock())
                self._store(first._replace(heartbeat=service.heartbeat))

    def step(self, only: Collection[str] | None = None, inventory: Inventory | None = None) -> None:
        """only has UUIDs. Raises KdqnError after it has tried every host, and can be run again."""
        services = None
        if inventory:
            self.adopt(inventory, services := self._services.read())
        with self._database.reading() as connection:
            present = store.present(connection)
        due = [
            each
            for host, each in present.items()
            if each.state in changes.OPEN and (only is None or host in only)
        ]
        self._asked = {each.id: self._asked[each.id] for each in due if each.id in self._asked}
        if due:
            services = services or self._services.read()
            with ThreadPoolExecutor(THREADS) as pool:
                steps = [pool.submit(self._advance, each, services) for each in due]
            for each in steps:
                each.result()

    def _advance(self, change: Change, services: Mapping[str, Service | None]) -> None:
        if change.service not in services:
            self._set(change, PowerState.RELEASED, "its compute service was deleted")
        elif not (service := services[change.service]):
            raise KdqnError(f"The cell of {change.name} is down")
        elif service.is_drained and change.state in changes.LEAVING:
            self._set(change, PowerState.RELEASED, "it is drained")
        elif _is_taken(service):
            self._set(change, PowerState.RELEASED, "someone else disabled it, or forced it down")
        elif change.state in changes.LEAVING:
            self._leave(change, service)
        elif change.state == PowerState.STOPPING:
            self._stop(change, service)
        elif change.state == PowerState.ASLEEP:
            self._watch(change, service)
        else:
            self._come_back(change, service)

    def _leave(self, change: Change, service: Service) -> None:
        with self._database.reading() as connection:
            is_wanted = self._may_sleep(connection)
        is_chosen, age = change.state == PowerState.CHOSEN, self._clock() - change.time
        if not is_wanted or (service.is_enabled and not is_chosen):
            why = "someone else enabled it" if is_wanted else "hosts may not sleep now"
            self._set(change, PowerState.STARTING, why)
        elif is_chosen or age >= self._options.settle_seconds:
            try:
                if (power := self._bmc(change).power()) == Power.OFF:
                    self._found_off(change)
                elif power != Power.ON:
                    if age > self._options.wake_seconds:
                        self._set(change, PowerState.STARTING, "its BMC does not say that it is on")
                elif is_chosen:
                    self._disable(change)
                elif not self._services.is_building(before=change.time):
                    self._confirm(change)
                elif age > self._options.settle_seconds + self._options.wake_seconds:
                    self._set(change, PowerState.STARTING, "an earlier build may still come to it")
            except BmcError as error:
                self._set(change, PowerState.STARTING, str(error))

    def _found_off(self, change: Change) -> None:
        if (service := self._fresh(change)) and service.is_ours:
            self._services.disable(service.id, FOUND_OFF)
        self._set(change, PowerState.RELEASED, "someone else powered it off")

    def _disable(self, change: Change) -> None:
        if service := self._fresh(change):
            if service.is_enabled:
                self._services.disable(service.id, SLEEPING)
            self._set(change, PowerState.DISABLED, change.reason)

    def _confirm(self, change: Change) -> None:
        if occupant := self._services.occupant(change.service, change.host):
            self._set(change, PowerState.STARTING, f"it is not empty: it has {occupant}")
            return
        watts = self._bmc(change).watts()
        with self._database.writing() as connection:
            if watts:
                store.save_idle_watts(connection, {change.name: watts}, [change.name])
            if self._may_sleep(connection):
                self._set(
                    change, PowerState.STOPPING, "Nova and Placement show nothing on it", connection
                )

    def _stop(self, change: Change, service: Service) -> None:
        now, trouble = self._clock(), "it did not shut down"
        try:
            if (power := self._bmc(change).power()) == Power.OFF:
                last = self._fresh(change) or service
                self._set(change._replace(heartbeat=last.heartbeat), PowerState.ASLEEP, "it is off")
                return
            is_due = self._is_due(change)
            # Never so late that the host could be enabled while it is still going down.
            if power == Power.ON and is_due and now - change.time < self._options.wake_seconds / 2:
                self._shut_down(change)
        except BmcError as error:
            trouble = str(error)
        if now - change.time > self._options.wake_seconds:
            self._set(change._replace(heartbeat=service.heartbeat), PowerState.WAKING, trouble)

    def _shut_down(self, change: Change) -> None:
        """The first look may be from before a crash, so it takes another."""
        service = self._fresh(change)
        if service and service.is_ours and not self._services.occupant(change.service, change.host):
            self._asked[change.id] = self._clock()
            self._bmc(change).shut_down()

    def _watch(self, change: Change, service: Service) -> None:
        if service.is_enabled:  # which has changed the time that we take for its heartbeat
            change = change._replace(heartbeat=service.heartbeat)
            self._set(change, PowerState.WAKING, "someone else enabled it")
        elif self._is_back(change, service):
            self._set(change, PowerState.STARTING, "someone else powered it on")

    def _is_back(self, change: Change, service: Service) -> bool:
        """Any write to a service, such as a drain's reason, looks like a report. So ask the BMC."""
        if not _has_reported(change, service):
            return False
        with contextlib.suppress(BmcError):
            if self._bmc(change).power() == Power.OFF:
                with self._database.writing() as connection:
                    store.set_heartbeat(connection, change, service.heartbeat)
                return False
        return True

    def _come_back(self, change: Change, service: Service) -> None:
        age, options = self._clock() - change.time, self._options
        if self._is_back(change, service):
            if (fresh := self._fresh(change)) and fresh.is_drained:
                self._set(change, PowerState.RELEASED, "it is on, and stays drained")
            elif fresh:
                if not fresh.is_enabled:
                    self._services.enable(fresh.id)
                self._set(change._replace(heartbeat=""), PowerState.AWAKE, "it takes servers again")
        elif change.state in (PowerState.WAKING, PowerState.UNANSWERED):
            self._power_on(change, age)
        elif change.state == PowerState.STARTING and age > 2 * options.wake_seconds:
            self._set(change, PowerState.FAILED, "its nova-compute has not reported")
        elif change.state == PowerState.FAILED and service.reason == SLEEPING and not service.is_up:
            fresh = self._fresh(change)
            if fresh and fresh.is_ours:
                self._services.disable(fresh.id, NOT_WAKING)  # so it counts as capacity no more

    def _power_on(self, change: Change, age: float) -> None:
        """Go on asking until the BMC says that the host is on."""
        options, trouble = self._options, "its BMC does not power it on"
        try:
            if self._bmc(change).power() == Power.ON:
                self._set(change, PowerState.STARTING, "it is powered on")
                return
            if self._is_due(change) and self._fresh(change):
                self._bmc(change).power_on()
                self._asked[change.id] = self._clock()
            patience = options.wake_seconds / 2
        except BmcError as error:
            trouble, patience = str(error), SILENCE_TIMEOUTS * options.bmc_timeout
        if change.state == PowerState.WAKING and age > patience:
            self._set(change, PowerState.UNANSWERED, trouble)
        elif change.state == PowerState.UNANSWERED and age > 2 * options.wake_seconds:
            self._set(change, PowerState.FAILED, trouble)

    def _is_due(self, change: Change) -> bool:
        pause = min(REPEAT_SECONDS, self._options.wake_seconds / 4)
        return self._clock() - self._asked.get(change.id, -pause) >= pause

    def _fresh(self, change: Change) -> Service | None:
        """Look again just before acting. Returns None if someone else has taken the host."""
        service = self._services.read(host=change.service).get(change.service)
        return None if not service or _is_taken(service) else service

    def _bmc(self, change: Change) -> Bmc:
        if not (found := self._bmcs().get(change.name)):
            raise BmcError(f"[power] bmc_file does not list {change.name}")
        return found

    def _set(
        self, change: Change, state: PowerState, why: str, connection: sa.Connection | None = None
    ) -> None:
        self._store(change._replace(time=self._clock(), state=state, reason=why), connection)

    def _store(self, change: Change, connection: sa.Connection | None = None) -> None:
        if connection is None:
            with self._database.writing() as connection:
                self._store(change, connection)
        elif store.add(connection, change):
            write = LOG.error if change.state == PowerState.FAILED else LOG.info
            write("The host %s is now %s: %s", change.name, change.state, change.reason)


def _is_taken(service: Service) -> bool:
    """A host that is drained while it sleeps is still ours to power on, once it is enabled."""
    return not (service.is_ours or service.is_drained) and (
        service.is_forced_down or not service.is_enabled
    )


def _has_reported(change: Change, service: Service) -> bool:
    """Nova calls a service up for a minute after its host went off."""
    return service.is_up and service.heartbeat != change.heartbeat
