"""Every move that was planned, and whether the rebalancer is paused or stopped."""

import dataclasses
import enum
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from kdqn_daemon.rebalancing import limits, moves
from kdqn_daemon.rebalancing.moves import Move, MoveState, Origin, Purpose
from kdqn_daemon.store import values
from kdqn_daemon.store.schema import METADATA, NAME, SERIAL, TIME, UUID, newest

SWITCHES, STATUS = "rebalancing_switches", "rebalancing_status"  # shared values
CONFIRMATIONS = "move_confirmations"  # also one: when each was claimed lately, by the move's id
LONGEST_TEXT = 2000

MOVES = sa.Table(
    "moves",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("planned", TIME, nullable=False, index=True),
    sa.Column("origin", sa.String(32), nullable=False),
    sa.Column("server", UUID, nullable=False, index=True),
    sa.Column("source", UUID, nullable=False),
    sa.Column("destination", UUID, nullable=False),
    sa.Column("source_name", NAME, nullable=False),
    sa.Column("destination_name", NAME, nullable=False),
    sa.Column("memory_mb", sa.Double, nullable=False),
    sa.Column("purpose", sa.String(32), nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("state", sa.String(32), nullable=False, index=True),
    sa.Column("sent", TIME),
    sa.Column("ended", TIME),
    sa.Column("note", sa.Text, nullable=False),
    sa.Column("last_migration", sa.BigInteger),
    sa.Column("aborted", TIME),
    sa.Column("blamed", UUID),
    sa.Column("name", NAME, nullable=False, server_default=""),
    sa.Column("project", NAME, nullable=False, server_default=""),
)


@dataclasses.dataclass(kw_only=True)
class Stored(moves.Record):
    id: int
    source_name: str
    destination_name: str
    last_migration: int | None  # the server's highest in Nova before ours, which needs no clock
    aborted: float | None  # when Nova was last asked to


class RebalancerState(enum.StrEnum):
    OFF = "off"
    NEW = "new"
    IDLE = "idle"
    WAITING = "waiting"
    PROPOSING = "proposing"
    RECORDING = "recording"
    MOVING = "moving"
    PAUSED = "paused"
    STOPPED = "stopped"  # by failures
    BLIND = "blind"  # it cannot read the cloud
    STALE = "stale"


class Verdict(NamedTuple):
    state: RebalancerState
    reason: str


def save_verdict(connection: sa.Connection, now: float, verdict: Verdict) -> None:
    values.put(connection, STATUS, {"time": now, **verdict._asdict()})


def last_verdict(connection: sa.Connection) -> tuple[float, Verdict] | None:
    """Return when the leader last looked, and what it found."""
    last = values.get(connection, STATUS)
    return last and (last["time"], Verdict(RebalancerState(last["state"]), last["reason"]))


class Switches(NamedTuple):
    paused: bool = False
    paused_by: str = "by an operator"  # who, and why
    stopped: str = ""  # why, if failures have stopped it
    resumed: float = 0  # earlier faults are forgiven
    counted: float = 0  # and those before this count toward no further stop


def switches(connection: sa.Connection) -> Switches:
    return Switches(**values.get(connection, SWITCHES, {}))


def set_switches(connection: sa.Connection, **changes: Any) -> None:
    values.put(connection, SWITCHES, switches(connection)._asdict() | changes)


def add(
    connection: sa.Connection,
    plan: Iterable[Move],
    names: Mapping[str, str],
    origin: Origin,
    now: float,
    *,
    only_recorded: bool = False,
) -> None:
    """names has each host's, by UUID."""
    state: dict[str, Any] = {"state": MoveState.WAITING}
    if only_recorded:
        state = {"state": MoveState.RECORDED, "sent": now, "ended": now}
    # Numbered here, so that writers on two Galera nodes collide, and only one plan is stored.
    last = connection.scalar(sa.select(sa.func.max(MOVES.c.id))) or 0
    rows = [
        move._asdict()
        | {"id": number, "planned": now, "origin": origin, "note": "", **state}
        | {"source_name": names[move.source], "destination_name": names[move.destination]}
        | {"reason": move.reason[:LONGEST_TEXT]}
        for number, move in enumerate(plan, last + 1)
    ]
    if rows:
        connection.execute(MOVES.insert(), rows)


def change(connection: sa.Connection, record: Stored, **columns: Any) -> bool:
    """Change a move, unless someone else has changed its state since it was read."""
    if "note" in columns:
        columns["note"] = columns["note"][:LONGEST_TEXT]
    same = (MOVES.c.id == record.id) & (MOVES.c.state == record.state)
    if not connection.execute(MOVES.update().where(same).values(**columns)).rowcount:
        return False
    vars(record).update(columns)
    return True


def claim_confirmation(connection: sa.Connection, record: Stored, now: float, since: float) -> bool:
    """Claim the right to confirm a cold migration, unless someone has claimed it since then."""
    claims = values.get(connection, CONFIRMATIONS, {})
    lately = {move: time for move, time in claims.items() if time > since}
    if str(record.id) in lately:
        return False
    values.put(connection, CONFIRMATIONS, lately | {str(record.id): now})
    return True


def cancel_waiting(connection: sa.Connection, why: str, now: float, *origins: Origin) -> int:
    waiting = MOVES.update().where(MOVES.c.state == MoveState.WAITING)
    waiting = waiting.where(MOVES.c.origin.in_(origins)) if origins else waiting
    return connection.execute(
        waiting.values(state=MoveState.CANCELLED, ended=now, note=why)
    ).rowcount


def _select(
    connection: sa.Connection,
    *conditions: sa.ColumnElement[bool],
    limit: int | None = None,
    marker: int = 0,
) -> list[Stored]:
    """Return the latest, oldest first."""
    query = newest(MOVES, limit, marker).where(*conditions)
    rows: Iterable[dict[str, Any]] = map(dict, connection.execute(query).mappings())
    kinds = {"purpose": Purpose, "origin": Origin, "state": MoveState}
    rows = (row | {name: kind(row[name]) for name, kind in kinds.items()} for row in rows)
    return [Stored(Move(*map(row.pop, Move._fields)), **row) for row in rows][::-1]


def under_way(connection: sa.Connection) -> list[Stored]:
    return _select(connection, MOVES.c.state.in_(moves.OPEN))


def of_plan(connection: sa.Connection, planned: float) -> list[Stored]:
    return _select(connection, MOVES.c.planned == planned)


def latest(
    connection: sa.Connection, limit: int, server: str | None = None, marker: int = 0
) -> list[Stored]:
    conditions = [MOVES.c.server == server] if server else []
    return _select(connection, *conditions, limit=limit, marker=marker)


def remembered(
    connection: sa.Connection, now: float, *, with_recorded: bool = False
) -> list[Stored]:
    """Return the moves that bear on the next plan. A forgiven fault counts only as sent."""
    found = _select(connection, MOVES.c.planned > now - limits.MEMORY_SECONDS)
    resumed = switches(connection).resumed
    for record in found:
        if record.state in moves.FAULTS and (record.ended or now) < resumed:
            record.state = MoveState.CANCELLED
    return [each for each in found if with_recorded or each.state != MoveState.RECORDED]


def ended_since(connection: sa.Connection, since: float) -> list[Stored]:
    """Return the moves that were sent, in the order in which they ended."""
    recent = MOVES.c.planned > since - limits.MEMORY_SECONDS  # which has an index
    found = _select(connection, recent, MOVES.c.ended > since, MOVES.c.sent.is_not(None))
    return sorted(found, key=lambda each: each.ended or 0)


def prune(connection: sa.Connection, before: float, now: float) -> None:
    old = MOVES.c.planned < min(before, now - limits.MEMORY_SECONDS)
    connection.execute(MOVES.delete().where(old, MOVES.c.state.not_in(moves.OPEN)))
