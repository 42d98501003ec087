"""What an operator can ask of the autoscaler."""

import dataclasses
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kdqn_daemon.actions import audit
from kdqn_daemon.actions.caller import LONGEST_PAGE, Caller, Id, Limit, Name, Names
from kdqn_daemon.errors import KdqnError, NotFound
from kdqn_daemon.scaling.resizing import NEED_ATTENTION, UNWELL, GroupState
from kdqn_daemon.store import scaling, values
from kdqn_daemon.words import utc

STALE_CYCLES = 5


@dataclasses.dataclass
class GroupStatus:
    """Demand and forecast are in fully busy members."""

    group: str
    state: str  # a GroupState, or whatever an earlier release stored
    size: int | None
    wanted: int | None
    demand: int | float | None
    forecast: int | float | None
    reason: str


@dataclasses.dataclass
class ScalingDecision(GroupStatus):
    id: int
    time: float


def _status(name: str, record: Mapping[str, Any]) -> GroupStatus:
    figures = map(record.get, ("size", "wanted", "demand", "forecast"))
    size, wanted, demand, forecast = (each and round(each, 2) for each in figures)
    state, reason = record.get("state", GroupState.NEW), record.get("reason", "")
    return GroupStatus(name, state, size, wanted, demand, forecast, reason)


def status(caller: Caller) -> list[GroupStatus]:
    """List each autoscaled group."""
    with caller.database.reading() as connection:
        groups, file_fault = scaling.groups(connection), values.get(connection, scaling.FILE_FAULT)
    stale_before = time.time() - max(STALE_CYCLES * caller.conf.scaling.minute_seconds, 60)
    found = [_status(name, group.status) for name, group in groups.items()]
    for each, group in zip(found, groups.values(), strict=True):
        if group.status and (last := group.status["time"]) < stale_before:
            each.state, each.reason = GroupState.STALE, f"no daemon has looked since {utc(last)}"
        elif group.paused and each.state not in UNWELL:
            each.state = GroupState.PAUSED
    caller.faults += filter(None, [file_fault])
    caller.faults += [f"{e.group}: {e.reason}" for e in found if e.state in NEED_ATTENTION]
    return found


def history(
    caller: Caller, group: Name = "", limit: Limit = LONGEST_PAGE, marker: Id = 0
) -> list[ScalingDecision]:
    """List the autoscaler's decisions, of one group or of all, newest first."""
    with caller.database.reading() as connection:
        rows = scaling.decisions(connection, group, limit, marker)
        if group and not (rows or marker):
            _require_known([group], scaling.groups(connection))
    return [
        ScalingDecision(**vars(_status(row.name, row.record)), id=row.id, time=row.time)
        for row in reversed(rows)
    ]


@audit.order("scale pause")
def pause(caller: Caller, groups: Names = (), all: bool = False) -> None:
    """Stop resizing some groups. They are still measured."""
    _set_paused(caller, groups, all, paused=True)


@audit.order("scale resume")
def resume(caller: Caller, groups: Names = (), all: bool = False) -> None:
    """Resize paused groups again."""
    _set_paused(caller, groups, all, paused=False)


def _set_paused(caller: Caller, groups: Sequence[str], everyone: bool, paused: bool) -> None:
    if bool(groups) == everyone:
        raise KdqnError("Name the groups, or give --all")
    state = GroupState.PAUSED if paused else GroupState.RESUMED
    with caller.database.writing() as connection:
        _require_known(groups, known := scaling.groups(connection))
        for name in dict.fromkeys(groups or known):
            if known[name].paused != paused:
                scaling.update(connection, name, paused=paused)
                record = {"time": time.time(), "state": state, "reason": caller.says(f"{state} it")}
                scaling.add_decision(connection, name, record)


def _require_known(names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise NotFound(f"There is no group {name!r}; kdqn scale status lists them")
