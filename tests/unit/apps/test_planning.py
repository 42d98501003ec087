import itertools
import math
import random
from statistics import fmean

import pytest

from kdqn_daemon.apps import planning, routing, strategies
from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.sites import ReplicaLimit
from kdqn_daemon.errors import KdqnError
from tests.unit.apps.samples import site

COST = {"cost": 1}


def random_case(rng):
    quotas = {region: {"instances": rng.randint(1, 9)} for region in "ab"}
    sites = [
        site(
            f"s{index}",
            price=rng.uniform(0.01, 0.05),
            capacity={"vcpus": rng.randint(4, 30)},
            load=rng.choice([0, 0.25, 0.5]),
            watts_per_vcpu=rng.uniform(4, 9),
            latency_ms=rng.uniform(5, 100),
            bandwidth_mbps=rng.choice([250, 1000]),
            loss_percent=rng.random(),
            region=(region := rng.choice("ab")),
            quota=quotas[region],
        )
        for index in range(4)
    ]
    replicas = rng.randint(3, 7)
    app = App(
        "app",
        "web",
        {"vcpus": 2, "bandwidth_mbps": 100},
        replicas,
        min_sites=rng.randint(1, 3),
        max_replicas_per_site=rng.randint(3, 7),
        sla={"max_latency_ms": 85},
    )
    return app, sites


def is_allowed(app, sites, counts):
    used = [(each, count) for each, count in zip(sites, counts, strict=True) if count]
    return all(
        each.latency_ms <= 85
        and 2 * count <= each.capacity["vcpus"] * (1 - each.load)
        and 100 * count <= each.bandwidth_mbps
        and count <= app.max_replicas_per_site
        and sum(n for other, n in used if other.region == each.region) <= each.quota["instances"]
        for each, count in used
    )


def total(app, sites, counts, weights):
    """The objective as docs/applications.md states it, written without the planner's code."""
    usable = [each for each in sites if is_allowed(app, [each], [1])]

    def relative(each, figure):
        return figure(each) / fmean(map(figure, usable))

    def load(each, count):
        return each.load + 2 * count / each.capacity["vcpus"]

    faults = [
        lambda s: s.latency_ms,
        lambda s: 1 / s.bandwidth_mbps,
        lambda s: s.loss_percent,
        lambda s: 100 - s.availability_percent,
    ]
    result = 0
    for each, count in zip(sites, counts, strict=True):
        for ordinal in range(1, count + 1):
            terms = {
                "cost": relative(each, lambda s: s.prices["vcpu_hour"]),
                "energy": relative(each, lambda s: s.watts_per_vcpu * s.pue),
                "sla": fmean(relative(each, fault) for fault in faults),
                "load": load(each, ordinal) / fmean(load(other, 1) for other in usable),
            }
            result += sum(weight * terms[name] for name, weight in weights.items())
    return result


@pytest.mark.parametrize("strategy", [*strategies.NAMES, "auto", "cost=1,load=3"])
def test_a_plan_equals_the_brute_force_optimum(strategy):
    weights, rng, solved = strategies.parse(strategy), random.Random(strategy), 0
    for _ in range(40):
        app, sites = random_case(rng)
        allowed = [
            counts
            for counts in itertools.product(range(app.replicas + 1), repeat=len(sites))
            if sum(counts) == app.replicas
            and sum(map(bool, counts)) >= app.min_sites
            and is_allowed(app, sites, counts)
        ]
        if not allowed:
            with pytest.raises(KdqnError, match="does not fit"):
                planning.plan(app, sites, weights)
            continue
        chosen = {each.site.name: each.replicas for each in planning.plan(app, sites, weights)}
        counts = tuple(chosen.get(each.name, 0) for each in sites)
        assert counts in allowed
        best = min(total(app, sites, each, weights) for each in allowed)
        assert total(app, sites, counts, weights) == pytest.approx(best, abs=1e-9)
        solved += 1
    assert 15 < solved < 40


@pytest.mark.parametrize(
    ("needs", "has", "message"),
    [
        ({"sla": {"max_latency_ms": 9}}, {}, "latency_ms is 10, but max_latency_ms is 9"),
        ({"sla": {"min_availability_percent": 99.99}}, {}, "availability_percent is 99.9, but"),
        ({}, {"load": 0.98}, "room for 2 (free vcpus)"),
        ({"min_sites": 3}, {}, "min_sites is 3, but only 2"),
        ({}, {"quota": {"vcpus": 4}}, "a, b together: room for 4 (the quota of vcpus)"),
        ({}, {"free_on_hosts": ReplicaLimit(0, "free vcpus")}, "room for 0 (free vcpus)"),
        ({"replica": {"vcpus": 1, "gpu_memory_gb": 8}}, {}, "no gpu_memory_gb"),
    ],
)
def test_the_limit_in_the_way_is_named(needs, has, message):
    app = App("app", "web", **{"replica": {"vcpus": 1}, "replicas": 5} | needs)
    with pytest.raises(KdqnError) as raised:
        planning.plan(app, [site("a", **has), site("b", **has)], COST)
    assert message in str(raised.value)


def test_each_site_has_its_reason():
    sites = [site("dear", 3), site("small", 1, capacity={"vcpus": 2}), site("fair", 2)]
    plan = planning.plan(App("app", "web", {"vcpus": 1}, 6, min_sites=3), sites, COST)
    assert [(each.site.name, each.replicas, each.reason) for each in plan] == [
        ("small", 2, "ranks 1 of 3; limited by free vcpus"),
        ("fair", 3, "ranks 2 of 3"),
        ("dear", 1, "ranks 3 of 3; needed to span 3 sites"),
    ]


@pytest.mark.parametrize(
    ("demand", "share"), [(1, 0.75), (6, 4 / 6), (8, 0.5), (99, 0.5), (None, 0.5)]
)
def test_the_better_site_gets_more_until_it_is_full(demand, share):
    shares = routing.shares({"a": 4, "b": 4}, {"a": 1, "b": 3}, demand)
    assert shares == pytest.approx({"a": share, "b": 1 - share})


def test_no_site_is_sent_more_than_it_can_serve():
    rng = random.Random(0)
    for _ in range(500):
        replicas = {name: rng.randint(0, 9) for name in "abcde"} | {"f": 1}
        scores = {name: rng.choice([0, 1, rng.expovariate(0.1)]) for name in replicas}
        demand = rng.choice([0, rng.uniform(0, sum(replicas.values()))])
        shares = routing.shares(replicas, scores, demand)
        assert math.isclose(sum(shares.values()), 1)
        assert all(0 <= shares[name] * demand <= replicas[name] + 1e-9 for name in replicas)
        assert all(replicas[name] or not shares[name] for name in replicas)
