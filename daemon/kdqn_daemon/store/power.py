"""Every change of a host's power, whether sleep is paused, and the watts that BMCs report."""

import dataclasses
import enum
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from kdqn_daemon.files import typed_json
from kdqn_daemon.fleet.demand import KEPT_SECONDS
from kdqn_daemon.placement.tiers import ForSleep
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import Change, PowerState
from kdqn_daemon.power.reserve import Row
from kdqn_daemon.store import audit, values
from kdqn_daemon.store.schema import METADATA, NAME, SERIAL, TIME, UUID, newest

PAUSED, STATUS, WATTS, IDLE_WATTS = "power_paused", "power_status", "watts", "idle_watts"
FOR_SLEEP = "for_sleep"
LONGEST_TEXT = 2000
FRESH_SECONDS = 900
AUDITED = {
    PowerState.CHOSEN: "choose for sleep",
    PowerState.STOPPING: "power off",
    PowerState.WAKING: "power on",
}
IDLE_CHANGE = 0.05  # a smaller one is noise, and would only make every daemon reload its hosts

CHANGES = sa.Table(
    "power_changes",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("time", TIME, nullable=False),
    sa.Column("host", UUID, nullable=False, index=True),
    sa.Column("state", sa.String(32), nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("name", NAME, nullable=False),
    sa.Column("service", NAME, nullable=False),
    sa.Column("heartbeat", NAME, nullable=False),
)
_LATEST = sa.select(sa.func.max(CHANGES.c.id)).group_by(CHANGES.c.host)


class SleepState(enum.StrEnum):
    OFF = "off"
    NEW = "new"
    LEARNING = "learning"
    RECORDING = "recording"
    ACTIVE = "active"
    PAUSED = "paused"
    BLIND = "blind"
    STALE = "stale"


@dataclasses.dataclass
class SleepPlan:
    """What the leader found when it last planned. The figures are None if it was blind."""

    time: float
    state: SleepState
    reason: str
    marked: int | None = None
    reserve: list[Row] | None = None
    missed_pct: int | float | None = None
    allowance_used: float | None = None


def save_plan(connection: sa.Connection, plan: SleepPlan) -> None:
    values.put(connection, STATUS, vars(plan))


def last_plan(connection: sa.Connection) -> SleepPlan | None:
    found = values.get(connection, STATUS)
    return found and typed_json.parse(SleepPlan, found)


def add(connection: sa.Connection, change: Change) -> Change | None:
    """change.id is that of the host's change which it follows, or 0.

    Returns it with an id of its own, or None if someone else has changed the host since.
    """
    last = sa.select(sa.func.max(CHANGES.c.id))
    if (connection.scalar(last.where(CHANGES.c.host == change.host)) or 0) != change.id:
        return None
    # Numbered here, so that writers on two Galera nodes collide.
    number = (connection.scalar(last) or 0) + 1
    change = change._replace(id=number, reason=change.reason[:LONGEST_TEXT])
    connection.execute(CHANGES.insert().values(**change._asdict()))
    if change.state in AUDITED:
        audit.by_daemon(connection, AUDITED[change.state], f"host {change.name}", change.reason)
    return change


def _select(
    connection: sa.Connection,
    *conditions: sa.ColumnElement[bool],
    limit: int | None = None,
    marker: int = 0,
) -> list[Change]:
    query = newest(CHANGES, limit, marker).where(*conditions)
    rows = connection.execute(query).mappings()
    return [Change(**{**row, "state": PowerState(row["state"])}) for row in rows][::-1]


def present(connection: sa.Connection) -> dict[str, Change]:
    """Return each host's last change, by its UUID."""
    return changes.latest(_select(connection, CHANGES.c.id.in_(_LATEST)))


def since(connection: sa.Connection, time: float) -> list[Change]:
    """Return the changes since then, and each host's last one before it."""
    then = _LATEST.where(CHANGES.c.time < time)
    return _select(connection, (CHANGES.c.time >= time) | CHANGES.c.id.in_(then))


def latest(
    connection: sa.Connection, limit: int, name: str | None = None, marker: int = 0
) -> list[Change]:
    conditions = [CHANGES.c.name == name] if name else []
    return _select(connection, *conditions, limit=limit, marker=marker)


def prune(connection: sa.Connection, before: float, now: float) -> None:
    old = CHANGES.c.time < min(before, now - KEPT_SECONDS)
    kept = connection.scalars(_LATEST.where(old)).all()
    connection.execute(CHANGES.delete().where(old, CHANGES.c.id.not_in(kept)))


def is_paused(connection: sa.Connection) -> bool:
    return bool(values.get(connection, PAUSED))


def save_for_sleep(connection: sa.Connection, asked: ForSleep, now: float) -> None:
    kept = {
        "surplus": sorted(asked.surplus),
        "reserved": [each._asdict() for each in asked.reserved],
    }
    values.put(connection, FOR_SLEEP, {"time": now, "value": kept})


def for_sleep(connection: sa.Connection, now: float) -> ForSleep:
    """An old choice no longer counts."""
    return typed_json.parse(ForSleep, _if_fresh(connection, FOR_SLEEP, now) or {})


def _if_fresh(connection: sa.Connection, name: str, now: float) -> Any:
    found = values.get(connection, name)
    return found["value"] if found and now - found["time"] < FRESH_SECONDS else None


def save_watts(connection: sa.Connection, by_name: Mapping[str, float], now: float) -> None:
    values.put(connection, WATTS, {"time": now, "value": by_name})


def watts(connection: sa.Connection, now: float) -> dict[str, float]:
    return _if_fresh(connection, WATTS, now) or {}


def save_idle_watts(
    connection: sa.Connection, by_name: Mapping[str, float], empty: Collection[str]
) -> None:
    known = idle_watts(connection)
    changed = {
        name: by_name[name]
        for name in by_name.keys() & empty
        if abs(by_name[name] - known.get(name, 0)) > IDLE_CHANGE * by_name[name]
    }
    if changed:
        values.put(connection, IDLE_WATTS, known | changed)


def idle_watts(connection: sa.Connection) -> dict[str, float]:
    return values.get(connection, IDLE_WATTS, {})


def set_heartbeat(connection: sa.Connection, change: Change, heartbeat: str) -> None:
    connection.execute(CHANGES.update().filter_by(id=change.id).values(heartbeat=heartbeat))
