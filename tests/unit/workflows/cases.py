"""Random problems, and a check of schedules that shares no code with the planners."""

import itertools
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st

from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.nodes import MIB, Node

EXAMPLES = Path(__file__).parents[3] / "etc/kdqn/examples"
SLACK = 1e-6

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@st.composite
def workflows(draw):
    """Any DAG, listed in any order, rich in ties and in tasks of no length."""
    count = draw(st.integers(1, 14))
    place = draw(st.permutations(range(count)))
    seconds = st.sampled_from([0.0, 1.0, 10.0]) | st.floats(0, 100)
    size = st.sampled_from([0.0, 10.0 * MIB]) | st.floats(0, 1e9)
    parents = [{} for _ in place]
    for depth in range(1, count):
        parents[place[depth]] = draw(
            st.dictionaries(st.sampled_from(place[:depth]), size, max_size=3)
        )
    return Workflow([f"t{i}" for i in range(count)], [draw(seconds) for _ in place], parents)


def fleets(least=1, most=7):
    figure = st.just(1.0) | st.floats(0.2, 20)
    return st.lists(st.tuples(figure, figure), min_size=least, max_size=most).map(
        lambda rows: [Node(f"n{i}", *row) for i, row in enumerate(rows)]
    )


def assert_feasible(workflow, nodes, slots):
    node = {each.name: each for each in nodes}
    slot = {each.task: each for each in slots}
    assert sorted(each.task for each in slots) == sorted(workflow.tasks)
    for task, runtime, parents in zip(
        workflow.tasks, workflow.runtimes, workflow.parents, strict=True
    ):
        mine = slot[task]
        assert mine.start >= 0
        assert mine.end - mine.start == pytest.approx(runtime / node[mine.node].speed, abs=SLACK)
        for parent, size in parents.items():
            theirs = slot[workflow.tasks[parent]]
            rate = min(node[mine.node].bandwidth, node[theirs.node].bandwidth) * MIB
            transfer = 0 if theirs.node == mine.node else size / rate
            assert mine.start >= theirs.end + transfer - SLACK
    for first, second in itertools.combinations(slots, 2):
        if first.node == second.node:
            assert first.end <= second.start + SLACK or second.end <= first.start + SLACK
