"""One sentence about a server. It can be sent to the tenant, so it names no host."""

import dataclasses

from kdqn_daemon.actions.rebalancer import PlannedMove
from kdqn_daemon.actions.rejections import Diagnosis
from kdqn_daemon.placement.journal import DecisionRecord
from kdqn_daemon.rebalancing import moves
from kdqn_daemon.rebalancing.moves import MoveState, Purpose
from kdqn_daemon.words import counted

MOVED = {
    MoveState.WAITING: "is about to be moved to another host",
    MoveState.SENT: "is being moved to another host",
    MoveState.DONE: "was moved to another host while it ran,",
    **dict.fromkeys(moves.FAULTS, "could not be moved to another host. The move was"),
    **dict.fromkeys(
        [MoveState.SKIPPED, MoveState.CANCELLED, MoveState.RECORDED],
        "was not moved, though a move was planned",
    ),
}
PURPOSES = {
    Purpose.CONSOLIDATE: "to let the cloud run on fewer hosts",
    Purpose.ROOM: "to make room for other servers",
    Purpose.RELIEVE: "to ease the load on its host",
    Purpose.MEND: "to keep the policy of its server group",
    Purpose.DRAIN: "to empty its host for maintenance",
    Purpose.ORDERED: "at an operator's request",
}


@dataclasses.dataclass
class Account:
    server: str
    name: str | None  # if it was given by name
    decision: DecisionRecord | None
    rejection: Diagnosis | None
    moves: list[PlannedMove]  # oldest first
    failed_builds: list[str]  # the hosts that tried to build it, and could not


def _latest_move(account: Account) -> PlannedMove | None:
    """Return it unless something else has happened to the server since."""
    others = [each.time for each in (account.decision, account.rejection) if each]
    made = [e for e in account.moves if e.state in (MoveState.SENT, MoveState.DONE, *moves.FAULTS)]
    if not others:
        return (made or account.moves)[-1]
    is_latest = made and (made[-1].state == MoveState.SENT or made[-1].time >= max(others))
    return made[-1] if is_latest else None


def sentence(account: Account) -> str:
    server = f"The server {account.name or account.server}"
    if move := _latest_move(account):
        return f"{server} {MOVED[move.state]} {PURPOSES[move.purpose]}."
    if rejection := account.rejection:
        failed = "could not be moved or resized" if rejection.move else "could not be started"
        return f"{server} {failed}, because {rejection.reason}."
    decision = account.decision
    assert decision
    count, landed = decision.candidates, decision.landed
    if account.failed_builds and not decision.move:
        then = "and was then built on another" if landed else "and has not started on another"
        return f"{server} failed to build on {counted(len(account.failed_builds), 'host')}, {then}."
    if count == 1:
        return f"{server} was given the only host that could take it."
    if decision.mode != "active":
        return f"{server} was given one of {count} hosts that could take it, by Nova's usual rules."
    if landed and landed.host != decision.ranking[0].host:
        return f"{server} went to another of {count} hosts, as the first choice could not take it."
    return (
        f"{server} was given the best of {count} hosts that could take it, "
        f"as judged by the {decision.strategy} strategy."
    )
