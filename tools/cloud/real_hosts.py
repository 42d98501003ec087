"""Adding hosts that run libvirt and QEMU to the cloud, and taking them out again."""

import json
import os
import platform
import shutil
import sys
import time
from pathlib import Path

from openstack.connection import Connection

from tools.cloud import bootstrap, config, contents, guests, layout, processes, services
from tools.cloud.layout import REAL_DATA, REAL_FLAVOR, REAL_HOSTS, REAL_ZONE

DEBIAN_MODULES = Path("/usr/lib/python3/dist-packages")
TARGETS = layout.TARGETS / "real-hosts.json"
SERVING = "Join ServiceGroup membership"  # in nova-compute's log, once it takes requests


def obstacle() -> str | None:
    """Say why this machine cannot have real hosts, if it cannot."""
    if os.geteuid() != 0:
        return "Real hosts need root."
    if platform.machine() != "x86_64":
        return "Real hosts need an x86-64 machine."
    return None


def are_up() -> bool:
    return TARGETS.exists() and all(map(processes.find, REAL_HOSTS))


def has_shared_storage() -> bool:
    return (REAL_DATA / "shared").exists()


def _link_libvirt() -> None:
    """Give nova-compute Debian's libvirt module, and none of Debian's others."""
    if not any(DEBIAN_MODULES.glob(f"libvirtmod.{sys.implementation.cache_tag}-*")):
        raise processes.CloudFailure(
            "Real hosts need python3-libvirt, which make cloud-real installs, "
            "and a .venv of the same version of Python as /usr/bin/python3."
        )
    (REAL_DATA / "python").mkdir(parents=True)
    for file in DEBIAN_MODULES.glob("libvirt*"):
        (REAL_DATA / "python" / file.name).symlink_to(file)


def _times_started(host: str) -> int:
    log = layout.LOGS / f"{host}.log"
    return log.read_text(errors="replace").count(SERVING) if log.exists() else 0


def _await_compute(host: str, earlier_starts: int) -> None:
    deadline = time.monotonic() + processes.START_SECONDS
    while _times_started(host) == earlier_starts:
        if time.monotonic() > deadline or not processes.find(host):
            raise processes.failure(host, "did not start nova-compute")
        time.sleep(0.2)


def add(*, shared_storage: bool = False) -> None:
    """Start them anew, with their zone, flavor and images. Call it inside the cloud's network."""
    if reason := obstacle():
        raise processes.CloudFailure(reason)
    remove()
    _link_libvirt()
    for host in REAL_HOSTS:
        config.write_real_host(host)
        if shared_storage:
            (REAL_DATA / "shared").mkdir(exist_ok=True)
            (REAL_DATA / host / "shared").symlink_to(REAL_DATA / "shared")
    starts = {host: _times_started(host) for host in REAL_HOSTS}
    services.start(*REAL_HOSTS)

    cloud = contents.connect()
    cloud.compute.create_flavor(name=REAL_FLAVOR, id=REAL_FLAVOR, vcpus=1, ram=128, disk=1)
    for name in guests.IMAGES:
        contents.upload(cloud, name, guests.build(name))
    for host in REAL_HOSTS:
        _await_compute(host, starts[host])
    contents.await_hosts(REAL_HOSTS)
    bootstrap.nova_manage("cell_v2", "discover_hosts")
    zone = cloud.compute.create_aggregate(name=REAL_ZONE, availability_zone=REAL_ZONE)
    for host in REAL_HOSTS:
        cloud.compute.add_host_to_aggregate(zone, host)

    port = layout.PORTS["libvirt-exporter"]
    targets = [
        {"targets": [f"{address}:{port}"], "labels": {"node": host}}
        for host, address in REAL_HOSTS.items()
    ]
    TARGETS.with_suffix(".draft").write_text(json.dumps(targets))
    TARGETS.with_suffix(".draft").rename(TARGETS)


def restart_compute(host: str, options: str = "") -> None:
    """Restart nova-compute under its guests. options start with a [section]."""
    config.write_real_host(host, options)
    earlier_starts = _times_started(host)
    (init,) = processes.find(host).children()
    (compute,) = [child for child in init.children() if child.name() == "nova-compute"]
    compute.kill()
    _await_compute(host, earlier_starts)


def _forget(cloud: Connection, host: str) -> None:
    """Delete all that Nova and Placement know of a host that has stopped."""
    for service in cloud.compute.services(host=host):
        # Nova deletes the servers of a host that is down without asking the host.
        cloud.compute.update_service_forced_down(service, host, service.binary, True)
        for server in list(cloud.compute.servers(all_projects=True, compute_host=host)):
            cloud.compute.delete_server(server)
        cloud.compute.delete_service(service)  # which also takes it out of its zone
    # A server deleted while it moved leaves an allocation, and so the host's provider too.
    for provider in cloud.placement.resource_providers(name=host):
        path = f"/resource_providers/{provider.id}/allocations"
        for consumer in cloud.placement.get(path).json()["allocations"]:
            cloud.placement.delete(f"/allocations/{consumer}")
        cloud.placement.delete_resource_provider(provider)


def remove() -> None:
    """Take out whatever add() made, even in part, and the servers on those hosts."""
    TARGETS.unlink(missing_ok=True)
    services.stop(*REAL_HOSTS)
    cloud = contents.connect()
    for host in REAL_HOSTS:
        _forget(cloud, host)
    if zone := cloud.compute.find_aggregate(REAL_ZONE):
        cloud.compute.delete_aggregate(zone)
    cloud.compute.delete_flavor(REAL_FLAVOR)
    for name in guests.IMAGES:
        if image := cloud.image.find_image(name):
            cloud.image.delete_image(image)
    shutil.rmtree(REAL_DATA, ignore_errors=True)
