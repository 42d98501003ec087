"""A move, what becomes of it, and when it may start."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar


class Purpose(enum.StrEnum):
    CONSOLIDATE = "consolidate"
    ROOM = "make room"
    RELIEVE = "relieve"
    MEND = "mend a group"
    DRAIN = "drain"
    ORDERED = "ordered"


class Origin(enum.StrEnum):
    DAEMON = "daemon"
    APPLY = "apply"
    DRAIN = "drain"
    DRAIN_ALL = "drain, ignoring opt-outs"


class MoveState(enum.StrEnum):
    WAITING = "waiting"
    SENT = "sent"  # stored before Nova is asked, so that no crash can lead to a second request
    DONE = "done"
    REFUSED = "refused"  # Nova would not start it
    FAILED = "failed"
    ABORTED = "aborted"  # given up on the way, by Nova, by an operator or by us
    LOST = "lost"  # Nova shows no sign of the request, as after a crash just before it was sent
    SKIPPED = "skipped"  # it no longer held when its turn came, or its server was deleted
    CANCELLED = "cancelled"  # with the rest of its plan, before it was sent
    RECORDED = "recorded"  # the daemon would have sent it


DRAINS = (Origin.DRAIN, Origin.DRAIN_ALL)
OPEN = (MoveState.WAITING, MoveState.SENT)
MADE = (MoveState.DONE, MoveState.RECORDED)
FAULTS = (MoveState.REFUSED, MoveState.FAILED, MoveState.ABORTED, MoveState.LOST)


class Move(NamedTuple):
    server: str
    source: str  # this and the destination are UUIDs of hosts
    destination: str
    memory_mb: float
    purpose: Purpose
    reason: str
    name: str = ""  # the server's
    project: str = ""


@dataclasses.dataclass
class Record:
    """A move that was planned."""

    move: Move
    planned: float  # the same for all the moves of a plan
    state: MoveState = MoveState.WAITING
    sent: float | None = None
    ended: float | None = None
    note: str = ""  # why it ended as it did
    blamed: str | None = None  # the UUID of the host at fault, if it failed
    origin: Origin = Origin.DAEMON


R = TypeVar("R", bound=Record)


def startable(records: Sequence[R], at_once: int) -> Iterator[R]:
    """Yield the waiting moves whose turn it is. The caller sends or skips each before the next.

    One server leaves a host at a time, and none arrives until those ahead of it have left.
    A server's second move waits for the end of its first.
    """
    sources = [each.move.source for each in records if each.state == MoveState.SENT]
    uncleared: set[str] = set()
    moving: set[str] = set()
    for record in records:
        move = record.move
        if len(sources) >= at_once:
            return
        is_free = move.source not in sources and move.destination not in uncleared
        if record.state == MoveState.WAITING and is_free and move.server not in moving:
            yield record
            sources += [move.source] * (record.state == MoveState.SENT)
        if record.state in OPEN:
            uncleared.add(move.source)
            moving.add(move.server)


def being_emptied(records: Iterable[Record]) -> set[str]:
    """Return the hosts that placement should use only when no other will do."""
    return {each.move.source for each in records if each.state in OPEN}


def in_vain(records: Iterable[R], failed: Record) -> Iterator[tuple[R, str]]:
    """Yield the waiting moves that would fail as that one did, or now gain nothing, with why."""
    step = failed.planned, failed.move.source, failed.move.purpose
    for each in records:
        move = each.move
        if each.state != MoveState.WAITING:
            continue
        if move.server == failed.move.server:
            yield each, f"its earlier move ended as {failed.state}"
        elif failed.blamed in (move.source, move.destination):
            end = "source" if failed.blamed == move.source else "destination"
            yield each, f"its {end} has just failed to move {failed.move.server}"
        elif (each.planned, move.source, move.purpose) == step and step[2] in (
            Purpose.CONSOLIDATE,
            Purpose.ROOM,
        ):
            yield each, f"{failed.move.server} could not leave the same host"
