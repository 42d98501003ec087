"""Flavors as requests, and the labels on hosts by which their extra specs can be checked."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from openstack.connection import Connection
from oslo_utils import specs_matcher

from kdqn_daemon.cloud import fields, placement
from kdqn_daemon.collector.hosts import ISOLATING_KEYS, Inventory
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.history import Flavor
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import DISK_GB, PCPU, VCPU, Resources
from kdqn_daemon.fleet.server import Server
from nova_kdqn import names

SCOPE = "aggregate_instance_extra_specs:"
TRAIT_SPEC = re.compile(r"trait[a-zA-Z0-9_-]{0,64}:([A-Z0-9_]+)")
DEVICE_SPECS = ("pci_passthrough:alias", "accel:device_profile")
UNSEEN_SPECS = (*DEVICE_SPECS, "capabilities:", "hw:mem_page_size", "hw:numa_cpus", "hw:numa_mem")
SMALL_PAGES = ("", "small", "any", "4", "4kb")

Json = Mapping[str, Any]


class Catalogue:
    """Nova does not say which filters are enabled, so extra specs are taken at their word."""

    def __init__(self, cloud: Connection, inventory: Inventory) -> None:
        self._cloud, self.inventory, hosts = cloud, inventory, inventory.hosts
        self._aggregates = inventory.aggregates
        listed = cloud.compute.flavors(details=True, is_public=None, sort_key="id")
        self.listed = [each.to_dict(original_names=True) for each in listed]  # oldest first
        self._devices: dict[str, Resources] = {}  # by flavor
        self._with_trait: dict[str, set[str]] = {}  # UUIDs of hosts
        self._bindings: dict[tuple[tuple[str, str], ...], str] = {}
        self._added: dict[str, list[str]] = collections.defaultdict(list)  # aggregates by service
        self._has_dedicated_cpus = any(host.capacity.get(PCPU) for host in hosts)
        self._has_local_disks = all(DISK_GB in host.capacity for host in hosts)
        self._knows_numa = all(host.numa_nodes for host in hosts)
        self._needs_numa = False

    def flavors(self) -> list[Flavor]:
        """Return those that can be booted, smallest first. Bare metal is left out."""
        found = [self.flavor(f) for f in self.listed if not f["OS-FLV-DISABLED:disabled"]]
        sized = [f for f in found if all(resources.size(f.server.resources)[:2])]
        return sorted(sized, key=lambda f: (resources.size(f.server.resources), f.name))

    def flavor(self, described: Json, from_volume: bool = False) -> Flavor:
        """Take a flavor from the list, or from inside a server."""
        specs, claim = (
            described.get("extra_specs") or {},
            fields.flavor_claim(described, from_volume),
        )
        unseen = [key for key in specs if key.startswith(UNSEEN_SPECS)]
        asked = str(specs.get("hw:numa_nodes", ""))
        nodes = (
            int(asked) if asked.isdecimal() else int(PCPU in claim or "hw:mem_page_size" in specs)
        )
        if nodes and not self._knows_numa:
            nodes, unseen = 0, [*unseen, "hw:numa_nodes"]
        if PCPU in claim and not self._has_dedicated_cpus:
            claim, unseen = resources.with_cpus_as(VCPU, claim), [*unseen, "hw:cpu_policy"]
        self._needs_numa |= bool(nodes)
        name = described.get("original_name") or described["name"]
        if devices := self._devices.get(name, {}):
            unseen = [spec for spec in unseen if spec not in DEVICE_SPECS]
        strategy = specs.get(names.STRATEGY_KEY)
        server = Server(
            "",
            self.on_host({**claim, **devices}),
            aggregate=self._aggregate(specs),
            numa_nodes=nodes,
            traits=tuple(sorted(set(self._traits(specs)))),
            huge_pages=str(specs.get("hw:mem_page_size", "")).lower() not in SMALL_PAGES,
            flavor=name,
            strategy=strategy if strategy in names.STRATEGIES else "",
            app=specs.get(names.APP_KEY, ""),
        )
        return Flavor(name, server, tuple(sorted(unseen)))

    def learn_devices(self, described: Json, claims: Iterable[Resources]) -> None:
        """Only nova.conf defines a PCI alias, but a running server shows what it stands for."""
        if described.get("extra_specs", {}).keys() & DEVICE_SPECS:
            for claim in claims:
                if found := {name: claim[name] for name in claim if resources.is_device(name)}:
                    self._devices[described["original_name"]] = found

    def on_host(self, claim: Resources) -> Resources:
        """Return it in the one form that an export keeps too."""
        size = resources.size(claim)
        size = size if self._has_local_disks else size._replace(disk_gb=0)
        return resources.Extras.of(claim).beside(size)

    def hosts(self) -> list[Host]:
        """Return the hosts with the traits, aggregates and NUMA nodes that flavors need so far."""
        hosts = []
        for host in self.inventory.hosts:
            labelled = dataclasses.replace(
                host,
                aggregates=sorted([*host.aggregates, *self._added.get(host.service, [])]),
                traits=sorted(t for t, has in self._with_trait.items() if host.uuid in has),
            )
            hosts.append(labelled.with_numa_nodes(host.numa_nodes * self._needs_numa))
        return hosts

    def gaps(self) -> Iterator[str]:
        if not self._has_local_disks:
            yield "Some hosts have no disk of their own in Placement, so disk is not counted."
        isolated = sum(
            any(
                key.startswith((*ISOLATING_KEYS, "max_instances_per_host"))
                for key in aggregate["metadata"]
            )
            for aggregate in self._aggregates
        )
        if isolated:
            yield (
                f"{isolated} aggregates may admit only some projects, flavors or numbers of "
                "servers. Moves heed that, but a replay and the counts of room do not."
            )

    def _traits(self, specs: Mapping[str, str]) -> Iterator[str]:
        for key, value in specs.items():
            if (match := TRAIT_SPEC.fullmatch(key)) and value in ("required", "forbidden"):
                if match[1] not in self._with_trait:
                    self._with_trait[match[1]] = placement.roots_with(self._cloud, match[1])
                yield "!" * (value == "forbidden") + match[1]

    def _aggregate(self, specs: Mapping[str, str]) -> str:
        """Name the hosts that AggregateInstanceExtraSpecsFilter passes."""
        wanted = tuple(
            (key.removeprefix(SCOPE), value)
            for key, value in sorted(specs.items())
            if key.startswith(SCOPE)
            or (":" not in key and any(key in each["metadata"] for each in self._aggregates))
        )
        if wanted and wanted not in self._bindings:
            matching = [[a for a in self._aggregates if _matches(a, *pair)] for pair in wanted]
            passed = set.intersection(*({h for a in each for h in a["hosts"]} for each in matching))
            name = next((a["name"] for a in matching[0] if set(a["hosts"]) == passed), None)
            if not name:  # no one aggregate has just those hosts
                name = ",".join(map("=".join, wanted))
                for service in passed:
                    self._added[service].append(name)
            self._bindings[wanted] = name
        return self._bindings.get(wanted, "")


def _matches(aggregate: Json, key: str, wanted: str) -> bool:
    values = aggregate["metadata"][key].split(",") if key in aggregate["metadata"] else []
    try:
        return any(specs_matcher.match(value.strip(), wanted) for value in values)
    except (ValueError, TypeError, SyntaxError):  # such as a word where a number is compared
        return False
