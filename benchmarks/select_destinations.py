"""The whole of select_destinations, with the local cloud's Placement, MariaDB and RabbitMQ.

python -m tools.cloud run python -m benchmarks.select_destinations [--hosts 300]
"""

import argparse
import collections
import contextlib
import functools
import gc
import logging
import tempfile
import time
import timeit
import uuid
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
from nova import config, context
from nova.scheduler import manager
from nova.scheduler.client import report

from benchmarks import scheduler_speed
from benchmarks.scheduler_speed import CASES, Case
from tools.cloud import layout
from tools.nova_handlers import CONF, objects

ROUNDS = 11
OWNER = "benchmark"
PLACEMENT_VERSION = "1.36"
STEPS = {
    "get_allocation_candidates": "Placement's candidates",
    "_get_all_host_states": "host states",
    "get_filtered_hosts": "filters and weighers",
    "get_weighed_hosts": "filters and weighers",
    "claim_resources": "claim",
}


def _placement(method: str, url: str, *body: Any) -> None:
    send = getattr(report.report_client_singleton(), method)
    send(url, *body, version=PLACEMENT_VERSION).raise_for_status()


def _register(cell: Any, host: Any, undo: contextlib.ExitStack) -> None:
    """Write the records that a nova-compute would, for a host with one large server."""
    service = objects.Service(cell, host=host.host, binary="nova-compute", topic="compute")
    service.create()
    undo.callback(service.destroy)  # and so its node
    used = {"VCPU": host.vcpus_used, "MEMORY_MB": host.total_usable_ram_mb - host.free_ram_mb}
    used["DISK_GB"] = host.disk_mb_used // 1024
    objects.ComputeNode(
        cell,
        uuid=host.uuid,
        host=host.host,
        hypervisor_hostname=host.host,
        hypervisor_type="QEMU",
        hypervisor_version=1,
        cpu_info="{}",
        supported_hv_specs=[objects.HVSpec(arch="x86_64", hv_type="kvm", vm_mode="hvm")],
        vcpus=host.vcpus_total,
        vcpus_used=used["VCPU"],
        memory_mb=host.total_usable_ram_mb,
        memory_mb_used=used["MEMORY_MB"],
        free_ram_mb=host.free_ram_mb,
        local_gb=host.total_usable_disk_gb,
        local_gb_used=used["DISK_GB"],
        free_disk_gb=host.free_disk_mb // 1024,
        cpu_allocation_ratio=host.cpu_allocation_ratio,
        ram_allocation_ratio=1,
        disk_allocation_ratio=1,
        numa_topology=host.numa_topology._to_json(),
        stats={"num_instances": host.num_instances},
    ).create()
    provider = f"/resource_providers/{host.uuid}"
    _placement("post", "/resource_providers", {"uuid": host.uuid, "name": host.host})
    undo.callback(_placement, "delete", provider)
    inventories = {
        "VCPU": {"total": int(host.vcpus_total), "allocation_ratio": host.cpu_allocation_ratio},
        "MEMORY_MB": {"total": int(host.total_usable_ram_mb)},
        "DISK_GB": {"total": int(host.total_usable_disk_gb)},
    }
    body = {"resource_provider_generation": 0, "inventories": inventories}
    _placement("put", f"{provider}/inventories", body)
    traits = {"resource_provider_generation": 1, "traits": ["OWNER_NOVA"]}  # Nova asks for it
    _placement("put", f"{provider}/traits", traits)
    if host.vcpus_used:
        taken = {host.uuid: {"resources": {name: int(amount) for name, amount in used.items()}}}
        owner = {"project_id": OWNER, "user_id": OWNER, "consumer_generation": None}
        _placement("put", f"/allocations/{host.uuid}", {"allocations": taken, **owner})
        undo.callback(_placement, "delete", f"/allocations/{host.uuid}")


@contextlib.contextmanager
def registered(hosts: list[Any]) -> Iterator[None]:
    admin = context.get_admin_context()
    (mapping,) = [each for each in objects.CellMappingList.get_all(admin) if not each.is_cell0()]
    with context.target_cell(admin, mapping) as cell, contextlib.ExitStack() as undo:
        for host in hosts:
            _register(cell, host, undo)
            mapped = objects.HostMapping(admin, host=host.host, cell_mapping=mapping)
            mapped.create()
            undo.callback(mapped.destroy)
        yield


def scheduler(hosts: list[Any], **options: Any) -> Any:
    for name, value in options.items():
        CONF.set_override(name, value, "filter_scheduler")
    nova = manager.SchedulerManager()
    # As on a settled cloud, where every compute has sent its list of servers.
    for name in [*layout.HOSTS, *(host.host for host in hosts)]:
        nova.host_manager._instance_info[name] = {"instances": {}, "updated": True}
    return nova


