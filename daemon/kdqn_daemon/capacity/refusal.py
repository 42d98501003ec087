"""Why a request found no host, and what would have helped."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet import fit, resources
from kdqn_daemon.fleet.history import Flavor
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Mask
from kdqn_daemon.words import counted

HOSTS_NAMED = 3
# These are for the tenant, so they name no host and no aggregate.
REASONS = {
    "too large": "it is too large for any host that it may use, even an empty one ({size})",
    "anti-affinity": "its server group allows one member on a host, and no other host had room",
    "affinity": "its server group must share one host, which could not take it",
    "zone": "the zone {zone} had no room for it",
    "aggregate": "the hosts that are set aside for its flavor had no room for it",
    "traits": "no host with the features that its flavor asks for had room for it",
    "disabled": "the hosts that it may use are out of service",
    "asleep": "the hosts with room for it were asleep to save power",
    "fragmented": "there was enough room in total, but too little on any one host ({size})",
    "full": "the hosts that it may use were full",
    "unseen": "one of Nova's filters refused the hosts that had room, for a reason we cannot see",
}


class Step(NamedTuple):
    limit: str  # a name from fit.checks, or "all"
    words: str
    hosts: int  # that pass this limit and all before it


class Refusal(NamedTuple):
    kind: str  # a key of REASONS, but "group" for both policies
    reason: str
    steps: list[Step]
    would_help: list[str]


def diagnose(
    fleet: Fleet, server: Server, count: int = 1, flavors: Sequence[Flavor] = ()
) -> Refusal:
    """count such servers were asked for together. flavors are those to suggest instead."""
    relaxed = {
        rule: places > 0
        for rule, changed in _relaxations(server)
        if (places := fit.free_slots(fleet, changed)).sum() >= count
    }
    kind = _kind(fleet, server, count, list(relaxed))
    size = resources.in_words(server.resources)
    if server.numa_nodes:
        size += f", in {counted(server.numa_nodes, 'NUMA node')}"
    reason = REASONS[kind].format(size=size, zone=server.zone)
    if count > 1:
        reason += f". It was one of {count} that had to start together"
    if kind == "unseen":
        helps = [
            f"{_named(fleet, fit.hosts(fleet, server))} had room. nova-scheduler's log names the "
            'filter that refused, in the line "Filtering removed all hosts".'
        ]
    elif kind == "asleep":
        helps = ["A rejection wakes hosts, so it should work when they are up."]
    elif kind == "too large":
        helps = [*_largest(fleet, server), *_smaller(fleet, server, count, flavors)]
    else:
        helps = [
            f"Without {_lifted(server, r)}, {_named(fleet, m)} had room."
            for r, m in relaxed.items()
        ]
        helps += [*_nearly(fleet, server, count), *_smaller(fleet, server, count, flavors)]
    helps = helps or ["No single change would have made room. It needs another host."]
    kind = "group" if kind == server.policy else kind
    return Refusal(kind, reason, list(_steps(fleet, server)), helps)


def _relaxations(server: Server) -> Iterator[tuple[str, Server]]:
    if server.policy:
        yield server.policy, server._replace(policy="")
    if server.zone:
        yield "zone", server._replace(zone="")
    if server.aggregate:
        yield "aggregate", server._replace(aggregate="")
    if server.traits:
        yield "traits", server._replace(traits=())


def _kind(fleet: Fleet, server: Server, count: int, helpful: list[str]) -> str:
    if fit.free_slots(fleet, server).sum() >= count:
        return "unseen"
    if fleet.asleep and fit.free_slots(fleet.all_awake(), server).sum() >= count:
        return "asleep"
    if not _could_hold(fleet, Server("", server.resources, numa_nodes=server.numa_nodes)).any():
        return "too large"
    if helpful:
        return helpful[0]
    if not (usable := fit.allowed(fleet, server)).any():
        if fit.allowed(fleet, server, ignoring="disabled").any():
            return "disabled"
        first = next(step.limit for step in _steps(fleet, server) if not step.hosts)
        if (rule := "traits" if first.startswith("trait ") else first) in REASONS:
            return rule
    if not _could_hold(fleet, server._replace(policy="")).any():
        return "too large"
    enough = all(
        np.maximum(fleet.usage.free(name)[usable], 0).sum() >= count * amount
        for name, amount in fit.wanted(fleet, server).items()
    )
    return "fragmented" if enough else "full"


def _could_hold(fleet: Fleet, server: Server) -> Mask:
    """Return the hosts that could take the server if they were empty and in service."""
    places = fit.free_slots_by_limit(fleet, server, if_empty=True).values()
    return np.all(list(places), axis=0) & fit.allowed(fleet, server, ignoring="disabled")


def _steps(fleet: Fleet, server: Server) -> Iterator[Step]:
    left = np.ones(len(fleet.hosts), bool)
    yield Step("all", "in the cloud", len(left))
    words = {
        "asleep": "awake",
        "disabled": "enabled and up",
        "zone": f"in the zone {server.zone}",
        "aggregate": f"in the aggregate {server.aggregate}",
        "max_unit": "large enough for one such server",
        "anti-affinity": "with no other member of its group",
        "affinity": "with the rest of its group",
        fit.NUMA: f"with room in {server.numa_nodes} of their NUMA nodes",
    }
    for trait in server.traits:
        words[f"trait {trait}"] = f"with{'out' * (trait[0] == '!')} the trait {trait.lstrip('!')}"
    for name, amount in fit.wanted(fleet, server).items():
        words[name] = f"with {resources.in_words({name: amount})} free"
    for name, passes in fit.checks(fleet, server):
        if left.any() and (name != "max_unit" or (left & ~passes).any()):
            left = left & passes
            yield Step(name, words.get(name, name), int(left.sum()))


def _named(fleet: Fleet, hosts: Mask) -> str:
    names = [fleet.hosts[row].name for row in np.flatnonzero(hosts)]
    others = f" and {len(names) - HOSTS_NAMED} more" if len(names) > HOSTS_NAMED else ""
    return f"the host{'s' * (len(names) > 1)} {', '.join(names[:HOSTS_NAMED])}{others}"


def _lifted(server: Server, rule: str) -> str:
    if rule == server.policy:
        return f"its group's {rule}"
    return "its zone" if rule == "zone" else f"its flavor's {rule}"


def _largest(fleet: Fleet, server: Server) -> Iterator[str]:
    may_use = fit.allowed(fleet, server._replace(resources={}, policy=""), ignoring="disabled")
    none = "No host" if may_use.all() else "No host that it may use"
    for name, amount in fit.wanted(fleet, server).items():
        limits = np.minimum(fleet.usage.total(name), fleet.max_unit.get(name, np.inf))
        if amount and not (most := limits[may_use].max(initial=0)):
            yield f"{none} has any {resources.noun(name)}."
        elif amount and most < amount:
            yield f"{none} can give one server more than {resources.in_words({name: most})}."
    if server.numa_nodes and _could_hold(fleet, server._replace(numa_nodes=0, policy="")).any():
        yield "A host is large enough, but its NUMA nodes are too small or too few."


def _nearly(fleet: Fleet, server: Server, count: int) -> Iterator[str]:
    """Yield the least that the operator, or whoever asked, would have had to change."""
    if fits := int(fit.free_slots(fleet, server).sum()):
        yield f"There was room for {fits} of the {count}."
    asked = {name: amount for name, amount in fit.wanted(fleet, server).items() if amount}
    lacking = {name: np.maximum(asked[name] - fleet.usage.free(name), 0) for name in asked}
    shortfall = np.sum([lacking[name] / asked[name] for name in asked], axis=0)
    large_enough, in_service = _could_hold(fleet, server), fit.allowed(fleet, server)
    if (idle := large_enough & ~in_service & (shortfall == 0)).any():
        yield f"Once back in service, {_named(fleet, idle)} would have had room."
    if (near := large_enough & in_service & (shortfall > 0)).any():
        row = int(np.where(near, shortfall, np.inf).argmin())
        amounts = resources.in_words({name: lacking[name][row] for name in asked})
        yield f"Freeing {amounts} on the host {fleet.hosts[row].name} would have made room for one."


def _smaller(fleet: Fleet, server: Server, count: int, flavors: Sequence[Flavor]) -> Iterator[str]:
    """Yield the largest flavor of the same sort that is no larger, disk aside, and fits."""
    asked = server.resources
    for flavor in sorted(flavors, key=lambda f: resources.size(f.server.resources), reverse=True):
        other = server._replace(resources=flavor.server.resources)
        if (
            (flavor.server.aggregate, flavor.server.traits) == (server.aggregate, server.traits)
            and other.resources.keys() == asked.keys()
            and all(other.resources[n] <= asked[n] for n in asked.keys() - {resources.DISK_GB})
            and fit.free_slots(fleet, other._replace(numa_nodes=flavor.server.numa_nodes)).sum()
            >= count
        ):
            yield f"The flavor {flavor.name} would have fitted."
            return
