"""A planner's input, worked out from a History."""

import dataclasses
import types
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import evacuation, resources
from kdqn_daemon.fleet.demand import Demand
from kdqn_daemon.fleet.history import SAMPLE_SECONDS, History
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.placement import strategies
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing import limits, load
from kdqn_daemon.rebalancing.limits import Limits
from kdqn_daemon.rebalancing.moves import Record
from kdqn_daemon.rebalancing.planning_input import PlanningInput, Strategy


class Placing(NamedTuple):
    """How servers are placed, which moves must agree with."""

    strategy: Strategy
    model: Model
    goal_of_auto: Goal | None = None
    labels: strategies.Labels = types.MappingProxyType({})
    is_shadow: bool = False


def planning_input(
    history: History, how: Placing, allowed: Limits, records: Sequence[Record] = ()
) -> PlanningInput:
    fleet, now = history.empty_fleet(with_sleep=True), history.now
    # An export may reach further back than a live plan reads, and must give the same plan.
    history = dataclasses.replace(history, since=max(history.since, now - limits.MEMORY_SECONDS))
    lifecycle, demand = Lifecycle(fleet, how.model), Demand()
    demand.read(history)
    _learn_lifetimes(lifecycle, history, {server.uuid for _, _, server in demand.refused})
    restraints = limits.restraints(records, allowed, now)
    resting = dict(restraints.resting)
    for uuid, own in history.by_server.items():
        server, host, start, end = own[-1]
        if end > now and host in fleet.row_of:
            outlook = lifecycle.history.outlook(resources.size(server.resources), server.project)
            server = _with_apps_strategy(server, how.labels)
            fleet.place(server, fleet.row_of[host], own[0].start, outlook.lasting)
            if len(own) > 1 and now - start < allowed.cooldown_seconds:
                resting.setdefault(uuid, "it was moved or resized lately")
    evacuation.allow_for_down_hosts(fleet)
    fleet.age(now)
    if samples := history.load:
        samples = load.since_moves(samples, now, fleet, records)
        for age in np.flatnonzero(np.isfinite(samples.hosts).any(axis=0))[::-1].tolist():
            lifecycle.measured(samples.hosts[:, age], now - age * SAMPLE_SECONDS)
    lifecycle.feedback.fixed = how.goal_of_auto
    lifecycle.review_goal(now)
    restraints = restraints._replace(resting=resting, left=_hosts_left(history, restraints.left))
    return PlanningInput(
        lifecycle, how.strategy, now, demand.needs(now), samples, restraints, allowed
    )


def _learn_lifetimes(lifecycle: Lifecycle, history: History, could_have_run: Set[str]) -> None:
    for server, start, end in history.boots():
        # Of the servers from before since, only those that lasted are known.
        if start <= history.since or (end is None and server.uuid not in could_have_run):
            continue
        outlook = lifecycle.requested(server, start)
        if end is None:
            lifecycle.rejected(server, start, is_counted=True)
            continue
        lifecycle.history.started(server.uuid, outlook, start)
        if end < np.inf:
            lifecycle.history.ended(server.uuid, end)


def _with_apps_strategy(server: Server, labels: strategies.Labels) -> Server:
    if server.strategy or not server.app:
        return server
    scopes = (labels.get(scope, {}) for scope in (server.project, strategies.ANY_PROJECT))
    return server._replace(strategy=next((s[server.app] for s in scopes if server.app in s), ""))


def _hosts_left(history: History, recorded: Mapping[str, Set[str]]) -> dict[str, set[str]]:
    """Nova's history has the moves that our records lack: others', and all those of an export."""
    left = {server: set(hosts) for server, hosts in recorded.items()}
    for server, own in history.by_server.items():
        for earlier in own[:-1]:
            if history.now - earlier.end < limits.MEMORY_SECONDS:
                left.setdefault(server, set()).add(earlier.host)
    return left
