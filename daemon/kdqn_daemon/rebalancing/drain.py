"""Emptying one host for maintenance, whatever it costs."""

import collections
from typing import NamedTuple

from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.rebalancing import room, search
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.planning_input import PlanningInput


class Drain(NamedTuple):
    draft: Draft
    stuck: dict[str, str]  # the servers that cannot leave, with why


def plan(planning: PlanningInput, row: int) -> Drain:
    return empty(Draft(planning, is_ordered=True), row)


def empty(draft: Draft, row: int) -> Drain:
    """Go on from a copy of an ordered draft. Servers of other hosts make way if they must."""
    draft, residents = draft.copy(), draft.fleet.servers_on(row)
    draft.may_receive[row] = False
    stuck = {e.server.uuid: why for e in residents if (why := draft.hindrance(e.server.uuid))}
    reason, domain = f"drains {draft.name(row)}", draft.planning.domain
    target = search.Target(
        Purpose.DRAIN,
        {row: reason},
        domain == domain[row],
        draft.movable(row),
        patience=search.THOROUGH,
    )
    if whole := search.rearrange(draft, target):
        return Drain(whole, stuck)

    def choices(resident: Resident) -> tuple[int, float]:
        return int(draft.destinations(resident).sum()), -resident.size.memory_mb

    # Not all can leave, or not within their soft groups. Those with the fewest choices go first.
    for resident in sorted(target.leaving, key=choices):
        if not draft.destinations(resident).any():
            draft = room.clear_for(draft, resident) or draft
        if resident.server.soft_policy and not draft.destinations(resident).any():
            resident = resident._replace(server=resident.server._replace(soft_policy=""))
        if (mask := draft.destinations(resident)).any():
            cool = draft.cool(resident, mask)
            draft.move(resident, cool if cool.any() else mask, Purpose.DRAIN, reason)
        else:
            stuck[resident.server.uuid] = _why_nowhere(draft, resident)
    return Drain(draft, stuck)


def _why_nowhere(draft: Draft, resident: Resident) -> str:
    """Count the other hosts by the first thing that keeps the server off each."""
    others = set(range(len(draft.fleet.hosts))) - {draft.fleet.row_of[resident.host]}
    causes = collections.Counter(draft.causes(resident)[sorted(others)].tolist())
    counts = ", ".join(f"{count} {cause}" for cause, count in causes.most_common())
    return f"no other host can take it ({counts or 'there is none'})"
