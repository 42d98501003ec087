"""Reads Nova's RequestSpec and HostState, any field of which may be unset or None."""

import math
from collections.abc import Sequence
from typing import Any

from nova.scheduler import utils as scheduler_utils
from oslo_context import context
from oslo_utils import timeutils

from nova_kdqn import names, protocol
from nova_kdqn.conf import CONF

HostState = Any
RequestSpec = Any
STALE_METRIC_SECONDS = 600


def field(obj: Any, name: str) -> Any:
    """Return a versioned object's field, or None. getattr would raise, or query the database."""
    return getattr(obj, name) if obj is not None and name in obj else None


def _hint(spec: RequestSpec, name: str) -> Any:
    values = (field(spec, "scheduler_hints") or {}).get(name) or []
    return values[0] if len(values) == 1 else None


def _text(value: Any) -> str:
    valid = isinstance(value, str) and len(value) <= protocol.MAX_TEXT and value.isprintable()
    return value if valid else ""


def _label(spec: RequestSpec, key: str, allow_hint: bool) -> str:
    extra_specs = field(spec.flavor, "extra_specs") or {}
    return _text(extra_specs.get(key) or (allow_hint and _hint(spec, key)))


def _size(spec: RequestSpec, host: HostState) -> tuple[float, float, float]:
    """Return what Placement would claim, which extra specs can make differ from the flavor."""
    if candidates := getattr(host, "allocation_candidates", None):
        claims = [claim["resources"] for claim in candidates[0]["allocations"].values()]
        vcpus, pcpus, memory, disk = (
            sum(claim.get(name, 0) for claim in claims)
            for name in ("VCPU", "PCPU", "MEMORY_MB", "DISK_GB")
        )
        return vcpus + pcpus, memory, disk
    flavor = spec.flavor
    root = 0 if field(spec, "is_bfv") else field(flavor, "root_gb") or 0
    swap = math.ceil((field(flavor, "swap") or 0) / 1024)
    return flavor.vcpus, flavor.memory_mb, root + (field(flavor, "ephemeral_gb") or 0) + swap


def _policy(group: Any) -> str:
    policy = field(group, "policy") or ""
    if policy.startswith("soft-"):
        option = f"{policy.replace('-', '_')}_weight_multiplier"
        return policy.removeprefix("soft-") if CONF.filter_scheduler[option] else ""
    return policy


def shortlist_length(spec: RequestSpec) -> int:
    alternates = CONF.scheduler.max_attempts - 1
    needed = (field(spec, "num_instances") or 1) + alternates
    return needed + CONF.filter_scheduler.host_subset_size + CONF.kdqn.spare_hosts


def request(
    spec: RequestSpec, hosts: Sequence[HostState], fallbacks: int
) -> protocol.Request | None:
    """Return what to ask, or None where the choice is not ours."""
    if (
        not hosts
        or _hint(spec, "_nova_check_type") == "rebuild"
        or field(spec, "force_hosts")
        or field(spec, "force_nodes")
    ):
        return None
    vcpus, memory_mb, disk_gb = _size(spec, hosts[0])
    # Bare-metal nodes, and computes that have not reported yet, have no size to reason about.
    if not (vcpus and memory_mb and all(h.uuid and h.total_usable_ram_mb for h in hosts)):
        return None
    group, current = field(spec, "instance_group"), context.get_current()
    return protocol.Request(
        server=_text(field(spec, "instance_uuid")),
        vcpus=vcpus,
        memory_mb=memory_mb,
        disk_gb=disk_gb,
        hosts=[host.uuid for host in hosts],
        names=[host.nodename or host.host for host in hosts],
        limit=shortlist_length(spec),
        request_id=_text(current and current.request_id),
        project=_text(field(spec, "project_id")),
        strategy=_label(spec, names.STRATEGY_KEY, CONF.kdqn.allow_strategy_hint),
        app=_label(spec, names.APP_KEY, CONF.kdqn.allow_app_hint),
        group=_text(field(group, "uuid")),
        policy=_policy(group),
        move="cell" in (field(spec, "requested_destination") or ()),
        fallbacks=fallbacks,
    )


def _busy(host: HostState) -> float:
    for metric in host.metrics:
        if metric.name == "cpu.percent":
            when = field(metric, "timestamp")
            if when and not timeutils.is_older_than(when, STALE_METRIC_SECONDS):
                return metric.value / 100
    return math.nan


def _dedicated_cpus(host: HostState) -> int:
    return sum(len(field(cell, "pcpuset") or ()) for cell in host.numa_topology.cells)


def _is_buried(host: HostState) -> bool:
    option = "build_failure_weight_multiplier"
    return scheduler_utils.get_weight_multiplier(host, option, CONF.filter_scheduler[option]) > 0


def reports(spec: RequestSpec, hosts: Sequence[HostState]) -> list[tuple[float, ...]]:
    """Return protocol.HOST_FIELDS for each host, as plain tuples since this is the hot loop."""
    members = set(field(field(spec, "instance_group"), "members") or ())
    destination = field(spec, "requested_destination")
    home = field(destination, "allow_cross_cell_move") and field(field(destination, "cell"), "uuid")
    rows: list[tuple[float, ...]] = []
    for host in hosts:
        dedicated = _dedicated_cpus(host) if host.numa_topology else 0
        cpu_ratio = host.cpu_allocation_ratio or 1
        ram_ratio = host.ram_allocation_ratio or 1
        disk_ratio = host.disk_allocation_ratio or 1
        rows.append(
            (
                host.vcpus_total + dedicated,
                host.vcpus_total * cpu_ratio + dedicated,
                host.total_usable_ram_mb * ram_ratio,
                host.total_usable_disk_gb * disk_ratio,
                host.vcpus_used,
                host.total_usable_ram_mb - host.free_ram_mb,
                host.disk_mb_used / 1024,  # free_disk_mb is wrong for volumes in a batch
                cpu_ratio,
                ram_ratio,
                disk_ratio,
                host.num_instances,
                host.failed_builds,
                bool(host.failed_builds) and _is_buried(host),
                bool(home) and host.cell_uuid != home,
                len(members.intersection(list(host.instances))) if members else 0,
                _busy(host) if host.metrics else math.nan,
            )
        )
    return rows
