"""The plans that the daemon proposes under [rebalancing] mode = approve."""

import time

import sqlalchemy as sa

from kdqn_daemon.actions import audit
from kdqn_daemon.actions.caller import Caller, Id, Limit
from kdqn_daemon.errors import KdqnError, NotFound
from kdqn_daemon.store import moves, proposals
from kdqn_daemon.store.proposals import Proposal, ProposalState

TOO_LATE = "nobody approved it in time"


def _as_now(caller: Caller, proposal: Proposal) -> Proposal:
    """Its time runs out even if no daemon is there to say so."""
    if proposal.state == ProposalState.PROPOSED and time.time() > proposal.expires:
        proposal.state, proposal.note = ProposalState.EXPIRED, TOO_LATE
    elif proposal.is_open and caller.conf.rebalancing.mode != "approve":
        proposal.state, proposal.note = ProposalState.EXPIRED, "the mode is no longer approve"
    return proposal


def _find(caller: Caller, connection: sa.Connection, plan: int) -> Proposal:
    if not (found := proposals.find(connection, plan)):
        raise NotFound(f"There is no plan {plan}; see kdqn rebalance list")
    return _as_now(caller, found)


def listing(caller: Caller, limit: Limit = 20, marker: Id = 0) -> list[Proposal]:
    """List the plans that the daemon has proposed, newest first."""
    with caller.database.reading() as connection:
        return [_as_now(caller, each) for each in proposals.latest(connection, limit, marker)]


def show(caller: Caller, plan: Id) -> Proposal:
    """Show a proposed plan's moves, and the cloud's figures before and after them."""
    with caller.database.reading() as connection:
        return _find(caller, connection, plan)


@audit.order("rebalance approve")
def approve(caller: Caller, plan: Id) -> None:
    """Let the daemon carry out a plan, if it still holds."""
    with caller.database.writing() as connection:
        found, switches = _find(caller, connection, plan), moves.switches(connection)
        if found.state in (ProposalState.APPROVED, ProposalState.STARTED):
            return
        if found.state != ProposalState.PROPOSED:
            raise KdqnError(f"Plan {plan} is {found.state}: {found.note}")
        if switches.paused or switches.stopped:
            raise KdqnError("Moves are paused or stopped until kdqn rebalance resume")
        found.state, found.note = ProposalState.APPROVED, caller.says("approved it")
        proposals.save(connection, found)


@audit.order("rebalance reject")
def reject(caller: Caller, plan: Id) -> None:
    """Refuse a plan. Its servers are in no other until it would have expired."""
    with caller.database.writing() as connection:
        if (found := _find(caller, connection, plan)).is_open:
            found.state, found.note = ProposalState.REJECTED, caller.says("rejected it")
            proposals.save(connection, found)
        elif found.state == ProposalState.STARTED:
            raise KdqnError(f"Plan {plan} has started; kdqn rebalance pause cancels the rest")
