"""A weigher that the ranking does not replace keeps the last word."""

import pytest
from nova.scheduler import weights

from kdqn_daemon.fleet.resources import Size
from nova_kdqn import weigher_roles
from tests.unit.plugin.cloud import SMALL, aggregate, burst, enable, host, names
from tools.nova_handlers import CONF, Scheduler, request_spec


class Retiring(weights.BaseHostWeigher):
    multiplier = 150

    def weight_multiplier(self, host_state):
        return self.multiplier

    def _weigh_object(self, host_state, spec):
        return -host_state.host.startswith("old")


class Graded(weights.BaseHostWeigher):
    def weight_multiplier(self, host_state):
        return 1e5

    def _weigh_object(self, host_state, spec):
        return host_state.hypervisor_version


def fleet(others):
    old = [host(f"old{n}", 64, 256, used=(32, 128)) for n in range(3)]
    return old + [host(f"new{n}", 64, 256, used=(16, 64)) for n in range(others)]


def on_old(nova, hosts):
    chosen = burst(nova, hosts, 24, "energy", Size(4, 16384, 0))
    return sum(count for name, count in chosen.items() if name.startswith("old"))


@pytest.mark.parametrize("multiplier", [150, 0.01])
@pytest.mark.parametrize("others", [9, 60])
@pytest.mark.parametrize("is_after_ours", [False, True])
def test_hosts_that_it_shuns_get_nothing(nova, monkeypatch, others, multiplier, is_after_ours):
    monkeypatch.setattr(Retiring, "multiplier", multiplier)
    listed = [*CONF.filter_scheduler.weight_classes]
    listed.insert(len(listed) * is_after_ours, f"{__name__}.Retiring")
    CONF.set_override("weight_classes", listed, "filter_scheduler")
    assert on_old(Scheduler.as_configured(), fleet(others)) == 0


def test_the_operator_may_have_it_replaced(nova, monkeypatch):
    monkeypatch.setattr(Retiring, "multiplier", 1)
    CONF.set_override("replaced_weighers", ["Retiring"], "kdqn")
    assert on_old(enable("weight_classes", f"{__name__}.Retiring"), fleet(9)) > 0


def test_the_ranking_breaks_its_ties_and_the_record_says_why(daemon, nova):
    hosts, spec = [*fleet(1), host("empty", 64, 256)], request_spec(SMALL, "energy")
    order = enable("weight_classes", f"{__name__}.Retiring").order(hosts, spec)
    assert names(order[:2]) == ["new0", "empty"]
    notes = [each["note"] for each in daemon.call("explain", server=spec.instance_uuid)["ranking"]]
    assert notes == ["", ""] + ["one of the operator's weighers prefers another host"] * 3


def test_votes_are_scaled_over_all_hosts_and_not_over_the_short_list(nova, monkeypatch):
    monkeypatch.setattr(Retiring, "multiplier", 1e4)
    hosts = [host("best", hypervisor_version=99), host("worst", hypervisor_version=0)]
    hosts += [host(f"old{n}", hypervisor_version=100) for n in range(40)]
    nova = enable("weight_classes", f"{__name__}.Retiring", f"{__name__}.Graded")
    assert burst(nova, hosts, 1, "load") == {"best": 1}


def test_a_buried_host_is_not_lifted_by_a_weaker_weigher(nova):
    hosts = [host("old"), host("new", failed_builds=1)]
    assert burst(enable("weight_classes", f"{__name__}.Retiring"), hosts, 1, "load") == {"old": 1}


@pytest.mark.parametrize(
    ("option", "of_aggregate", "wanted"),
    [(1, None, "older"), (2, None, "newer"), (1, "2", "newer"), (1, "lots", "older")],
)
def test_novas_version_weigher_counts_once_it_is_raised(nova, option, of_aggregate, wanted):
    CONF.set_override("hypervisor_version_weight_multiplier", option, "filter_scheduler")
    hosts = [host("older", used=(16, 32)), host("newer", hypervisor_version=2)]
    if of_aggregate:
        aggregate("all", hosts, hypervisor_version_weight_multiplier=of_aggregate)
    assert burst(nova, hosts, 1, "energy") == {wanted: 1}


def test_every_stock_weigher_has_a_role():
    stock = weights.all_weighers()
    assert all(weigher_roles.stock(f"{each.__module__}.{each.__name__}") for each in stock)
