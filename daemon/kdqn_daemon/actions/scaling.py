"""What an operator can ask of the autoscaler."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from oslo_config import cfg

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.scaling.resizing import NEED_ATTENTION, UNWELL
from kdqn_daemon.store import scaling, values
from kdqn_daemon.store.database import Database
from kdqn_daemon.words import utc

STALE_CYCLES = 5


class GroupStatus(NamedTuple):
    """Demand and forecast are in fully busy members."""

    group: str
    state: str
    size: float | None
    wanted: float | None
    demand: float | None
    forecast: float | None
    reason: str


def _status(name: str, record: Mapping[str, Any]) -> GroupStatus:
    figures = (e and round(e, 2) for e in map(record.get, GroupStatus._fields[2:-1]))
    return GroupStatus._make([name, record.get("state", "new"), *figures, record.get("reason", "")])


def status(conf: cfg.ConfigOpts) -> tuple[list[GroupStatus], list[str]]:
    """Return each group's, and what needs attention."""
    with Database(conf).reading() as connection:
        groups, file_fault = scaling.groups(connection), values.get(connection, scaling.FILE_FAULT)
    stale_before = time.time() - max(STALE_CYCLES * conf.scaling.minute_seconds, 60)
    found = []
    for name, group in groups.items():
        each = _status(name, group.status)
        if group.status and (last := group.status["time"]) < stale_before:
            each = each._replace(state="stale", reason=f"no daemon has looked since {utc(last)}")
        elif group.paused and each.state not in UNWELL:
            each = each._replace(state="paused")
        found.append(each)
    faults = [f"{each.group}: {each.reason}" for each in found if each.state in NEED_ATTENTION]
    return found, [file_fault, *faults] if file_fault else faults


def history(conf: cfg.ConfigOpts, group: str | None, limit: int) -> list[tuple[float, GroupStatus]]:
    """Return the latest decisions with their times, oldest first."""
    with Database(conf).reading() as connection:
        decisions = scaling.decisions(connection, group, limit)
        if group and not decisions:
            _require_known([group], scaling.groups(connection))
    return [(row.time, _status(row.name, row.record)) for row in decisions]


def set_paused(conf: cfg.ConfigOpts, groups: Sequence[str], paused: bool) -> None:
    """With no names, it holds for every group."""
    state = "paused" if paused else "resumed"
    with Database(conf).writing() as connection:
        _require_known(groups, known := scaling.groups(connection))
        for name in dict.fromkeys(groups or known):
            if known[name].paused != paused:
                scaling.update(connection, name, paused=paused)
                record = {"time": time.time(), "state": state, "reason": "by an operator"}
                scaling.add_decision(connection, name, record)


def _require_known(names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise KdqnError(f"There is no group {name!r}; kdqn scale status lists them")
