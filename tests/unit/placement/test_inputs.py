import dataclasses

import numpy as np
import pytest

from kdqn_daemon.placement import formulas
from kdqn_daemon.placement.model import FORMATS, Model
from kdqn_daemon.placement.ranking import Query
from kdqn_daemon.simulation import replay, varied, workload
from tests.unit.released.test_release import DATA


def busy_cloud(seed, overcommit=1, traits=()):
    """Return the lifecycle of a cloud that has run for a while, and one more request."""
    case = workload.generate(seed, hosts=10, days=0.3, load=0.6, overcommit=overcommit)
    _, flavor, counts = np.unique(case.trace.size, axis=0, return_inverse=True, return_counts=True)
    is_common = np.isin(flavor.ravel(), np.argsort(-counts)[: FORMATS[1].flavors])
    case = dataclasses.replace(case, trace=case.trace.take(is_common).take(slice(300)))
    for trait in traits:
        case = trait(case, 0.6, np.random.default_rng(seed))
    policy = replay.Learned(case, Model.load(), "energy")
    replay.replay(case, policy)
    server = case.trace.server(0)
    outlook = policy.lifecycle.requested(server, case.trace.start[-1])
    return policy.lifecycle, Query(server, outlook, policy.lifecycle.goal("energy"))


def inputs_of(lifecycle, query, **changes):
    survey = lifecycle.ranker.survey(lifecycle.fleet, lifecycle.history.demand.mix)
    survey = survey._replace(pool=survey.pool._replace(**changes))
    return lifecycle.ranker.rank(lifecycle.fleet, survey, query, np.arange(10)).inputs


@pytest.mark.parametrize("overcommit", [1, 4])
@pytest.mark.parametrize("traits", [(), (varied.with_gpus,), (varied.with_cells,)])
def test_a_group_is_skipped_only_where_it_is_zero(overcommit, traits):
    cloud = busy_cloud(0, overcommit, traits)
    found = inputs_of(*cloud)
    assert len(found) == len(formulas.FEATURES)
    lacking = () if traits else (formulas.hardware,)
    assert (found == inputs_of(*cloud, zeros=lacking)).all()


@pytest.mark.parametrize("seed", range(3))
def test_on_a_plain_cloud_version_1_has_the_first_inputs_of_version_2(seed):
    lifecycle, query = busy_cloud(seed, overcommit=2)
    newer = inputs_of(lifecycle, query)
    lifecycle.use_model(Model.load(DATA / "placement.npz"))
    assert inputs_of(lifecycle, query) == pytest.approx(newer[: FORMATS[1].features], abs=1e-5)
