"""The leader's side of [rebalancing] mode = approve."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from kdqn_daemon.actions import planning
from kdqn_daemon.actions.approval import TOO_LATE
from kdqn_daemon.fleet import evacuation
from kdqn_daemon.rebalancing import figures, saved
from kdqn_daemon.rebalancing.moves import Move, Purpose
from kdqn_daemon.rebalancing.planner import PlannedMoves
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.store import audit, proposals
from kdqn_daemon.store.proposals import Proposal, ProposalState
from kdqn_daemon.words import counted


def without_rejected(given: PlanningInput, recent: Sequence[Proposal], now: float) -> PlanningInput:
    """Otherwise a rejected plan would be proposed again at once."""
    resting = {
        line.server: f"it was in plan {each.id}, which was rejected"
        for each in recent
        if each.state == ProposalState.REJECTED and now < each.expires
        for line in each.moves
    }
    restraints = given.restraints._replace(resting={**given.restraints.resting, **resting})
    return dataclasses.replace(given, restraints=restraints)


def proposal_of(plan: PlannedMoves, now: float, hours: float) -> Proposal:
    shown = planning.described(plan.draft, figures.scarcest(plan.draft.planning), plan.shortfalls)
    return Proposal(proposed=now, expires=now + hours * 3600, **vars(shown))


def recheck(proposal: Proposal, fresh: PlannedMoves, now: float) -> tuple[list[Move], str]:
    """Return its moves, or else why it is stale. fresh is what the daemon would plan now."""
    if proposal.state == ProposalState.PROPOSED and now > proposal.expires:
        return [], TOO_LATE
    given = fresh.draft.planning
    draft, dropped = saved.recheck(given, proposal.moves)
    for place, why in dropped.items():
        line = proposal.moves[place]
        return [], f"{line.name or line.server} can no longer move: {why}"
    planned, needed = ({move.purpose for move in each} for each in (draft.moves, fresh.moves))
    if needless := planned - needed:
        return [], f"there is no longer a need to {min(needless)}"
    if proposal.state == ProposalState.PROPOSED and Purpose.RELIEVE in needed - planned:
        return [], "a host has since become overloaded"
    # As in the planner, a group may need every host that there is.
    if given.limits.headroom_percent and Purpose.MEND not in planned:
        everywhere = np.ones(len(given.fleet.hosts), bool)
        if evacuation.takes_room(given.fleet.all_awake(), draft.fleet.all_awake(), everywhere):
            return [], "it would now take away the room to evacuate a host"
    return draft.moves, ""


def record(
    connection: sa.Connection, proposal: Proposal, state: ProposalState, why: str = ""
) -> None:
    if state == ProposalState.PROPOSED:
        purposes = ", ".join(sorted({line.purpose for line in proposal.moves}))
        action, why = "propose", f"{counted(len(proposal.moves), 'move')} to {purposes}"
    elif state == ProposalState.STARTED:
        action, why = "start", proposal.note
    else:
        action, proposal.note = "expire", why
    proposal.state = state
    proposals.save(connection, proposal)
    audit.by_daemon(connection, action, f"plan {proposal.id}", why)
