"""Reading the fields that Nova's API and its notifications have in common."""

import collections
import datetime
import math
import re
from collections.abc import Mapping
from typing import Any

from kdqn_daemon.fleet.resources import DISK_GB, MEMORY_MB, PCPU, VCPU, Resources

RESOURCES_SPEC = re.compile(r"resources[a-zA-Z0-9_-]{0,64}:([A-Z0-9_]+)")
CPU_RANGE = re.compile(r"(\^?)(\d+)(?:-(\d+))?")
TRUE = ("1", "t", "true", "on", "y", "yes")


def seconds(text: str) -> float:
    """Nova's times are in UTC, whether or not they say so."""
    moment = datetime.datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def timestamp(moment: float) -> str:
    return datetime.datetime.fromtimestamp(int(moment), datetime.UTC).isoformat()


def flavor_claim(flavor: Mapping[str, Any], from_volume: bool = False) -> Resources:
    """The API spells a flavor's fields one way in its list, and another inside a server."""
    return claim(
        vcpus=flavor["vcpus"],
        memory_mb=flavor["ram"],
        root_gb=flavor["disk"],
        ephemeral_gb=flavor.get("ephemeral") or flavor.get("OS-FLV-EXT-DATA:ephemeral") or 0,
        swap_mb=flavor["swap"] or 0,
        extra_specs=flavor.get("extra_specs", {}),
        from_volume=from_volume,
    )


def claim(
    *,
    vcpus: int,
    memory_mb: int,
    root_gb: int,
    ephemeral_gb: int,
    swap_mb: int,
    extra_specs: Mapping[str, str],
    from_volume: bool,
) -> Resources:
    """Return what a server of this flavor takes from its host, as Placement counts it.

    What its image, its ports or a PCI alias add cannot be told from a flavor.
    """
    amounts: collections.Counter[str] = collections.Counter()
    for key, value in extra_specs.items():
        if (match := RESOURCES_SPEC.fullmatch(key)) and str(value).strip().isdecimal():
            amounts[match[1]] += int(value)
    if pinned := _pinned_cpus(vcpus, extra_specs):
        isolated = extra_specs.get("hw:emulator_threads_policy") == "isolate"
        amounts.update({VCPU: vcpus - pinned, PCPU: pinned + isolated})
    if VCPU not in amounts and PCPU not in amounts:
        amounts[VCPU] = vcpus
    amounts.setdefault(MEMORY_MB, memory_mb)
    disk_gb = (0 if from_volume else root_gb) + ephemeral_gb + math.ceil(swap_mb / 1024)
    amounts.setdefault(DISK_GB, disk_gb)
    if extra_specs.get("hw:mem_encryption", "").lower() in TRUE:
        amounts["MEM_ENCRYPTION_CONTEXT"] = 1
    for label in filter(None, map(str.strip, extra_specs.get("hw:pmem", "").split(","))):
        amounts["CUSTOM_PMEM_NAMESPACE_" + re.sub("[^0-9A-Za-z]+", "_", label).upper()] += 1
    return dict(+amounts)


def _pinned_cpus(vcpus: int, extra_specs: Mapping[str, str]) -> int:
    policy = extra_specs.get("hw:cpu_policy")
    if policy != "mixed":
        return vcpus if policy == "dedicated" else 0
    mask = extra_specs.get("hw:cpu_dedicated_mask") or extra_specs.get("hw:cpu_realtime_mask")
    mask = (mask or "").replace(" ", "")
    chosen = set(range(vcpus)) if not mask or mask.startswith("^") else set()
    excluded: set[int] = set()
    for negated, first, last in CPU_RANGE.findall(mask):
        cpus = range(int(first), min(int(last or first) + 1, vcpus))
        (excluded if negated else chosen).update(cpus)
    return len(chosen - excluded)
