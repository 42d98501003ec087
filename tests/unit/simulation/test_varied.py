import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet.resources import GPU
from kdqn_daemon.simulation import gpu_clouds, varied, workload


def test_made_up_clouds_have_gpus_cells_zones_and_groups_that_their_vms_ask_for():
    case, random = workload.generate(1, hosts=20, days=0.5, load=0.8), np.random.default_rng(0)
    for trait in (varied.with_gpus, varied.with_numa_nodes, varied.with_zones, varied.with_groups):
        case = trait(case, 0.8, random)
    needs, cards = case.trace.needs, max(host.capacity.get(GPU, 0) for host in case.fleet)
    assert 0 < max(each.resources.get(GPU, 0) for each in needs) <= cards
    assert any(each.numa_nodes for each in needs)
    assert {""} < {each.zone for each in needs} <= {"", *(host.zone for host in case.fleet)}
    assert {each.policy for each in needs} == {"", "anti-affinity"}


def test_a_seed_gives_the_same_cloud():
    first, again, other = (varied.generate(seed) for seed in (3, 3, 4))
    assert first.fleet == again.fleet != other.fleet
    assert first.trace.size.tolist() == again.trace.size.tolist()


@pytest.mark.parametrize("seed", range(6))
def test_a_gpu_cloud_asks_for_about_all_its_cards_with_flavors_that_fit(seed):
    case = gpu_clouds.generate(seed)
    capacity = np.array([(*host.size, host.capacity.get(GPU, 0)) for host in case.fleet])
    asked = np.column_stack([case.trace.size, case.trace.amounts(GPU)])
    assert (np.unique(asked, axis=0)[:, None] <= capacity).all(axis=2).any(axis=1).all()
    peak = workload.peak_demand(dataclasses.replace(case.trace, size=asked))
    assert peak[3] == pytest.approx(capacity[:, 3].sum(), rel=0.2)
