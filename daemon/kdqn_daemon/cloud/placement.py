"""Placement's resource providers, each tree summed into its root."""

import collections
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.resources import Resources

MICROVERSION = "1.29"  # allocation candidates come with a summary of their whole trees
THREADS = 4


class Tree(NamedTuple):
    total: Resources
    reserved: Resources
    capacity: Resources  # (total - reserved) x ratio
    max_unit: Resources  # of the basic classes of which one server cannot have all


class _Provider(NamedTuple):
    root: str
    generation: int
    inventories: Mapping[str, Mapping[str, float]]


class Providers:
    """Placement gives inventories one provider at a time, so only changed ones are read again."""

    def __init__(self, cloud: Connection) -> None:
        self._cloud = cloud
        self._known: dict[str, _Provider] = {}

    def trees(self, roots: Collection[str]) -> dict[str, Tree]:
        """Return the trees of those roots that Placement knows."""
        current = {}
        for listed in self._get("/resource_providers")["resource_providers"]:
            uuid, root = listed["uuid"], listed["root_provider_uuid"]
            if root in roots:
                known = self._known.get(uuid)
                if known and known.generation == listed["generation"]:
                    inventories = known.inventories
                else:
                    inventories = self._part(uuid, "inventories")
                current[uuid] = _Provider(root, listed["generation"], inventories)
        self._known = current
        members = collections.defaultdict(list)
        for provider in current.values():
            members[provider.root].append(provider)
        return {root: _summed(providers) for root, providers in members.items()}

    def usage(self, roots: Collection[str]) -> dict[str, dict[str, float]]:
        """Return what is used of each class that Nova's scheduler does not see. Follows trees()."""
        wanted = {
            uuid: classes
            for uuid, provider in self._known.items()
            if provider.root in roots and (classes := provider.inventories.keys() - resources.BASIC)
        }
        if not wanted:
            return {}
        # This one call covers every tree that has any memory left.
        summaries = self._get("/allocation_candidates", resources="MEMORY_MB:1")
        usage: dict[str, dict[str, float]] = {}
        for uuid, classes in wanted.items():
            if summary := summaries["provider_summaries"].get(uuid):
                used = {name: each["used"] for name, each in summary["resources"].items()}
            else:
                used = self._part(uuid, "usages")
            tree = usage.setdefault(self._known[uuid].root, {})
            for name in classes:
                tree[name] = tree.get(name, 0) + used.get(name, 0)
        return usage

    def allocations(self) -> dict[str, dict[str, dict[str, float]]]:
        """Return what each consumer holds, by the root of the tree. Follows trees()."""
        held: dict[str, dict[str, dict[str, float]]] = collections.defaultdict(dict)
        for uuid, consumers in self._parts(list(self._known), "allocations").items():
            for consumer, allocation in consumers.items():
                amounts = held[consumer].setdefault(self._known[uuid].root, {})
                for name, amount in allocation["resources"].items():
                    amounts[name] = amounts.get(name, 0) + amount
        return dict(held)

    def _parts(self, providers: Sequence[str], part: str) -> dict[str, dict[str, Any]]:
        with ThreadPoolExecutor(THREADS) as pool:
            found = pool.map(lambda provider: self._part(provider, part), providers)
            return dict(zip(providers, found, strict=True))

    def _part(self, provider: str, part: str) -> dict[str, Any]:
        try:
            return self._get(f"/resource_providers/{provider}/{part}")[part]
        except openstack.exceptions.NotFoundException:  # just removed
            return {}

    def _get(self, path: str, **query: str) -> Any:
        return connection.get_json(self._cloud.placement, path, MICROVERSION, **query)


def roots_with(cloud: Connection, trait: str) -> set[str]:
    """Return the roots of the trees in which some provider has a trait."""
    try:
        found = connection.get_json(
            cloud.placement, "/resource_providers", MICROVERSION, required=trait
        )
    except openstack.exceptions.BadRequestException:  # there is no such trait
        return set()
    return {provider["root_provider_uuid"] for provider in found["resource_providers"]}


def consumers_in_tree(cloud: Connection, root: str) -> set[str]:
    """Unlike Providers, it fails if Placement does not know the root."""

    def get(path: str, **query: str) -> Any:
        return connection.get_json(cloud.placement, path, MICROVERSION, **query)

    listed = get("/resource_providers", in_tree=root)["resource_providers"]
    return {
        consumer
        for provider in {root, *(each["uuid"] for each in listed)}
        for consumer in get(f"/resource_providers/{provider}/allocations")["allocations"]
    }


def _summed(providers: Iterable[_Provider]) -> Tree:
    total: collections.Counter[str] = collections.Counter()
    reserved, capacity = total.copy(), total.copy()
    largest: dict[str, float] = {}
    for provider in providers:
        for name, each in provider.inventories.items():
            total[name] += int(each["total"])
            reserved[name] += int(each["reserved"])
            capacity[name] += int((each["total"] - each["reserved"]) * each["allocation_ratio"])
            largest[name] = max(largest.get(name, 0), each.get("max_unit", math.inf))
    max_unit = {n: largest[n] for n in resources.BASIC if largest.get(n, math.inf) < capacity[n]}
    return Tree(dict(total), dict(+reserved), dict(capacity), max_unit)
