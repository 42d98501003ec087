"""The operator's limits, and what they leave open after the moves so far."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from kdqn_daemon.fleet.server import Server
from kdqn_daemon.rebalancing import moves
from kdqn_daemon.rebalancing.moves import Move, MoveState, Purpose, Record

DAY = 86400
MEMORY_SECONDS = 7 * DAY  # for so long, no server is sent back to a host that it left
SKIP_SECONDS = 900  # a server whose move was skipped waits for fresher news
BATCH_ROUNDS = 3


@dataclasses.dataclass(frozen=True)
class Limits:
    moves_per_day: int = 50  # in any 24 hours
    moves_at_once: int = 2
    cooldown_seconds: float = 6 * 3600
    set_aside_seconds: float = 6 * 3600
    least_gain: float = 1  # see worth.py
    cross_zones: bool = False
    excluded_projects: Set[str] = frozenset()
    excluded_flavors: Set[str] = frozenset()
    headroom_percent: float = 10  # with less, the next boots would only open an emptied host again

    @property
    def batch(self) -> int:
        """The daemon plans about this many moves at a time, so that no plan grows stale."""
        return BATCH_ROUNDS * self.moves_at_once

    def opt_out(self, server: Server) -> str:
        """Say why the server, or the operator, does not want it moved."""
        if server.flavor in self.excluded_flavors:
            return "its flavor has opted out"
        is_excluded = server.project in self.excluded_projects
        return "its project has opted out" if is_excluded else server.opt_out


class Restraints(NamedTuple):
    spent: int = 0  # moves of the last 24 hours, drains aside
    resting: Mapping[str, str] = {}  # servers, with why
    set_aside: Set[str] = frozenset()  # hosts that may receive nothing
    left: Mapping[str, Set[str]] = {}  # hosts, by server
    refused: Mapping[str, Set[str]] = {}  # likewise
    half_emptied: Set[str] = frozenset()
    failing: Set[str] = frozenset()  # hosts off which a move has failed; no other is tried
    recorded: Sequence[Move] = ()  # in record mode, which plans as if these had been made


def restraints(records: Sequence[Record], limits: Limits, now: float) -> Restraints:
    """records are those of the last MEMORY_SECONDS, oldest first."""
    spent, resting = 0, {}
    left, refused = collections.defaultdict(set), collections.defaultdict(set)
    failing: set[str] = set()
    faulty, toward = set(), collections.defaultdict(set)
    for record in records:
        move, state = record.move, record.state
        since = now - (record.ended or now)
        if record.sent is not None and now - record.sent < DAY:
            spent += record.origin not in moves.DRAINS
        if state in moves.MADE:
            left[move.server].add(move.source)
            failing.discard(move.source)
            if since < limits.cooldown_seconds:
                resting[move.server] = "it was moved lately"
        elif state == MoveState.SKIPPED and since < min(SKIP_SECONDS, limits.set_aside_seconds):
            resting[move.server] = "its last move was skipped"
        elif state in moves.FAULTS and since < limits.set_aside_seconds:
            resting[move.server] = f"it is set aside, since its last move ended as {state}"
            if record.blamed == move.source:
                failing.add(move.source)
                toward[move.destination].add(move.source)
                continue
            refused[move.server].add(move.destination)
            if record.blamed:
                faulty.add(record.blamed)
            elif state == MoveState.REFUSED:
                toward[move.destination].add(move.server)
    # One fault on the way to a host may be the server's or the source's doing. Two are its own.
    set_aside = {host for host, causes in toward.items() if len(causes) >= 2} | faulty | failing
    half_emptied = _half_emptied(each for each in records if now - each.planned < DAY)
    as_if = MoveState.RECORDED  # the look-up is slower than the test
    recorded = [each.move for each in records if each.state == as_if]
    return Restraints(spent, resting, set_aside, left, refused, half_emptied, failing, recorded)


def _half_emptied(records: Iterable[Record]) -> set[str]:
    """Return the hosts whose latest consolidation was cut short."""
    latest: dict[str, list[Record]] = {}
    for record in records:
        if record.move.purpose == Purpose.CONSOLIDATE:
            step = latest.setdefault(record.move.source, [])
            if step and step[0].planned != record.planned:
                step.clear()
            step.append(record)
    return {
        host
        for host, step in latest.items()
        if 0 < sum(each.state == MoveState.DONE for each in step) < len(step)
    }
