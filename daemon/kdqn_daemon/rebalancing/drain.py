"""Emptying one host for maintenance, whatever it costs."""

import collections
from typing import NamedTuple

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.rebalancing.clearing import Clearing
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.planning_input import PlanningInput

MOST_MOVES = 12  # to make way for one server


class Drain(NamedTuple):
    draft: Draft
    stuck: dict[str, str]  # the servers that cannot leave, with why


def plan(planning: PlanningInput, row: int) -> Drain:
    """Servers with the fewest destinations go first. Others make way for one that has none."""
    draft, stuck = Draft(planning, is_ordered=True).copy(), {}
    draft.may_receive[row] = False
    reason = f"drains {draft.name(row)}"

    def choices(resident: Resident) -> tuple[int, float]:
        return int(draft.destinations(resident).sum()), -resident.size.memory_mb

    for resident in sorted(draft.fleet.servers_on(row), key=choices):
        if hindrance := draft.hindrance(resident.server.uuid):
            stuck[resident.server.uuid] = hindrance
            continue
        if not draft.destinations(resident).any():
            draft = _with_room(draft, resident) or draft
        if resident.server.soft_policy and not draft.destinations(resident).any():
            resident = resident._replace(server=resident.server._replace(soft_policy=""))
        if (mask := draft.destinations(resident)).any():
            cool = draft.cool(resident, mask)
            draft.move(resident, cool if cool.any() else mask, Purpose.DRAIN, reason)
        else:
            stuck[resident.server.uuid] = _why_nowhere(draft, resident)
    return Drain(draft, stuck)


def _with_room(draft: Draft, resident: Resident) -> Draft | None:
    reason = f"frees a place for {resident.server.uuid}"
    hosts = draft.pool & draft.may_receive
    hosts &= fit.allowed(draft.fleet, resident.server)
    hosts &= draft.planning.domain == draft.planning.domain[draft.fleet.row_of[resident.host]]
    clearing = Clearing(draft, resident.server.shape)
    trials = clearing.trials(clearing.estimates(hosts, MOST_MOVES), MOST_MOVES, reason)
    return next((trial for trial in trials if trial.destinations(resident).any()), None)


def _why_nowhere(draft: Draft, resident: Resident) -> str:
    """Count the other hosts by the first thing that keeps the server off each."""
    others = set(range(len(draft.fleet.hosts))) - {draft.fleet.row_of[resident.host]}
    causes = collections.Counter(draft.causes(resident)[sorted(others)].tolist())
    counts = ", ".join(f"{count} {cause}" for cause, count in causes.most_common())
    return f"no other host can take it ({counts or 'there is none'})"
