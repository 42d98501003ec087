import pytest

from kdqn_daemon.cloud import inventory, load
from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError, Sample
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.nodes import Host
from tests.unit.worker_fixtures import make_context

HOSTS = [
    Host(HostFacts(uuid, name, 8, resources.plain(8, 1024, 10)), name, address, usable=True)
    for uuid, name, address in [
        ("one", "cn1.east.example.org", "127.0.0.11"),
        ("twin", "cn1.west.example.org", "127.0.0.12"),
        ("two", "CN2", "::1"),
    ]
]


def amount(total, reserved=0, ratio=1.0):
    return {"total": total, "reserved": reserved, "allocation_ratio": ratio}


def test_capacity_is_placements():
    memory = {"MEMORY_MB": amount(1000, 100, 1.5)}
    mixed = {"VCPU": amount(10, 2, 4.0), "PCPU": amount(6), "DISK_GB": amount(50)}
    assert inventory.capacity(memory | mixed) == (16, 38, 1350, 50)
    assert inventory.capacity(memory | {"PCPU": amount(6)}) == (6, 6, 1350, 0)
    assert inventory.capacity({"CUSTOM_BAREMETAL": amount(1)}) is None


def test_the_narrowest_aggregate_wins_and_a_bad_value_is_unknown():
    costs, complaints = inventory.costs_by_service(
        [
            {"name": "gpu", "hosts": ["a"], "metadata": {"kdqn:idle_watts": "400"}},
            {"name": "all", "hosts": ["a", "b"], "metadata": {"kdqn:idle_watts": "100"}},
            {"name": "typo", "hosts": ["b"], "metadata": {"kdqn:price_per_hour": "nan"}},
        ]
    )
    assert costs == {"a": {"idle_watts": 400}, "b": {"idle_watts": 100}}
    assert ["typo" in line for line in complaints] == [True]


def test_the_first_configured_pattern_wins(tmp_path):
    conf = make_context(tmp_path, "[hosts]\nidle_watts = gpu-*:400,*:150\n").conf
    patterns = {cost: conf.hosts[cost] for cost in inventory.RUNNING_COSTS}
    assert inventory._configured_costs("gpu-1", patterns) == {"idle_watts": 400}
    assert inventory._configured_costs("cn1", patterns) == {"idle_watts": 150}


@pytest.mark.parametrize(
    ("instance", "value", "shares"),
    [
        ("cn1.east.example.org:9100", 0.5, {"one": 0.5}),
        ("127.0.0.12:9100", 0.5, {"twin": 0.5}),
        ("cn2.example.org", -0.001, {"two": 0}),
        ("[::1]:9100", 1.01, {"two": 1}),
        ("cn1:9100", 0.5, {}),  # two hosts have that name
        ("127.0.0.99:9100", 0.5, {}),
        ("cn2", 42, {}),  # a percentage
    ],
)
def test_series_are_matched_to_hosts(instance, value, shares):
    assert load.busy_shares([Sample({"instance": instance}, value)], "instance", HOSTS) == shares


def test_prometheus_s_password_stays_out_of_messages(closed_port):
    with pytest.raises(PrometheusError) as raised:
        Prometheus(f"http://me:hunter2@127.0.0.1:{closed_port}/").instant("up")
    assert "hunter2" not in str(raised.value)
