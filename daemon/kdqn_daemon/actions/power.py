"""What an operator can ask about sleeping hosts. waking.py wakes them."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from oslo_config import cfg

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import Change, PowerState
from kdqn_daemon.power.reserve import Row
from kdqn_daemon.store import power, values
from kdqn_daemon.store.database import Database
from kdqn_daemon.words import utc

STALE_SECONDS = 1200  # one plan may take most of this


class PowerStatus(NamedTuple):
    mode: str
    state: str
    marked: int | None
    asleep: int
    changing: int
    would_sleep: int
    failed: str  # the names of the hosts that did not wake
    missed_pct: float | None
    reason: str


def _is_stale(last: Mapping[str, Any], conf: cfg.ConfigOpts) -> bool:
    return time.time() - last["time"] > STALE_SECONDS + conf.power.interval


def status(conf: cfg.ConfigOpts) -> tuple[PowerStatus, list[str]]:
    """Return it, and what needs attention."""
    with Database(conf).reading() as connection:
        present, is_paused = power.present(connection).values(), power.is_paused(connection)
        last = values.get(connection, power.STATUS, {})
    away, faults = [each for each in present if each.state in changes.OPEN], []
    failed = sorted(each.name for each in away if each.state == PowerState.FAILED)
    if conf.power.mode == "off":
        state, reason, last = "off", "[power] mode is off", {}
        if away:
            faults.append("Nothing will wake the hosts. Run kdqn power wake --all.")
    elif not last:
        state, reason = "new", "no daemon has planned since it was turned on"
    elif _is_stale(last, conf):
        state, reason = "stale", f"no daemon has looked since {utc(last['time'])}"
    elif is_paused and last["state"] != "blind":
        state, reason = "paused", "hosts still wake, but none is put to sleep"
    else:
        state, reason = last["state"], last["reason"]
    if state in ("stale", "blind"):
        faults.append(reason)
    if failed:
        faults.append("Some hosts failed to wake; kdqn power history says why.")
    states = [each.state for each in present]
    asleep, would_sleep = states.count(PowerState.ASLEEP), states.count(PowerState.WOULD_SLEEP)
    counts = last.get("marked"), asleep, len(away) - len(failed) - asleep, would_sleep
    rest = ", ".join(failed), last.get("missed_pct"), reason
    return PowerStatus(conf.power.mode, state, *counts, *rest), faults


def reserve(conf: cfg.ConfigOpts) -> list[Row]:
    with Database(conf).reading() as connection:
        last = values.get(connection, power.STATUS, {})
    if conf.power.mode == "off" or "reserve" not in last or _is_stale(last, conf):
        raise KdqnError("No daemon has planned lately; kdqn power status says why")
    return list(map(Row._make, last["reserve"]))


def history(conf: cfg.ConfigOpts, host: str | None, limit: int) -> list[Change]:
    with Database(conf).reading() as connection:
        return power.latest(connection, limit, host)


def set_paused(conf: cfg.ConfigOpts, paused: bool) -> None:
    with Database(conf).writing() as connection:
        values.put(connection, power.PAUSED, paused)
