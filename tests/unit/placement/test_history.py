import pytest

from kdqn_daemon.fleet import residence, resources
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.placement import history
from kdqn_daemon.placement.mix import FLAVORS, Demand
from tests.unit.export_fixtures import server

SMALL, LARGE = Size(1, 2048, 0), Size(16, 65536, 0)


def test_lifetimes_are_learned_by_flavor_and_by_project():
    past = history.RequestHistory()
    for hour in range(60):
        now = hour * 3600
        for size, project, life in ((SMALL, "ci", 60), (SMALL, "web", 1e9), (LARGE, "", 1e9)):
            server = Server(f"{project}{hour}", resources.plain(*size), project)
            past.started(server.uuid, past.request(server, now), now)
            past.ended(server.uuid, now + life)
    assert past.outlook(SMALL, "ci").lasting < 0.15
    assert past.outlook(SMALL, "web").lasting > 0.85
    assert past.outlook(SMALL, "new").lasting == pytest.approx(0.5, abs=0.05)
    assert past.outlook(LARGE, "new").lasting > 0.9
    flavors, _, demand, _ = past.demand.mix
    assert flavors[0][:2] == (16, 65536)
    assert demand[0].sum() / demand.sum() == pytest.approx(16 / 18, abs=0.01)


def test_an_older_vm_is_surer_to_stay():
    leaving = [residence.terms(1, 1, 0.2, age)[1] for age in (0, 3600, 86400)]
    assert leaving == pytest.approx([0.8, 0.5, 0.006], abs=0.001)


def test_tenants_cannot_grow_it_without_bound(monkeypatch):
    monkeypatch.setattr(history, "MAX_GROUPS", 50)
    past = history.RequestHistory()
    for number in range(500):
        server = Server(str(number), resources.plain(*SMALL), f"project{number}")
        past.remember(server, number, number + 1)
    assert len(past._records) == len(past._bursts) == 50


def test_rare_flavors_with_many_gpus_count_together():
    demand = Demand()
    for vcpus in range(20, 40):
        for _ in range(10):
            demand.count(server(vcpus, 1, extras={"PGPU": 1}), 0)
    for now, vcpus in enumerate((64, 65, 66), 1):
        demand.count(server(vcpus, 1, extras={"PGPU": 8}), now * 900)
    by_flavor = dict(zip(demand.mix.flavors, demand.mix.demand.sum(axis=1), strict=True))
    large = [vcpus for flavor, vcpus in by_flavor.items() if flavor.extras == (("PGPU", 8),)]
    assert len(by_flavor) == FLAVORS and large == pytest.approx([64 + 65 + 66], rel=0.01)
