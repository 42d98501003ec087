"""What the cloud holds at first: endpoints, accounts, zones, flavors and an image."""

import time
from collections.abc import Iterable

import openstack
from cryptography import fernet
from openstack.connection import Connection

from tools.cloud import layout, processes
from tools.cloud.layout import PASSWORD, url

INTERFACES = ["public", "internal"]
ENDPOINTS = {
    "compute": f"{url('nova-api')}/v2.1",
    "image": url("glance"),
    "placement": url("placement"),
    "network": url("neutron"),
    "orchestration": f"{url('heat-api')}/v1/$(project_id)s",
    "kdqn": url("kdqn-api"),
}
ZONE_FACTS = {
    "zone-a": {"kdqn:idle_watts": "120", "kdqn:peak_watts": "320", "kdqn:price_per_hour": "0.8"},
    "zone-b": {"kdqn:idle_watts": "150", "kdqn:peak_watts": "450", "kdqn:price_per_hour": "1.1"},
}


def connect(**overrides: object) -> Connection:
    """Log in as admin, whatever the OS_* variables say."""
    loader = openstack.config.OpenStackConfig(
        config_files=[str(layout.ETC / "clouds.yaml")], load_envvars=False
    )
    return Connection(config=loader.get_one(layout.CLOUD_NAME, api_timeout=180, **overrides))


def write_keystone_keys() -> None:
    """As keystone-manage would, but without three more starts of it."""
    for repository in ("fernet_tokens", "fernet_receipts", "credential"):
        (layout.DATA / repository).mkdir(mode=0o700)
        for index in "01":
            (layout.DATA / repository / index).write_bytes(fernet.Fernet.generate_key())


def fill_keystone() -> None:
    identity = connect().identity
    for kind, address in ENDPOINTS.items():
        service = identity.create_service(name=kind, type=kind)
        for interface in INTERFACES:
            identity.create_endpoint(
                service_id=service.id, interface=interface, url=address, region_id="RegionOne"
            )
    project, admin = identity.find_project("admin"), identity.find_role("admin")
    identity.assign_project_role_to_user(
        project, identity.find_user("admin"), identity.find_role("service")
    )
    daemon = identity.create_user(name="kdqn", password=PASSWORD, domain_id="default")
    identity.assign_project_role_to_user(project, daemon, admin)
    for name, (its_project, role) in layout.USERS.items():
        found = identity.find_project(its_project) or identity.create_project(name=its_project)
        user = identity.create_user(name=name, password=PASSWORD, domain_id="default")
        identity.assign_project_role_to_user(found, user, identity.find_role(role))
    domain = identity.create_domain(name="heat")
    heat = identity.create_user(name="heat", password=PASSWORD, domain_id=domain.id)
    identity.assign_domain_role_to_user(domain, heat, admin)
    identity.create_role(name="heat_stack_user")


def await_hosts(names: Iterable[str]) -> None:
    """Wait until Placement has the inventory of each."""
    placement = connect().placement
    deadline = time.monotonic() + processes.START_SECONDS
    while set(names) - {found.name for found in placement.resource_providers(resources="VCPU:1")}:
        if time.monotonic() > deadline or not processes.find("nova-compute"):
            raise processes.failure("nova-compute", "did not report every host")
        time.sleep(0.5)


def fill_nova() -> None:
    cloud = connect()
    for zone, facts in ZONE_FACTS.items():
        aggregate = cloud.compute.create_aggregate(name=zone, availability_zone=zone)
        cloud.compute.set_aggregate_metadata(aggregate, **facts)
        for name, host in layout.HOSTS.items():
            if host.zone == zone:
                cloud.compute.add_host_to_aggregate(aggregate, name)
    for name, (vcpus, memory_mb, disk_gb) in layout.FLAVORS.items():
        cloud.compute.create_flavor(name=name, id=name, vcpus=vcpus, ram=memory_mb, disk=disk_gb)
    upload(cloud, layout.IMAGE, bytes(1024))


def upload(cloud: Connection, name: str, disk: bytes) -> None:
    cloud.image.create_image(
        name, data=disk, disk_format="raw", container_format="bare", visibility="public"
    )
