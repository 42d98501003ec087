"""Mending server groups that a race, an evacuation or a forced move has broken."""

from collections.abc import Iterator

import numpy as np

from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.rebalancing import search, worth
from kdqn_daemon.rebalancing.draft import APART, Draft, policy
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.progress import Progress


def _broken(draft: Draft) -> dict[str, list[Resident]]:
    """Return the members of each group that is broken in the pool, binding groups first."""
    fleet, found = draft.fleet, dict[str, list[Resident]]()
    members = [each for each in fleet.particular.values() if each.server.group]
    for group, server in {each.server.group: each.server for each in members}.items():
        counts, wanted = fleet.group_members.of(group), policy(server)
        if wanted == APART and sum(counts.values()) > len(counts):
            hosts = [host for host, count in counts.items() if count > 1]
        elif wanted == "affinity" and len(counts) > 1:
            hosts = list(counts)
        else:
            continue
        if draft.pool[fleet.rows_of(hosts)].any():
            found[group] = []
    for each in members if found else ():
        found.get(each.server.group, []).append(each)
    return dict(sorted(found.items(), key=lambda pair: not pair[1][0].server.policy))


def mend(progress: Progress) -> None:
    """Whatever it gains. Other servers make way only for a binding group."""
    for members in _broken(progress.draft).values():
        (_part if policy(members[0].server) == APART else _gather)(progress, members)


def _part(progress: Progress, members: list[Resident]) -> None:
    for member in sorted(members, key=lambda each: worth.cost(progress.draft.fleet, [each])):
        draft = progress.draft
        member = draft.fleet.servers[member.server.uuid]
        if draft.fleet.group_members.of(member.server.group)[member.host] > 1:
            reason = "shares a host with a member of its anti-affinity group"
            _move(progress, [member], draft.pool, reason)


def _gather(progress: Progress, members: list[Resident]) -> None:
    draft, reason = progress.draft, "joins the members of its affinity group"
    members = [draft.fleet.servers[each.server.uuid] for each in members]
    counts = draft.fleet.group_members.of(members[0].server.group)
    for host in sorted(counts, key=lambda host: -counts[host]):
        others = [each for each in members if each.host != host]
        if _move(progress, others, draft.only(draft.fleet.row_of[host]), reason):
            return


def _move(progress: Progress, leaving: list[Resident], hosts: np.ndarray, reason: str) -> bool:
    draft = progress.draft
    rows = draft.fleet.rows_of([each.host for each in leaving])
    if not (leaving and progress.wanted and draft.pool[rows].all()):
        return False
    if why := next(filter(None, (draft.hindrance(each.server.uuid) for each in leaving)), None):
        return progress.stop(f"a server must stay: {why}")
    target = search.Target(Purpose.MEND, dict.fromkeys(rows.tolist(), reason), hosts, leaving)
    budget = progress.left if leaving[0].server.policy else len(leaving)
    return progress.take(search.rearrange(draft, target, budget), mended=leaving[0].server.group)


def shortfalls(progress: Progress) -> Iterator[str]:
    if broken := _broken(progress.draft):
        named = ", ".join(list(broken)[:3]) + ", ..." * (len(broken) > 3)
        yield f"Server groups that stay broken: {len(broken)} ({named}), since {progress.why()}."
