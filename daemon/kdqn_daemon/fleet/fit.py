"""The one rule for whether a server fits a host, and why not."""

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.resources import IN_NUMA_NODES, PCPU, VCPU, Resources
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.usage import Amounts, Mask, Usage

if TYPE_CHECKING:
    from kdqn_daemon.fleet.state import Fleet

ROUNDING = 1e-9
NUMA = "NUMA nodes"


def hosts(fleet: "Fleet", server: Server) -> Mask:
    """Return, for each host, whether the server fits."""
    return functools.reduce(np.logical_and, [passes for _, passes in checks(fleet, server)])


def checks(fleet: "Fleet", server: Server) -> Iterator[tuple[str, Mask]]:
    """Yield each rule and then each resource class that applies, with the hosts that pass it."""
    return itertools.chain(rules(fleet, server), has_room(fleet, server))


def allowed(fleet: "Fleet", server: Server, *, ignoring: str = "") -> Mask:
    """Return, for each host, whether the rules let the server use it, full or not."""
    masks = (passes for name, passes in rules(fleet, server) if name != ignoring)
    return functools.reduce(np.logical_and, masks, np.ones(len(fleet.hosts), bool))


def is_full(fleet: "Fleet", server: Server) -> Mask:
    """For hosts that Nova offers. They have what the server needs, even where we know of none."""
    full = np.zeros(len(fleet.hosts), bool)
    for name, passes in has_room(fleet, server):
        if np.count_nonzero(passes) < len(full):
            known = resources.in_numa_node(resources.MEMORY_MB, 0) if name == NUMA else name
            full |= ~passes & (fleet.usage.total(known) > 0)
    return full


def free_slots(fleet: "Fleet", server: Server, *, if_empty: bool = False) -> Amounts:
    """Return how many such servers each host can take, one after another."""
    by_limit = free_slots_by_limit(fleet, server, if_empty=if_empty).values()
    counts = np.min(list(by_limit), axis=0) * allowed(fleet, server)
    if server.policy == "affinity" and len(counts):  # the first to boot chooses for all
        return counts * (np.arange(len(counts)) == counts.argmax())
    return np.minimum(counts, 1) if server.policy else counts


def free_slots_by_limit(
    fleet: "Fleet", server: Server, *, if_empty: bool = False
) -> dict[str, Amounts]:
    """Return how many each host could take if only one class counted, or only its NUMA nodes."""
    room = fleet.usage.total if if_empty else fleet.usage.free

    def count(name: str, amount: float) -> Amounts:
        return np.floor(np.maximum(room(name), 0) / amount + ROUNDING)

    asked = wanted(fleet, server)
    counts = {name: count(name, amount) for name, amount in asked.items() if amount}
    if nodes := server.numa_nodes:
        share = _node_share(server)
        numa_nodes = [
            np.min(
                [count(resources.in_numa_node(name, node), share[name]) for name in share], axis=0
            )
            for node in range(max(fleet.usage.numa_nodes, nodes))
        ]
        # A server uses a NUMA node once, so without the n roomiest it still needs nodes - n others.
        sums = np.sort(numa_nodes, axis=0).cumsum(axis=0)[::-1]
        counts[NUMA] = np.min([sums[n] // (nodes - n) for n in range(nodes)], axis=0)
    return counts


def wanted(fleet: "Fleet", server: Server) -> Resources:
    """On a cloud with no dedicated CPUs, Nova pins servers to shared ones."""
    asked = server.resources
    if PCPU in asked and not fleet.usage.total(PCPU).any():
        return resources.with_cpus_as(VCPU, asked)
    return asked


def claim(fleet: "Fleet", server: Server, row: int) -> Resources:
    """Return what the server would take on a host."""
    taken, capacity = server.resources, fleet.hosts[row].capacity
    # Where a host has one kind of CPU, Nova claims pinned and shared servers alike from it.
    if taken.get(PCPU) and not capacity.get(PCPU):
        taken = resources.with_cpus_as(VCPU, taken)
    elif not capacity.get(VCPU) and capacity.get(PCPU):
        taken = resources.with_cpus_as(PCPU, taken)
    if not (server.numa_nodes and fleet.usage.numa_nodes):
        return taken
    share, usage = _node_share(server), fleet.usage
    roomy = {}
    for node in range(usage.numa_nodes):
        free = [usage.free_on(row, resources.in_numa_node(name, node)) for name in share]
        if all(left >= part - ROUNDING for left, part in zip(free, share.values(), strict=True)):
            roomy[node] = free
    # As Nova does by default, take the NUMA nodes with the most free CPUs, and then memory.
    chosen = sorted(roomy, key=roomy.__getitem__, reverse=True)[: server.numa_nodes]
    in_nodes = {
        resources.in_numa_node(name, node): share[name] for node in chosen for name in share
    }
    return {**taken, **in_nodes}


def rules(fleet: "Fleet", server: Server) -> Iterator[tuple[str, Mask]]:
    """Yield each rule that applies, with the hosts that pass it, full or not."""
    if fleet.asleep:
        yield "asleep", ~fleet.among(fleet.asleep)
    if fleet.disabled:
        yield "disabled", ~fleet.among(fleet.disabled)
    if server.zone:
        yield "zone", fleet.having("zone", server.zone)
    if server.aggregate:
        yield "aggregate", fleet.having("aggregate", server.aggregate)
    for trait in server.traits:
        name = trait.removeprefix("!")
        yield f"trait {trait}", fleet.having("trait", name) == (name == trait)
    if fleet.max_unit:
        asked = wanted(fleet, server)
        within = [asked.get(name, 0) <= most for name, most in fleet.max_unit.items()]
        yield "max_unit", np.all(within, axis=0)
    if server.policy:
        members = fleet.by_row(fleet.group_members.of(server.group))
        if (own := fleet.servers.get(server.uuid)) and own.server.group == server.group:
            members[fleet.row_of[own.host]] -= 1
        if members.any():
            yield server.policy, (members > 0) == (server.policy == "affinity")


def has_room(fleet: "Fleet", server: Server) -> Iterator[tuple[str, Mask]]:
    usage = fleet.usage
    for name, amount in wanted(fleet, server).items():
        if amount:
            yield name, usage.free(name) >= amount - ROUNDING
    if server.numa_nodes:
        share = _node_share(server)
        enough = _free_in_nodes(usage, share) >= np.array([*share.values()])[:, None] - ROUNDING
        yield NUMA, enough.all(axis=1).sum(axis=0) >= server.numa_nodes


def _node_share(server: Server) -> dict[str, float]:
    asked = server.resources
    return {name: asked[name] / server.numa_nodes for name in IN_NUMA_NODES if asked.get(name)}


def _free_in_nodes(usage: Usage, share: Resources) -> Amounts:
    """Return what is free by NUMA node, class and host."""
    free = [
        usage.free(resources.in_numa_node(n, node))
        for node in range(usage.numa_nodes)
        for n in share
    ]
    return np.reshape(free, (usage.numa_nodes, len(share), usage.capacity.shape[1]))
