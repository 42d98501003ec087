"""What the power planner asks of the ranking."""

import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.server import Server
from nova_kdqn import protocol
from tests.unit.serving.test_sockets import REPORT, REQUEST, ask
from tools import daemon_thread


@pytest.mark.parametrize(
    ("strategy", "asked", "first"),
    [
        ("energy", {}, 0),
        ("energy", {"surplus": ["u1"]}, 1),
        ("energy", {"reserved": [Server("", resources.plain(8, 1024, 0))._asdict()]}, 1),
        ("load", {"surplus": ["u2"]}, 1),
    ],
)
def test_a_strategy_that_packs_spares_surplus_hosts_and_reserved_places(strategy, asked, first):
    """The fuller host has just one place for the large flavor, and the other has room to spare."""
    columns = {name: [value] * 2 for name, value in REPORT.items()}
    columns |= {"used:VCPU": [24, 2], "used:MEMORY_MB": [10240, 1024], "cores": [32, 32]}
    with daemon_thread.running(strategy=strategy) as daemon:
        daemon.call("set_wishes", wishes={}, for_sleep=asked)
        assert ask(daemon, protocol.encode_request(REQUEST, columns))[0][0] == first


@pytest.mark.parametrize("wish", ["unserviced", "for_failover"])
def test_a_host_that_is_to_be_serviced_or_keeps_room_for_failover_comes_last(wish):
    columns = {name: [value] * 2 for name, value in REPORT.items()}
    columns |= {"used:VCPU": [24, 2], "used:MEMORY_MB": [10240, 1024], "cores": [32, 32]}
    large = Server("", resources.plain(8, 1024, 0))._asdict()
    with daemon_thread.running(strategy="energy") as daemon:
        daemon.call(
            "set_wishes", wishes={wish: ["u1" if wish == "unserviced" else large]}, for_sleep={}
        )
        assert list(ask(daemon, protocol.encode_request(REQUEST, columns))[0]) == [1, 0]
