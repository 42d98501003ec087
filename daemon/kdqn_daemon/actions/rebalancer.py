"""What an operator can ask of the daemon's rebalancer."""

import dataclasses
import time

from kdqn_daemon.actions import audit
from kdqn_daemon.actions.caller import LONGEST_PAGE, Caller, Id, Limit, Name
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.rebalancing import limits
from kdqn_daemon.rebalancing.moves import MoveState, Origin, Purpose
from kdqn_daemon.store import moves
from kdqn_daemon.store.moves import RebalancerState as State
from kdqn_daemon.words import utc

STALE_SECONDS = 1200  # one plan may take most of this


@dataclasses.dataclass
class RebalancerStatus:
    mode: str
    state: State
    moves_in_24_hours: int
    moves_per_day: int
    open: int
    servers_set_aside: int
    hosts_set_aside: str  # their names
    reason: str


@dataclasses.dataclass
class PlannedMove:
    id: int
    time: float  # of its last change
    server: str
    source: str
    destination: str
    origin: Origin
    purpose: Purpose
    state: MoveState
    reason: str
    note: str
    name: str
    project: str


def status(caller: Caller) -> RebalancerStatus:
    """Show what the rebalancer is doing."""
    conf, now = caller.conf, time.time()
    with caller.database.reading() as connection:
        switches, last = moves.switches(connection), moves.last_verdict(connection)
        records, under_way = moves.remembered(connection, now), moves.under_way(connection)
    if switches.stopped:
        state, reason = State.STOPPED, f"{switches.stopped}. kdqn rebalance resume starts it again"
    elif switches.paused:
        state, reason = State.PAUSED, switches.paused_by
    elif conf.rebalancing.mode == "off":
        state, reason = State.OFF, "[rebalancing] mode is off"
    elif not last or last[1].state in (State.STOPPED, State.PAUSED):
        state, reason = State.NEW, "no daemon has planned since it was turned on or resumed"
    elif now - last[0] > STALE_SECONDS:
        state, reason = State.STALE, f"no daemon has looked since {utc(last[0])}"
    else:
        state, reason = last[1]
    if state in (State.STOPPED, State.BLIND, State.STALE):
        caller.faults.append(reason)
    restraints = limits.restraints(records, options.limits(conf), now)
    names = {each.move.destination: each.destination_name for each in records}
    names |= {each.move.source: each.source_name for each in records}
    counts = restraints.spent, conf.rebalancing.moves_per_day, len(under_way)
    servers = sum("set aside" in why for why in restraints.resting.values())
    hosts = ", ".join(sorted(names[host] for host in restraints.set_aside))
    return RebalancerStatus(conf.rebalancing.mode, state, *counts, servers, hosts, reason)


def history(
    caller: Caller, server: Name = "", limit: Limit = LONGEST_PAGE, marker: Id = 0
) -> list[PlannedMove]:
    """List the moves that were planned, of one server's UUID or of all, newest first."""
    with caller.database.reading() as connection:
        found = moves.latest(connection, limit, server, marker)
    return [
        PlannedMove(
            id=each.id,
            time=each.ended or each.sent or each.planned,
            server=each.move.server,
            source=each.source_name,
            destination=each.destination_name,
            origin=each.origin,
            purpose=each.move.purpose,
            state=each.state,
            reason=each.move.reason,
            note=each.note,
            name=each.move.name,
            project=each.move.project,
        )
        for each in reversed(found)
    ]


@audit.order("rebalance pause")
def pause(caller: Caller) -> None:
    """Stop the daemon's moves, and cancel all that wait. Those under way go on."""
    with caller.database.writing() as connection:
        moves.set_switches(connection, paused=True, paused_by=caller.says("paused it"))
        moves.cancel_waiting(connection, "the rebalancer was paused", time.time())


@audit.order("rebalance resume")
def resume(caller: Caller) -> None:
    """Let the daemon move servers again, after a pause or after failures."""
    with caller.database.writing() as connection:
        now = time.time()
        moves.set_switches(connection, paused=False, stopped="", resumed=now, counted=now)
