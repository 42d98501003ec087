"""Describes the server that Nova asks about. Any field of a RequestSpec may be unset or None."""

import collections
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oslo_context import context

from nova_kdqn import names, protocol
from nova_kdqn.conf import CONF

HostState = Any
RequestSpec = Any
BINDING = "aggregate_instance_extra_specs:"


def field(obj: Any, name: str) -> Any:
    """Return a versioned object's field, or None. getattr would raise, or query the database."""
    return getattr(obj, name) if obj is not None and name in obj else None


def text(value: Any) -> str:
    return value if protocol.is_text(value) else ""


def _hints(spec: RequestSpec, name: str) -> list[Any]:
    return (field(spec, "scheduler_hints") or {}).get(name) or []


class _Label(NamedTuple):
    value: str
    source: str
    ignored: list[str]


def _label(spec: RequestSpec, key: str, option: str, valid: Sequence[str] = ()) -> _Label:
    """Read what the flavor, or else a hint that the option allows, says under key."""
    of_flavor = text((field(spec.flavor, "extra_specs") or {}).get(key))
    if not (hints := _hints(spec, key)):
        return _Label(of_flavor, "the flavor", [])
    if not CONF.kdqn[option]:
        why = f"[kdqn] {option} is off in nova.conf"
    elif of_flavor and (not valid or of_flavor in valid):
        why = "the flavor comes first"
    elif len(hints) > 1 or not text(hints[0]):
        why = "it is not one short line of text"
    else:
        return _Label(hints[0], "a hint", [])
    return _Label(of_flavor, "the flavor", [f"the hint {key} was ignored, since {why}"])


def _claimed(host: HostState) -> dict[str, float]:
    total: dict[str, float] = collections.defaultdict(int)
    for claim in host.allocation_candidates[0]["allocations"].values():
        for name, amount in claim["resources"].items():
            total[name] += amount
    return total


def _placement_claim(spec: RequestSpec, hosts: Sequence[HostState]) -> dict[str, float]:
    """Return what Placement would claim, which extra specs can make differ from the flavor."""
    claims = (_claimed(host) for host in hosts if host.allocation_candidates)
    if first := next(claims, None):
        cells = field(field(spec, "numa_topology"), "cells") or ()
        if "PCPU" not in first and any(field(cell, "pcpuset") for cell in cells):
            # Hosts with no dedicated CPUs offer shared ones in their place.
            return next((claim for claim in claims if "PCPU" in claim), first)
        return first
    return flavor_claim(spec)


def flavor_claim(spec: RequestSpec) -> dict[str, float]:
    flavor = spec.flavor
    root = 0 if field(spec, "is_bfv") else field(flavor, "root_gb") or 0
    swap = math.ceil((field(flavor, "swap") or 0) / 1024)
    disk = root + (field(flavor, "ephemeral_gb") or 0) + swap
    return {"VCPU": flavor.vcpus, "MEMORY_MB": flavor.memory_mb, "DISK_GB": disk}


def _resources(spec: RequestSpec, hosts: Sequence[HostState]) -> dict[str, float]:
    resources = dict(_placement_claim(spec, hosts))
    for wanted in field(field(spec, "pci_requests"), "requests") or ():
        is_port = any(device.get("physical_network") for device in wanted.spec)
        name = protocol.SRIOV_NET_VF if is_port else protocol.PCI_DEVICE
        resources[name] = resources.get(name, 0) + wanted.count
    return resources


def _policy(group: Any) -> str:
    policy = field(group, "policy") or ""
    if policy.startswith("soft-"):
        option = f"{policy.replace('-', '_')}_weight_multiplier"
        return policy.removeprefix("soft-") if CONF.filter_scheduler[option] else ""
    return policy


def _traits(spec: RequestSpec) -> list[str]:
    """A forbidden trait starts with "!"."""
    signs = {"required": "", "forbidden": "!"}
    return sorted(
        signs[value] + text(key[:200].partition(":")[2])
        for key, value in (field(spec.flavor, "extra_specs") or {}).items()
        if key.startswith("trait:") and value in signs
    )