def boot(nova: Any, daemon: Any, case: Case) -> dict[str, float]:
    """Return the ms of each step, and take the server away again."""
    spent: dict[str, float] = collections.defaultdict(float)

    def timed(title: str, step: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        result = step(*arguments, **options)
        spent[title] += 1000 * (time.perf_counter() - began)
        if title == STEPS["get_allocation_candidates"]:
            assert len(result[0]) > len(layout.HOSTS), "Placement offers none of the fake hosts"
        return result

    gc.collect()  # or full collections fall in step with the modes, and land on one of them
    spec = _complete(scheduler_speed.request(case))
    caller, server = context.RequestContext(OWNER, OWNER, is_admin=True), spec.instance_uuid
    wishes = {"instance_uuids": [server], "return_objects": True, "return_alternates": True}
    with contextlib.ExitStack() as patches:
        for owner in (nova, nova.host_manager, nova.placement_client):
            for name in STEPS.keys() & dir(owner):
                step = functools.partial(timed, STEPS[name], getattr(owner, name))
                patches.enter_context(mock.patch.object(owner, name, step))
        timed("whole", nova.select_destinations, caller, spec_obj=spec, **wishes)
    _placement("delete", f"/allocations/{server}")
    daemon.call("servers_gone", servers=[{"uuid": server, "ended": 0}])
    return spent


def _complete(spec: Any) -> Any:
    """Add what the request filters and the notifications read."""
    spec.project_id = spec.user_id = OWNER
    spec.availability_zone = spec.retry = None
    spec.requested_networks = objects.NetworkRequestList(objects=[])
    spec.is_bfv, spec.request_level_params = False, objects.RequestLevelParams()
    spec.flavor.name = spec.flavor.flavorid = OWNER
    spec.flavor.projects, spec.flavor.disabled, spec.flavor.is_public = [], False, True
    spec.image.id, spec.image.tags = str(uuid.UUID(int=0)), []
    return spec


def measure(name: str, hosts: list[Any], daemon: Any) -> None:
    ours, *novas = CONF.filter_scheduler.enabled_filters
    novas += CASES[name].filters
    stock_weighers = CONF.filter_scheduler.weight_classes[:1]
    schedulers = {
        "ranks first": scheduler(hosts, enabled_filters=[ours, *novas]),
        "filters first": scheduler(hosts, enabled_filters=[*novas, ours]),
        "stock": scheduler(hosts, enabled_filters=novas, weight_classes=stock_weighers),
    }
    for option in ("enabled_filters", "weight_classes"):
        CONF.clear_override(option, "filter_scheduler")
    rounds = [
        {mode: boot(each, daemon, CASES[name]) for mode, each in schedulers.items()}
        for _ in range(ROUNDS)
    ]
    stock = np.median([each["stock"]["whole"] for each in rounds])
    for mode in reversed(schedulers):
        steps = {step: np.median([each[mode][step] for each in rounds]) for step in rounds[0][mode]}
        times = ", ".join(f"{step} {ms:.1f}" for step, ms in steps.items())
        print(f"{name}, {mode}, in ms: {times} ({steps['whole'] / stock:.2f})", flush=True)


def host_states(hosts: list[Any]) -> None:
    """Time the reading of host states alone, its parts, and the two settings that slow it."""
    admin, uuids = context.get_admin_context(), [host.uuid for host in hosts]
    nova, untracked = scheduler(hosts).host_manager, manager.SchedulerManager().host_manager
    (nodes,) = nova._get_computes_for_cells(admin, nova.enabled_cells, uuids)[0].values()

    def read(reader: Any, level: int = logging.WARNING) -> None:
        logging.root.setLevel(level)
        list(reader.get_host_states_by_uuids(admin, uuids, None))
        logging.root.setLevel(logging.WARNING)

    parts = {
        "all": lambda: read(nova),
        "of that, records": lambda: nova._get_computes_for_cells(admin, nova.enabled_cells, uuids),
        "of that, NUMA": lambda: [
            objects.NUMATopology.obj_from_db_obj(n.numa_topology) for n in nodes
        ],
        "all, with debug": lambda: read(nova, logging.DEBUG),
        "all, without track_instance_changes": lambda: read(untracked),
    }
    with tempfile.NamedTemporaryFile() as log:
        logging.basicConfig(filename=log.name, force=True)
        rounds = [
            [timeit.timeit(part, gc.collect, number=1) for part in parts.values()]
            for _ in range(ROUNDS)
        ]
    for title, seconds in zip(parts, np.median(rounds, axis=0), strict=True):
        print(f"host states, {title}: {1000 * seconds / len(hosts):.2f} ms a host", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=300)
    hosts = scheduler_speed.half_full_hosts(parser.parse_args().hosts)
    for host in hosts:
        host.uuid = str(uuid.uuid4())
    with scheduler_speed.warm_daemon(hosts) as daemon:
        CONF.reset()
        files = [layout.SOURCE / "etc/nova/nova-kdqn.conf", layout.ETC / "nova.conf"]
        config.parse_args(["benchmark"], default_config_files=list(map(str, files)))
        CONF.set_override("socket_path", daemon.socket_path, "kdqn")
        CONF.set_override("service_down_time", 86400)  # these hosts send no heartbeat
        CONF.set_override("track_instance_changes", False, "filter_scheduler")
        with registered(hosts):
            for name in ("plain", "numa"):
                measure(name, hosts, daemon)
            host_states(hosts)


if __name__ == "__main__":
    main()
