"""The one rule for whether a server fits a host, and why not."""

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.resources import IN_CELLS, PCPU, VCPU, Resources
from kdqn_daemon.fleet.usage import Amounts, Mask, Usage

if TYPE_CHECKING:
    from kdqn_daemon.fleet.state import Fleet

ROUNDING = 1e-9
CELLS = "NUMA cells"


def hosts(fleet: "Fleet", server: Server) -> Mask:
    """Return, for each host, whether the server fits."""
    checks = itertools.chain(_rules(fleet, server), _room(fleet, server))
    return functools.reduce(np.logical_and, [passes for _, passes in checks])


def allowed(fleet: "Fleet", server: Server) -> Mask:
    """Return, for each host, whether the rules let the server use it, full or not."""
    masks = (passes for _, passes in _rules(fleet, server))
    return functools.reduce(np.logical_and, masks, np.ones(len(fleet.hosts), bool))


def why_not(fleet: "Fleet", server: Server, row: int) -> list[str]:
    """Return the rules and the resource classes that keep the server off a host."""
    checks = (*_rules(fleet, server), *_room(fleet, server))
    return [name for name, passes in checks if not passes[row]]


def is_full(fleet: "Fleet", server: Server) -> Mask:
    """For hosts that Nova offers. They have what the server needs, even where we know of none."""
    full = np.zeros(len(fleet.hosts), bool)
    for name, passes in _room(fleet, server):
        if not passes.all():
            known = resources.in_cell(resources.MEMORY_MB, 0) if name == CELLS else name
            full |= ~passes & (fleet.usage.total(known) > 0)
    return full


def places(fleet: "Fleet", server: Server, *, if_empty: bool = False) -> Amounts:
    """Return how many such servers each host has the resources for, where the rules allow it."""
    room = fleet.usage.total if if_empty else fleet.usage.free
    wanted = _wanted(fleet.usage, server.resources).items()
    counts = np.min([room(name) / amount for name, amount in wanted if amount], axis=0)
    counts = np.floor(np.maximum(counts, 0) + ROUNDING)
    for _, passes in _rules(fleet, server):
        counts *= passes
    return counts


def claim(fleet: "Fleet", server: Server, row: int) -> Resources:
    """Return what the server would take on a host."""
    taken, capacity = server.resources, fleet.hosts[row].capacity
    # Where a host has one kind of CPU, Nova claims pinned and shared servers alike from it.
    if taken.get(PCPU) and not capacity.get(PCPU):
        taken = resources.with_cpus_as(VCPU, taken)
    elif not capacity.get(VCPU) and capacity.get(PCPU):
        taken = resources.with_cpus_as(PCPU, taken)
    if not (server.numa_nodes and fleet.usage.cells):
        return taken
    share = _cell_share(server)
    free = _free_in_cells(fleet.usage, share)[..., row]
    roomy = np.flatnonzero((free >= np.array([*share.values()]) - ROUNDING).all(axis=1))
    # As Nova does by default, take the cells with the most free CPUs, and then memory.
    chosen = sorted(roomy.tolist(), key=lambda cell: (-free[cell]).tolist())[: server.numa_nodes]
    in_cells = {resources.in_cell(name, cell): share[name] for cell in chosen for name in share}
    return {**taken, **in_cells}


def _rules(fleet: "Fleet", server: Server) -> Iterator[tuple[str, Mask]]:
    if fleet.asleep:
        yield "asleep", np.array([host.uuid not in fleet.asleep for host in fleet.hosts])
    if server.zone:
        yield "zone", fleet.having("zone", server.zone)
    if server.aggregate:
        yield "aggregate", fleet.having("aggregate", server.aggregate)
    for trait in server.traits:
        name = trait.removeprefix("!")
        yield f"trait {trait}", fleet.having("trait", name) == (name == trait)
    if server.policy:
        members = fleet.by_row(fleet.group_members.of(server.group))
        if (own := fleet.servers.get(server.uuid)) and own.server.group == server.group:
            members[fleet.row_of[own.host]] -= 1
        if members.any():
            yield server.policy, (members > 0) == (server.policy == "affinity")


def _room(fleet: "Fleet", server: Server) -> Iterator[tuple[str, Mask]]:
    usage = fleet.usage
    for name, amount in _wanted(usage, server.resources).items():
        if amount:
            yield name, usage.free(name) >= amount - ROUNDING
    if server.numa_nodes:
        share = _cell_share(server)
        enough = _free_in_cells(usage, share) >= np.array([*share.values()])[:, None] - ROUNDING
        yield CELLS, enough.all(axis=1).sum(axis=0) >= server.numa_nodes


def _wanted(usage: Usage, asked: Resources) -> Resources:
    """On a cloud with no dedicated CPUs, Nova pins servers to shared ones."""
    if PCPU in asked and not usage.total(PCPU).any():
        return resources.with_cpus_as(VCPU, asked)
    return asked


def _cell_share(server: Server) -> dict[str, float]:
    asked = server.resources
    return {name: asked[name] / server.numa_nodes for name in IN_CELLS if asked.get(name)}


def _free_in_cells(usage: Usage, share: Resources) -> Amounts:
    """Return what is free by cell, class and host."""
    free = [usage.free(resources.in_cell(n, cell)) for cell in range(usage.cells) for n in share]
    return np.reshape(free, (usage.cells, len(share), usage.capacity.shape[1]))
