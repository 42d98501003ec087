"""Random clouds, and a check of moves that shares no code with the planner."""

import collections
import dataclasses
import functools
from unittest import mock

import numpy as np

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.demand import Demand
from kdqn_daemon.fleet.history import SAMPLES, Samples
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing.limits import Limits
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from tests.unit.export_fixtures import DAY, NOW, host, server

shipped = functools.cache(Model.load)


def planning_input_of(fleet, strategy, asked=(), busy=None, held=(), **more):
    """asked were requested hourly for a day. busy has each server's steady share of its vCPUs."""
    for name in held:
        own, on, claim, _, started, lasting = fleet.servers[name]
        with mock.patch.object(fit, "claim", return_value=claim):  # it keeps its NUMA nodes
            fleet.place(own._replace(held=held[name]), fleet.row_of[on], started, lasting)
    lifecycle, demand, samples = Lifecycle(fleet, shipped()), Demand(), None
    for hour in range(24):
        for each in asked:
            demand.requested(each, NOW - DAY + hour * 3600)
            lifecycle.requested(each, NOW - DAY + hour * 3600)
    if busy:
        cores = {n: np.full(SAMPLES, busy[n] * r.size.vcpus) for n, r in fleet.servers.items()}
        hosts = np.zeros((len(fleet.hosts), SAMPLES))
        for name, resident in fleet.servers.items():
            hosts[fleet.row_of[resident.host]] += cores[name]
        samples = Samples(hosts, cores)
        lifecycle.measured(hosts[:, 0], NOW)
    fleet.age(NOW)
    return PlanningInput(lifecycle, strategy, NOW, demand.needs(NOW), samples, **more)


def holding(hosts, **residents):
    """Each host's name is given its servers, which are a month old."""
    fleet = Fleet(hosts)
    for name, servers in residents.items():
        for each in servers:
            fleet.place(each, fleet.row_of[name], NOW - 30 * DAY, 0.9)
    return fleet


def random_cloud(seed):
    """Return a fleet, and the other arguments of planning_input_of()."""
    random, hosts = np.random.default_rng(seed), []
    for number in range(12):
        vcpus = int(random.choice([16, 32]))
        watts = {"idle_watts": int(random.integers(60, 140)), "peak_watts": 400}
        facts = host(
            f"h{number}", vcpus, 2 * vcpus, zone="ab"[number % 2], opted_out=number == 1, **watts
        )
        hosts.append(dataclasses.replace(facts, cores=vcpus / 2).with_numa_nodes(2))
    fleet = Fleet(hosts)
    for number in range(int(random.integers(25, 60))):
        vcpus, group = int(random.choice([1, 2, 2, 4, 8])), int(random.integers(12))
        needs = {"zone": str(random.choice(["", "a", "b"])), "numa_nodes": int(random.integers(3))}
        if group < 4:
            needs |= {"group": f"g{group}", "policy": "anti-affinity" if group else "affinity"}
        new = server(vcpus, vcpus * int(random.choice([1, 2])), f"s{number}", **needs)
        if len(rows := np.flatnonzero(fit.hosts(fleet, new))):
            fleet.place(new, random.choice(rows), NOW - random.uniform(1, 30) * DAY, 0.9)
    fleet.disabled = {"h0"}
    return fleet, {
        "asked": [server(28, 56), server(14, 28, zone="a")],
        "busy": {name: random.choice([0.1, 0.6, 1]) for name in fleet.servers},
        "held": {name: "it is locked" for name in fleet.servers if random.random() < 0.1},
        "limits": Limits(1000, cross_zones=bool(seed % 2)),
    }


def carry_out(fleet, planned):
    """Make the moves one by one, and fail at any that Nova would refuse."""
    for move in planned:
        resident, facts = fleet.servers[move.server], fleet.hosts[fleet.row_of[move.destination]]
        asked = resident.server
        assert move.source == resident.host != move.destination
        assert asked.zone in ("", facts.zone)
        fellows = {
            each.host
            for each in fleet.servers.values()
            if asked.group and each.server.group == asked.group and each is not resident
        }
        if asked.policy == "affinity":
            assert fellows <= {move.destination}
        else:
            assert move.destination not in fellows
        fleet.move(move.server, fleet.row_of[move.destination])
        claim = fleet.servers[move.server].claim
        assert sum(name.startswith("VCPU@") for name in claim) == asked.numa_nodes
        used = collections.Counter()
        for each in fleet.servers_on(fleet.row_of[move.destination]):
            used.update(each.claim)
        assert all(used[name] <= facts.capacity[name] + 1e-6 for name in used)
