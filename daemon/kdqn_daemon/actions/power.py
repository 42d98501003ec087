"""What an operator can ask about sleeping hosts. waking.py wakes them."""

import dataclasses
import time
from typing import Annotated

from oslo_config import cfg

from kdqn_daemon.actions import audit
from kdqn_daemon.actions.caller import LONGEST_PAGE, Caller, Id, Limit, Name, Names
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files.as_object import AS_OBJECT
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import Change, PowerState
from kdqn_daemon.power.reserve import Row
from kdqn_daemon.store import power, values
from kdqn_daemon.store.power import SleepPlan, SleepState
from kdqn_daemon.words import utc

STALE_SECONDS = 1200  # one plan may take most of this


@dataclasses.dataclass
class PowerStatus:
    mode: str
    state: SleepState
    marked: int | None
    asleep: int
    changing: int
    would_sleep: int
    failed: str  # the names of the hosts that did not wake
    missed_pct: int | float | None
    reason: str


@dataclasses.dataclass
class PowerStep:
    id: int
    time: float
    host: str
    state: PowerState
    reason: str


def step_of(change: Change) -> PowerStep:
    return PowerStep(change.id, change.time, change.name, change.state, change.reason)


def _is_stale(last: SleepPlan, conf: cfg.ConfigOpts) -> bool:
    return time.time() - last.time > STALE_SECONDS + conf.power.interval


def status(caller: Caller) -> PowerStatus:
    """Show how many hosts sleep, and what room is kept awake."""
    conf, faults = caller.conf, caller.faults
    with caller.database.reading() as connection:
        present, paused = power.present(connection).values(), values.get(connection, power.PAUSED)
        last = power.last_plan(connection)
    away = [each for each in present if each.state in changes.OPEN]
    failed = sorted(each.name for each in away if each.state == PowerState.FAILED)
    if conf.power.mode == "off":
        state, reason, last = SleepState.OFF, "[power] mode is off", None
        if away:
            faults.append("Nothing will wake the hosts. Run kdqn power wake --all.")
    elif not last:
        state, reason = SleepState.NEW, "no daemon has planned since it was turned on"
    elif _is_stale(last, conf):
        state, reason = SleepState.STALE, f"no daemon has looked since {utc(last.time)}"
    elif paused and last.state != SleepState.BLIND:
        state, reason = SleepState.PAUSED, "hosts still wake, but none is put to sleep"
        reason += f" ({paused})" if isinstance(paused, str) else ""
    else:
        state, reason = last.state, last.reason
    if state in (SleepState.STALE, SleepState.BLIND):
        faults.append(reason)
    if failed:
        faults.append("Some hosts failed to wake; kdqn power history says why.")
    states = [each.state for each in present]
    asleep, would_sleep = states.count(PowerState.ASLEEP), states.count(PowerState.WOULD_SLEEP)
    counts = last.marked if last else None, asleep, len(away) - len(failed) - asleep, would_sleep
    rest = ", ".join(failed), last.missed_pct if last else None, reason
    return PowerStatus(conf.power.mode, state, *counts, *rest)


def reserve(caller: Caller) -> list[Annotated[Row, AS_OBJECT]]:
    """List, by zone and cluster, the hosts that sleep, and why the empty ones stay awake."""
    with caller.database.reading() as connection:
        last = power.last_plan(connection)
    if (
        caller.conf.power.mode == "off"
        or not last
        or last.reserve is None
        or _is_stale(last, caller.conf)
    ):
        raise KdqnError("No daemon has planned lately; kdqn power status says why")
    return last.reserve


def present(caller: Caller) -> list[PowerStep]:
    """List the last step of each host that has ever been chosen for sleep."""
    with caller.database.reading() as connection:
        return sorted(map(step_of, power.present(connection).values()), key=lambda each: each.host)


def history(
    caller: Caller, host: Name = "", limit: Limit = LONGEST_PAGE, marker: Id = 0
) -> list[PowerStep]:
    """List each step of hosts going to sleep and waking, newest first."""
    with caller.database.reading() as connection:
        return list(map(step_of, reversed(power.latest(connection, limit, host, marker))))


@audit.order("power pause")
def pause(caller: Caller) -> None:
    """Put no more hosts to sleep. Hosts still wake when needed."""
    with caller.database.writing() as connection:
        values.put(connection, power.PAUSED, caller.says("paused it"))


@audit.order("power resume")
def resume(caller: Caller) -> None:
    """Let the daemon put hosts to sleep again."""
    with caller.database.writing() as connection:
        values.put(connection, power.PAUSED, False)


@audit.order("power wake")
def wake(caller: Caller, hosts: Names = (), all: bool = False) -> None:
    """Have the leading daemon wake some hosts. With all, it also pauses sleep."""
    from kdqn_daemon.actions import waking

    waking.require_choice(hosts, all)
    if caller.conf.power.mode == "off":
        raise KdqnError("[power] mode is off, so run kdqn power wake on a controller")
    with caller.database.writing() as connection:
        if all:
            values.put(connection, power.PAUSED, caller.says("woke every host"))
        for change in waking.chosen(connection, hosts):
            if change.state == PowerState.STOPPING:
                caller.notes.append(f"{change.name} is shutting down. Ask again once it is off.")
            waking.ask(connection, change, caller.name)
