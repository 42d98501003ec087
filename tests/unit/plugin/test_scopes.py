"""The predictor learns which hosts each kind of request may use."""

import pytest

from kdqn_daemon.placement.mix import Scope
from tests.unit.plugin.cloud import SMALL, aggregate, host
from tools.nova_handlers import request_spec


@pytest.mark.parametrize(
    ("candidates", "zone", "extra_specs", "wanted"),
    [
        (2, "east", {}, Scope(zone="east")),
        (2, None, {"aggregate_instance_extra_specs:disk": "ssd"}, Scope(aggregate="fast")),
        (2, None, {"disk": "ssd"}, Scope(aggregate="fast")),
        (2, None, {"trait:CUSTOM_OLD": "forbidden"}, Scope(traits=("!CUSTOM_OLD",))),
        # Nova's filter for it is off, so a host outside is a candidate.
        (3, None, {"disk": "ssd"}, Scope()),
        # Without a cloud, the daemon does not know who has a trait.
        (2, None, {"trait:CUSTOM_NEW": "required"}, Scope()),
    ],
)
def test_a_request_counts_toward_the_hosts_that_it_may_use(
    daemon, nova, candidates, zone, extra_specs, wanted
):
    hosts = [host(name) for name in "abc"]
    aggregate("zone", hosts[:2], availability_zone="east")
    aggregate("fast", hosts[:2], disk="ssd")
    spec = request_spec(SMALL, None, availability_zone=zone)
    spec.flavor.extra_specs.update(extra_specs)
    nova.order(hosts[:candidates], spec)
    assert daemon.placer.lifecycle.history.demand.mix.scopes == (wanted,)
