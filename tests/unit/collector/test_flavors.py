"""Extra specs that the flavors of tests/live do not have."""

import types

import pytest

from kdqn_daemon.cloud import connection
from kdqn_daemon.collector import flavors
from kdqn_daemon.collector.hosts import Inventory
from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.state import Fleet
from tests.unit.export_fixtures import host

SCOPE = flavors.SCOPE
ANSWER = {
    "aggregates": [
        {"name": "disks", "hosts": ["a", "b"], "metadata": {"disk": "ssd, nvme"}},
        {"name": "new", "hosts": ["b", "c"], "metadata": {"year": "2025"}},
    ],
    "resource_providers": [{"root_provider_uuid": "c"}],
}


@pytest.mark.parametrize(
    ("specs", "places", "unseen"),
    [
        ({f"{SCOPE}disk": "nvme"}, [2, 2, 0], ()),
        ({"disk": "ssd", f"{SCOPE}year": ">= 2024"}, [0, 2, 0], ()),
        ({f"{SCOPE}disk": ">= 3"}, [0, 0, 0], ()),
        ({"trait:CUSTOM_X": "required"}, [0, 0, 2], ()),
        ({"trait:CUSTOM_X": "forbidden"}, [2, 2, 0], ()),
        ({"hw:numa_nodes": "1"}, [2, 0, 2], ()),
        ({"pci_passthrough:alias": "gpu:1"}, [2, 2, 2], ("pci_passthrough:alias",)),
    ],
)
def test_extra_specs_bind_a_flavor_to_hosts(monkeypatch, specs, places, unseen):
    monkeypatch.setattr(connection, "get_json", lambda *_, **__: ANSWER)
    hosts = [
        host(name, aggregates=names, service=name, numa_nodes=cells)
        for name, names, cells in [
            ("a", ["disks"], 2),
            ("b", ["disks", "new"], 4),
            ("c", ["new"], 1),
        ]
    ]
    cloud = types.SimpleNamespace(
        compute=types.SimpleNamespace(flavors=lambda **_: []), placement=0
    )
    catalogue = flavors.Catalogue(cloud, Inventory(hosts, ANSWER["aggregates"], set(), []))
    size = {"vcpus": 4, "ram": 512, "disk": 1, "ephemeral": 0, "swap": ""}
    flavor = catalogue.flavor({"name": "f", "extra_specs": specs, **size})
    fleet = Fleet(catalogue.hosts())
    assert (fit.free_slots(fleet, flavor.server).tolist(), flavor.unseen) == (places, unseen)
