import pytest

from kdqn_daemon.cloud.prometheus import Sample
from kdqn_daemon.collector import load
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host

HOSTS = [
    Host(uuid, name, 8, resources.plain(8, 1024, 10), service=name, address=address)
    for uuid, name, address in [
        ("one", "cn1.east.example.org", "127.0.0.11"),
        ("twin", "cn1.west.example.org", "127.0.0.12"),
        ("two", "CN2", "::1"),
    ]
]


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