def bound_aggregate(
    spec: RequestSpec,
    aggregates: Sequence[protocol.Aggregate],
    metadata: Sequence[Mapping[str, str]],
) -> str:
    """Name the smallest of the aggregates whose metadata the flavor asks for, if any."""
    specs = field(spec.flavor, "extra_specs") or {}
    wanted = {(key.removeprefix(BINDING), value) for key, value in specs.items()}
    bound = [
        (aggregate["hosts"], aggregate["name"])
        for aggregate, keys in zip(aggregates, metadata, strict=True)
        if any(keys.get(key) == value for key, value in wanted if key != names.STRATEGY_KEY)
    ]
    return min(bound)[1] if bound else ""


def shortlist_length() -> int:
    """Never 1, for which Nova calls no weigher."""
    return hosts_needed() + CONF.kdqn.spare_hosts


def hosts_needed() -> int:
    """For the winner and its alternates."""
    return CONF.scheduler.max_attempts + CONF.filter_scheduler.host_subset_size


def affects_ranking(spec: RequestSpec, metadata: Mapping[str, str]) -> bool:
    """Say whether an aggregate's metadata names a strategy, or has a key that the flavor wants."""
    wanted = [key.removeprefix(BINDING) for key in field(spec.flavor, "extra_specs") or ()]
    return not metadata.keys().isdisjoint([names.STRATEGY_KEY, *wanted])


def kind(spec: RequestSpec) -> int:
    """Return a number that is the same for requests that Nova's filters treat alike."""
    parts = (
        field(spec.flavor, "flavorid"),
        sorted((field(spec.flavor, "extra_specs") or {}).items()),
        field(field(spec, "image"), "id"),
        field(spec, "project_id"),
        field(field(spec, "instance_group"), "uuid"),
        sorted((field(spec, "scheduler_hints") or {}).items()),
        [wanted.spec for wanted in field(field(spec, "pci_requests"), "requests") or ()],
    )
    return 1 + zlib.crc32(ascii(parts).encode())


def is_ours(spec: RequestSpec) -> bool:
    """A rebuild or a forced host leaves no choice."""
    is_forced = field(spec, "force_hosts") or field(spec, "force_nodes")
    return not is_forced and _hints(spec, "_nova_check_type") != ["rebuild"]


def request(
    spec: RequestSpec, hosts: Sequence[HostState], fallbacks: int
) -> protocol.Request | None:
    """Return what to ask, all but the hosts' reports; None where the choice is not ours."""
    if not (hosts and is_ours(spec)):
        return None
    resources = _resources(spec, hosts)
    # Bare-metal nodes, and computes that have not reported yet, have no size to reason about.
    is_sized = (resources.get("VCPU") or resources.get("PCPU")) and resources.get("MEMORY_MB")
    if not (is_sized and all(host.uuid and host.total_usable_ram_mb for host in hosts)):
        return None
    group, current = field(spec, "instance_group"), context.get_current()
    strategy = _label(spec, names.STRATEGY_KEY, "allow_strategy_hint", names.STRATEGIES)
    app = _label(spec, names.APP_KEY, "allow_app_hint")
    return protocol.Request(
        server=text(field(spec, "instance_uuid")),
        resources=resources,
        hosts=[host.uuid for host in hosts],
        names=[host.nodename or host.host for host in hosts],
        limit=shortlist_length(),
        numa_nodes=len(field(field(spec, "numa_topology"), "cells") or ()),
        zone=text(field(spec, "availability_zone")),
        traits=_traits(spec) or (),
        request_id=text(current and current.request_id),
        project=text(field(spec, "project_id")),
        strategy=strategy.value,
        strategy_source=strategy.source,
        app=app.value,
        ignored=strategy.ignored + app.ignored,
        group=text(field(group, "uuid")),
        policy=_policy(group),
        move="cell" in (field(spec, "requested_destination") or ()),
        spare_devices=CONF.filter_scheduler.pci_weight_multiplier > 0,
        fallbacks=fallbacks,
    )
