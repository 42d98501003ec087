"""What placement would know by now, worked out from a cloud's history."""

import collections
from collections.abc import Iterable, Mapping, Sequence, Set

import numpy as np

from kdqn_daemon.fleet import fit, resources
from kdqn_daemon.fleet.history import History, Stay
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing import limits, load
from kdqn_daemon.rebalancing.demand import Demand
from kdqn_daemon.rebalancing.limits import Limits
from kdqn_daemon.rebalancing.load import Samples
from kdqn_daemon.rebalancing.moves import Record
from kdqn_daemon.rebalancing.situation import Situation, Strategy


def situation(
    history: History,
    model: Model,
    strategy: Strategy,
    allowed: Limits,
    records: Sequence[Record] = (),
    samples: Samples | None = None,
    goal_of_auto: Goal | None = None,
) -> Situation:
    """samples are the latest at history.now, and go by history.hosts."""
    fleet, now = Fleet([host.facts for host in history.hosts]), history.now
    fleet.disabled = {host.facts.uuid for host in history.hosts if not host.usable}
    fleet.asleep = {host.facts.uuid for host in history.hosts if host.asleep}
    lifecycle, demand = Lifecycle(fleet, model), Demand()
    restraints, held = limits.restraints(records, allowed, now), {}
    resting, lives = dict(restraints.resting), by_server(history.stays)
    for first, last in lives:
        if first.start > history.since:  # of earlier ones, only those that lasted are known
            _count(first, last, lifecycle, demand)
    for first, last in lives:
        if last.end > now and last.host in fleet.row_of:
            outlook = lifecycle.history.outlook(
                resources.size(last.server.resources), last.server.project
            )
            fleet.place(last.server, fleet.row_of[last.host], first.start, outlook.lasting)
            if not last.movable:
                held[last.server.uuid] = "it is locked, stopped or not migratable"
            if last is not first and now - last.start < allowed.cooldown_seconds:
                resting.setdefault(last.server.uuid, "it was moved or resized lately")
    fleet.residence.age(now)
    if samples is not None:
        samples = load.since_moves(samples, now, fleet, records)
        for age in np.flatnonzero(np.isfinite(samples.hosts).any(axis=0))[::-1].tolist():
            lifecycle.measured(samples.hosts[:, age], now - age * load.SAMPLE_SECONDS)
    lifecycle.feedback.fixed = goal_of_auto
    lifecycle.review_goal(now)
    return Situation(
        lifecycle,
        strategy,
        now,
        demand.needs(now),
        samples,
        restraints._replace(resting=resting, left=hosts_left(history.stays, now, restraints.left)),
        held,
        cross_zones=allowed.cross_zones,
    )


def hosts_left(
    stays: Iterable[Stay], now: float, recorded: Mapping[str, Set[str]]
) -> dict[str, set[str]]:
    """Nova's history has the moves that our records lack: others', and all those of an export."""
    left = {server: set(hosts) for server, hosts in recorded.items()}
    for stay in stays:
        server, is_earlier, _ = stay.server.uuid.partition("~")
        if is_earlier and now - stay.end < limits.MEMORY_SECONDS:
            left.setdefault(server, set()).add(stay.host)
    return left


def by_server(stays: Sequence[Stay]) -> list[tuple[Stay, Stay]]:
    """Return each server's first stay and its last. Those before a move are named UUID~N."""
    found = collections.defaultdict(list)
    for stay in stays:
        found[stay.server.uuid.partition("~")[0]].append(stay)
    return [(each[0], max(each[::-1], key=lambda stay: stay.end)) for each in found.values()]


def _count(first: Stay, last: Stay, lifecycle: Lifecycle, demand: Demand) -> None:
    if not all(resources.size(first.server.resources)[:2]):  # such as a disk that is left behind
        return
    if not first.host:
        places = fit.places(lifecycle.fleet.all_awake(), first.server, if_empty=True)
        if not places.any():  # no move can help it, and it would crowd out the real flavors
            return
    demand.requested(first.server, first.start)
    outlook = lifecycle.requested(first.server, first.start)
    if first.host:
        lifecycle.history.started(first.server.uuid, outlook, first.start)
        if last.end < np.inf:
            lifecycle.history.ended(first.server.uuid, last.end)
    else:
        lifecycle.rejected(first.server, first.start, is_counted=True)
