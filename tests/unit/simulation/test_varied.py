import numpy as np

from kdqn_daemon.fleet.resources import GPU
from kdqn_daemon.simulation import varied, workload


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
