"""Waking hosts at an operator's order. It needs no daemon."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Collection, Iterator

import sqlalchemy as sa
from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.actions import power_controller
from kdqn_daemon.actions.caller import Caller
from kdqn_daemon.actions.orders import PATIENCE_SECONDS
from kdqn_daemon.cloud import bmcs, placement
from kdqn_daemon.cloud.compute_services import Services
from kdqn_daemon.collector import hosts as reader
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import Change, PowerState
from kdqn_daemon.store import power as store
from kdqn_daemon.store import values
from kdqn_daemon.store.database import Database

POLL_SECONDS = 2


@contextlib.contextmanager
def _records(conf: cfg.ConfigOpts, tell: Callable[[str], None]) -> Iterator[Database]:
    """Nova also knows which hosts are ours, so scratch records will do."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            with (database := Database(conf)).reading():
                pass
        except KdqnError as error:
            tell(f"{error}. Going by Nova alone; a daemon that still runs is not paused.")
            conf.set_override("connection", f"sqlite:///{folder}/kdqn.db", "database")
            database = Database(conf, migrate=True)
        yield database


def require_choice(names: Collection[str], everyone: bool) -> None:
    if bool(names) == everyone:
        raise KdqnError("Name some hosts, or else give --all")


def chosen(connection: sa.Connection, names: Collection[str]) -> list[Change]:
    """With no names, return every host that we keep out of service."""
    away = [each for each in store.present(connection).values() if each.state in changes.OPEN]
    if others := set(names) - {each.name for each in away}:
        raise KdqnError(f"kdqn has not put {min(others)} to sleep; see kdqn hosts")
    return [each for each in away if each.name in names or not names]


def ask(connection: sa.Connection, change: Change, who: str) -> None:
    """A host that is shutting down is woken once it is off, by asking again."""
    if change.state in (*changes.LEAVING, PowerState.ASLEEP, PowerState.FAILED):
        store.add(connection, power_controller.woken(change, f"{who} asked", time.time()))


def wake(
    caller: Caller, cloud: Connection, names: Collection[str], tell: Callable[[str], None]
) -> list[Change]:
    """Return how each host ended. With no names, pause sleep and wake every host."""
    conf = caller.conf
    with _records(conf, tell) as database:
        if not names:
            with database.writing() as connection:
                values.put(connection, store.PAUSED, caller.says("woke every host"))
        steps = power_controller.PowerController(
            conf, Services(cloud), database, bmcs.File(conf), lambda _: False
        )
        steps.step((), lambda: reader.read(cloud, placement.Providers(cloud), {}).hosts)
        with database.reading() as connection:
            hosts = {each.host for each in chosen(connection, names)}
        return _follow(steps, database, hosts, caller.name, tell)


def is_changing(state: PowerState) -> bool:
    return state in changes.OPEN and state != PowerState.FAILED


def _follow(
    steps: power_controller.PowerController,
    database: Database,
    hosts: set[str],
    who: str,
    tell: Callable[[str], None],
) -> list[Change]:
    told: dict[str, int] = {}
    last_success = time.monotonic()
    while True:
        with database.writing() as connection:
            present = [each for host, each in store.present(connection).items() if host in hosts]
            is_over = True
            for each in present:
                is_retried = each.state == PowerState.FAILED and each.host not in told
                if each.state != PowerState.FAILED or is_retried:
                    ask(connection, each, who)
                is_over &= not is_retried and not is_changing(each.state)
                if told.get(each.host) != each.id:
                    told[each.host] = each.id
                    tell(f"{each.name}: {each.state}")
        if is_over:
            return present
        try:
            steps.step(hosts)
            last_success = time.monotonic()
        except KdqnError:
            if time.monotonic() - last_success > PATIENCE_SECONDS:
                raise
        time.sleep(POLL_SECONDS)
