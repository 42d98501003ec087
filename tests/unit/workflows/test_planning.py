import functools
import itertools
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows import generate, planner
from kdqn_daemon.workflows.graph import Workflow, merge
from kdqn_daemon.workflows.nodes import MIB, Node
from tests.unit.workflows.cases import SLACK, assert_feasible, fleets, quick, workflows

PAIR = [Node("slow", 1, 1), Node("fast", 2, 1)]


@functools.cache
def method(name, seed=0):
    return planner.scheduler(name, effort=0.005, seed=seed)


@pytest.mark.parametrize("name", ["default", "network", "heft", "nns"])
@quick
@given(workflow=workflows(), data=st.data())
def test_schedules_respect_precedence_transfers_and_one_task_per_node(name, workflow, data):
    nodes = data.draw(fleets(4, 4) if name == "nns" else fleets())
    outcome = planner.plan(workflow, nodes, method(name))
    assert_feasible(workflow, nodes, outcome.slots)
    assert outcome.makespan == max(slot.end for slot in outcome.slots)
    assert outcome.lower_bound <= outcome.makespan + SLACK
    assert name != "default" or outcome.makespan <= outcome.heft


@pytest.mark.parametrize("name", ["default", "network", "nns"])
@quick
@given(workflow=workflows(), nodes=fleets(4, 4), share=st.floats(0, 1.1))
def test_planning_again_keeps_what_has_started_and_stays_feasible(name, workflow, nodes, share):
    first = planner.plan(workflow, nodes, method("heft"))
    now = first.makespan * share
    started = {workflow.tasks.index(slot.task): slot for slot in first.slots if slot.start < now}
    again = planner.plan(workflow, nodes, method(name), started, now)
    assert_feasible(workflow, nodes, again.slots)
    assert {slot for slot in again.slots if slot.start < now} == set(started.values())
    assert again.lower_bound <= min(again.makespan, first.makespan if started else np.inf) + SLACK


@pytest.mark.parametrize("name", ["default", "network"])
@pytest.mark.parametrize("count", [2, 64])
def test_workflows_wider_than_the_shortlist_are_feasible(name, count):
    rng = np.random.default_rng(count)
    workflow, nodes = generate.random_workflow(rng, 300), generate.random_nodes(rng, count)
    assert_feasible(workflow, nodes, planner.plan(workflow, nodes, method(name)).slots)


def test_heft_inserts_a_task_into_an_idle_gap():
    parents = [{}, {0: 0}, {0: 1 * MIB}, {}]
    workflow = Workflow(["a", "b", "c", "small"], [8, 20, 6, 3], parents)
    assert set(planner.plan(workflow, PAIR, method("heft")).slots) == {
        ("a", "fast", 0, 4),
        ("b", "fast", 4, 14),
        ("c", "slow", 5, 11),
        ("small", "slow", 0, 3),
    }


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_best_split_of_independent_tasks(seed):
    runtimes = np.random.default_rng(seed).uniform(1, 10, 8)
    splits = np.array(list(itertools.product([0, 1], repeat=8)))
    best = np.maximum(splits @ runtimes, (1 - splits) @ runtimes / 2).min()
    workflow = Workflow(list("abcdefgh"), list(runtimes), [{}] * 8)
    outcome = planner.plan(workflow, PAIR, planner.scheduler("default", effort=0.05))
    assert outcome.makespan == pytest.approx(best)
    assert outcome.lower_bound == pytest.approx(runtimes.sum() / 3)


def test_the_lower_bound_counts_the_time_before_and_after_a_wide_stage():
    parents = [{}, *[{0: 0}] * 6, dict.fromkeys(range(1, 7), 0)]
    workflow = Workflow(list("abcdefgh"), [4, *[2] * 6, 6], parents)
    assert planner.plan(workflow, PAIR, method("heft")).lower_bound == pytest.approx(2 + 4 + 3)


def test_the_seed_decides_the_plan():
    rng = np.random.default_rng(3)
    workflow, nodes = generate.random_workflow(rng, 60), generate.random_nodes(rng, 4)
    plans = [planner.plan(workflow, nodes, method("default", seed)) for seed in (0, 0, 1, 2, 3)]
    assert plans[0] == plans[1] and any(other != plans[0] for other in plans[2:])


def test_the_shipped_network_alone_beats_heft_on_unseen_workflows():
    rng = np.random.default_rng(2024)
    outcomes = [
        planner.plan(
            generate.random_workflow(rng, 40), generate.random_nodes(rng), method("network")
        )
        for _ in range(150)
    ]
    assert statistics.geometric_mean(each.makespan / each.heft for each in outcomes) < 0.99


def test_merged_workflows_keep_their_own_edges_and_get_distinct_names():
    chain = Workflow(["a", "b"], [1, 2], [{}, {0: 5}])
    merged = merge([("x", chain), ("x", chain)])
    assert merged == Workflow(
        ["x/a", "x/b", "x-2/a", "x-2/b"], [1, 2, 1, 2], [{}, {0: 5}, {}, {2: 5}]
    )


def test_too_many_nodes_are_refused():
    with pytest.raises(KdqnError, match="past the limit of 2,000 nodes"):
        planner.plan(Workflow(["a"], [1], [{}]), PAIR * 1001, method("heft"))
