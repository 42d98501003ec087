"""Where everything is: directories, ports and hosts."""

import os
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[2]
BIN = Path(sys.prefix, "bin")
ROOT = Path(os.environ.get("KDQN_CLOUD_DIR", SOURCE / ".cloud")).absolute()
ETC = ROOT / "etc"
LOGS = ROOT / "logs"
PIDS = ROOT / "pids"
DATA = ROOT / "data"
TARGETS = ROOT / "targets"  # Prometheus scrapes what the *.json files here name
BROKEN = ROOT / "broken"  # a host fails every build while a file here has its name
# A server's live migration hangs while a file here has its UUID, or fails if that says "fail".
MIGRATIONS = ROOT / "migrations"
OFF = ROOT / "off"  # the BMC keeps a file here for each host that is off
# A host's BMC does not answer while its file here says "silent". With "dead", it never boots.
# While there is a file "neutron", Neutron gives all but Nova the status in it, or 503.
FAULTS = ROOT / "faults"
NEUTRON = DATA / "neutron"  # a file for each port
REAL_DATA = DATA / "real-hosts"
READY = ROOT / "ready"

CLOUD_NAME = "kdqn"  # in clouds.yaml
PASSWORD = "loopback-only"
# Besides the admin. Each has a project, a role there, and an entry of its name in clouds.yaml.
USERS = {"reader": ("admin", "reader"), "ana": ("alpha", "member"), "ben": ("beta", "member")}
BMC_PASSWORD = "loopback-bmc"
PORTS = {
    "mariadb": 13306,
    "kdqn-mariadb": 13307,  # a server of its own, so that it can fail while Nova works
    "epmd": 14369,
    "rabbitmq": 15681,
    "notification-rabbitmq": 15682,  # likewise
    "keystone": 15000,
    "brief-keystone": 15001,  # its tokens last seconds; started only on request
    "glance": 19292,
    "placement": 18778,
    "neutron": 19696,
    "nova-api": 18774,
    "heat-api": 18004,
    "bmc": 18443,
    "prometheus": 19090,
    "node-exporter": 19100,
    "libvirt-exporter": 19177,  # at each real host's address
    "kdqn-metrics": 19797,
    "kdqn-api": 19798,
    "horizon": 18080,  # started only on request
}


class Host(NamedTuple):
    zone: str
    cores: int
    memory_gb: int
    disk_gb: int


CPU_ALLOCATION_RATIO = 2
HOSTS = {
    "a1": Host("zone-a", 16, 64, 500),
    "a2": Host("zone-a", 16, 64, 500),
    "a3": Host("zone-a", 16, 64, 500),
    "a4": Host("zone-a", 16, 64, 500),
    "b1": Host("zone-b", 8, 32, 250),
    "b2": Host("zone-b", 32, 256, 2000),
}
SPARE_HOSTS = {"spare": Host("nova", 64, 512, 4000)}  # started only on request
# These run libvirt and QEMU, and are added only on request.
REAL_HOSTS = {"r1": "127.0.0.11", "r2": "127.0.0.12", "r3": "127.0.0.13"}
REAL_ZONE = "zone-real"
REAL_FLAVOR = "guest"

# vCPUs, memory in MB and disk in GB
FLAVORS = {
    "tiny": (1, 512, 1),
    "small": (2, 4096, 10),
    "medium": (4, 8192, 20),
    "large": (8, 16384, 40),
}
IMAGE = "empty"


def system(host: str) -> str:
    """Return its identity in Redfish."""
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, host))


def url(service: str) -> str:
    return f"http://127.0.0.1:{PORTS[service]}"
