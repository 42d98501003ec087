import types

import pytest

from kdqn_daemon.cloud import connection, inventory
from tests.unit.worker_fixtures import make_context


def amount(total, reserved=0, ratio=1.0):
    return {"total": total, "reserved": reserved, "allocation_ratio": ratio}


class Cloud:
    """Nova and Placement, as far as the inventory reads them. tests/live has the real ones."""

    def __init__(self, count):
        plain = {"VCPU": amount(8), "MEMORY_MB": amount(1024)}
        self.nodes = [f"host-{number:04}" for number in range(count)]
        self.inventories = dict.fromkeys(self.nodes, plain)
        self.generations, self.unmapped, self.aggregates, self.calls = {}, set(), [], []

    def get_json(self, service, path, microversion, limit=0, marker=None, **query):
        self.calls.append(path)
        if path == "/os-hypervisors/detail":
            page = self.nodes[self.nodes.index(marker) + 1 if marker else 0 :][:limit]
            return {"hypervisors": [hypervisor(n) for n in page if n not in self.unmapped]}
        if path.endswith("/inventories"):
            return {"inventories": self.inventories[path.split("/")[2]]}
        providers = [
            {"uuid": node, "root_provider_uuid": node, "generation": self.generations.get(node, 0)}
            for node in self.nodes
        ]
        services = [{"host": node, "zone": "nova"} for node in self.nodes]
        return {
            "services": services,
            "aggregates": self.aggregates,
            "resource_providers": providers,
        }


def hypervisor(node):
    names = {"id": node, "hypervisor_hostname": node, "service": {"host": node}}
    return names | {"status": "enabled", "state": "up", "host_ip": None}


@pytest.fixture
def cloud(monkeypatch):
    made = Cloud(1200)
    monkeypatch.setattr(connection, "get_json", made.get_json)
    return made


def reader(patterns=None):
    return inventory.Reader(types.SimpleNamespace(compute=None, placement=None), patterns or {})


def test_an_unmapped_node_does_not_end_the_paging(cloud):
    cloud.unmapped = {"host-0007"}
    assert len(reader().read().hosts) == 1199


def test_only_changed_providers_are_read_again(cloud):
    (again := reader()).read()
    cloud.inventories["host-0003"] = {"VCPU": amount(8, ratio=2), "MEMORY_MB": amount(1024)}
    cloud.generations["host-0003"], cloud.calls = 1, []
    assert [host.facts.capacity["VCPU"] for host in again.read().hosts[2:4]] == [8, 16]
    assert len(cloud.calls) < 10


def test_capacity_is_placements_by_class_and_bare_metal_is_left_out(cloud):
    cpus = {"VCPU": amount(10, 2, 4.0), "PCPU": amount(6)}
    cloud.inventories["host-0000"] = {"CUSTOM_BAREMETAL": amount(1)}
    cloud.inventories["host-0001"] = cpus | {"MEMORY_MB": amount(1001, 100, 1.5)}
    facts = reader().read().hosts[0].facts
    assert (facts.name, facts.cores) == ("host-0001", 16)
    assert facts.capacity == {"VCPU": 32, "PCPU": 6, "MEMORY_MB": 1351}
    assert facts.reserved == {"VCPU": 2, "MEMORY_MB": 100}


def test_the_narrowest_aggregate_wins_and_a_bad_value_is_unknown(cloud):
    first, second = cloud.nodes[:2]
    cloud.aggregates = [
        {"name": "gpu", "hosts": [first], "metadata": {"kdqn:idle_watts": "400"}},
        {"name": "all", "hosts": [first, second], "metadata": {"kdqn:idle_watts": "100"}},
        {"name": "typo", "hosts": [second], "metadata": {"kdqn:price_per_hour": "nan"}},
    ]
    hosts, _, complaints = reader().read()
    assert [
        (h.facts.aggregates, h.facts.idle_watts, h.facts.price_per_hour) for h in hosts[:2]
    ] == [
        (["all", "gpu"], 400, None),
        (["all", "typo"], 100, None),
    ]
    assert ["typo" in line for line in complaints] == [True]


def test_the_first_configured_pattern_wins(cloud, tmp_path):
    conf = make_context(tmp_path, "[hosts]\nidle_watts = *-0000:400,*:150\n").conf
    hosts = reader({"idle_watts": conf.hosts.idle_watts}).read().hosts
    assert [host.facts.idle_watts for host in hosts[:2]] == [400, 150]
