import dataclasses

import numpy as np
import pytest

from kdqn_daemon.placement import formulas, inputs
from kdqn_daemon.placement.features import ROW, Hosts, RoomTaken
from kdqn_daemon.placement.model import Model
from kdqn_daemon.placement.ranking import Query
from kdqn_daemon.simulation import replay, varied, workload


def busy_cloud(seed, overcommit=1, traits=()):
    """Return the lifecycle of a cloud that has run for a while, and one more request."""
    case = workload.generate(seed, hosts=10, days=0.3, load=0.6, overcommit=overcommit)
    case = dataclasses.replace(case, trace=case.trace.take(slice(300)))
    for trait in traits:
        case = trait(case, 0.6, np.random.default_rng(seed))
    policy = replay.Learned(case, Model.load(), "energy")
    replay.replay(case, policy)
    server = case.trace.server(0)
    outlook = policy.lifecycle.requested(server, case.trace.start[-1])
    return policy.lifecycle, Query(server, outlook, policy.lifecycle.goal("energy"))


def inputs_of(lifecycle, query):
    survey = lifecycle.ranker.survey(lifecycle.fleet, lifecycle.history.demand.mix)
    return lifecycle.ranker.rank(lifecycle.fleet, survey, query, np.arange(10)).inputs


def row_by_row(table, vm, pool, taken):
    host, zeros = Hosts(*table[: len(ROW)]), np.zeros((3, table.shape[1]), np.float32)
    known = (
        host,
        vm,
        pool,
        RoomTaken(*[*taken, *zeros][: len(RoomTaken._fields)]),
        formulas.shares(host, vm),
    )
    return np.array([row for group in formulas.GROUPS for row in group(*known)])


@pytest.mark.parametrize("overcommit", [1, 4])
@pytest.mark.parametrize("traits", [(), (varied.with_gpus,), (varied.with_numa_nodes,)])
def test_batching_changes_no_input(overcommit, traits, monkeypatch):
    cloud = busy_cloud(0, overcommit, traits)
    batched = inputs_of(*cloud)
    monkeypatch.setattr(inputs, "rows", row_by_row)
    assert len(batched) == len(formulas.FEATURES)
    assert (batched == inputs_of(*cloud).astype(np.float32)).all()
