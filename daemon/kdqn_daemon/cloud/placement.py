"""Placement's resource providers, each tree summed into its root."""

import collections
import dataclasses
import math
import time
from collections.abc import Collection, Iterable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import openstack
from openstack.connection import Connection

from kdqn_daemon.cloud import connection
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.resources import Resources

MICROVERSION = "1.29"  # providers name their roots
THREADS = 4
TURNS = 3  # providers with unexplained allocations that each read looks at again


class Tree(NamedTuple):
    total: Resources
    reserved: Resources
    capacity: Resources  # (total - reserved) x ratio
    max_unit: Resources  # of the basic classes of which one server cannot have all
    physical: Resources  # total - reserved, of memory and disk whose ratio is above 1


class Held(NamedTuple):
    """What one consumer has been allocated."""

    by_host: dict[str, dict[str, float]]  # by the root of each tree
    devices: list[str]  # the classes of which it has some piece of hardware


@dataclasses.dataclass
class _Provider:
    root: str
    generation: int
    inventories: Mapping[str, Mapping[str, float]]
    allocations: Mapping[str, Any] | None = None  # by consumer; read when first needed
    strangers: Set[str] = frozenset()  # its consumers that were no listed server
    read_at: float = 0


class Providers:
    """Placement tells of one provider at a time, so only changed ones are read again."""

    def __init__(self, cloud: Connection) -> None:
        self._cloud = cloud
        self._known: dict[str, _Provider] = {}

    def trees(self, roots: Collection[str]) -> dict[str, Tree]:
        """Return the trees of those roots that Placement knows."""
        listed = self._get("/resource_providers")["resource_providers"]
        listed = {each["uuid"]: each for each in listed if each["root_provider_uuid"] in roots}
        known = {
            uuid: provider
            for uuid, provider in self._known.items()
            if uuid in listed and provider.generation == listed[uuid]["generation"]
        }
        for uuid, found in self._parts(listed.keys() - known, "inventories").items():
            known[uuid] = _Provider(
                listed[uuid]["root_provider_uuid"], listed[uuid]["generation"], found
            )
        self._known, members = dict(sorted(known.items())), collections.defaultdict(list)
        for provider in self._known.values():
            members[provider.root].append(provider)
        return {root: _summed(providers) for root, providers in members.items()}

    def allocations(self, servers: Set[str]) -> dict[str, Held]:
        """Return them by consumer. Follows trees(), and is given the servers that exist.

        A deletion changes no generation. So a provider is also read again when one of its
        consumers has gone, and those that hold something unexplained take turns.
        """
        known = self._known
        strangers = {
            uuid: (each.allocations or {}).keys() - servers for uuid, each in known.items()
        }
        stale = {u for u, e in known.items() if e.allocations is None or strangers[u] - e.strangers}
        waiting = sorted((u for u in known if strangers[u]), key=lambda u: known[u].read_at)
        self._read_allocations(stale.union(waiting[:TURNS]))
        held: dict[str, Held] = {}
        for uuid, provider in known.items():
            provider.strangers = (provider.allocations or {}).keys() - servers
            for consumer, allocation in (provider.allocations or {}).items():
                own = held.setdefault(consumer, Held({}, []))
                amounts = own.by_host.setdefault(provider.root, {})
                for name, amount in allocation["resources"].items():
                    amounts[name] = amounts.get(name, 0) + amount
                    # A custom class of the root is only a count, such as a reservation.
                    is_count = name.startswith("CUSTOM_") and uuid == provider.root
                    own.devices.extend([name] * (resources.is_device(name) and not is_count))
        return held

    def usage(self) -> dict[str, dict[str, float]]:
        """Return, by root, what is used of each class that Nova's scheduler does not see."""
        wanted = {u: each.inventories.keys() - resources.BASIC for u, each in self._known.items()}
        self._read_allocations(
            [u for u in wanted if wanted[u] and self._known[u].allocations is None]
        )
        usage: dict[str, dict[str, float]] = {}
        for uuid, provider in self._known.items():
            for name in wanted[uuid]:
                tree, held = usage.setdefault(provider.root, {}), provider.allocations or {}
                used = sum(each["resources"].get(name, 0) for each in held.values())
                tree[name] = tree.get(name, 0) + used
        return usage

    def _read_allocations(self, providers: Collection[str]) -> None:
        for uuid, found in self._parts(providers, "allocations").items():
            self._known[uuid].allocations, self._known[uuid].read_at = found, time.monotonic()

    def _parts(self, providers: Collection[str], part: str) -> dict[str, dict[str, Any]]:
        with connection.translating(f"read the {part}"), ThreadPoolExecutor(THREADS) as pool:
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
    real = {name: total[name] - reserved[name] for name in (resources.MEMORY_MB, resources.DISK_GB)}
    physical = {name: amount for name, amount in real.items() if amount < capacity[name]}
    return Tree(dict(total), dict(+reserved), dict(capacity), max_unit, physical)
