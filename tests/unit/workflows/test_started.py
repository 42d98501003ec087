import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows import planner
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.nodes import MIB, Node
from kdqn_daemon.workflows.started import read_started

CHAIN = Workflow(["a", "b", "c"], [10, 20, 30], [{}, {0: 4 * MIB}, {1: 0}])
NODES = [Node("n", 2, 1)]


@pytest.fixture
def replan(tmp_path):
    def replan(rows, now=None):
        path = tmp_path / "started.csv"
        path.write_text(f"task,node,start,end\n{rows}\n")
        started = read_started(path, CHAIN, NODES, now)
        return planner.plan(CHAIN, NODES, planner.scheduler("heft"), *started).slots

    return replan


@pytest.mark.parametrize(("end", "now", "expected"), [("", None, 18), ("", 50, 50), (70, 50, 70)])
def test_a_running_task_ends_when_it_is_due_or_estimated_but_not_before_now(
    replan, end, now, expected
):
    slots = replan(f"a,n,0,7\nb,n,8,{end}", now)
    assert slots == [("a", "n", 0, 7), ("b", "n", 8, expected), ("c", "n", expected, expected + 15)]


def test_files_on_a_node_that_has_left_are_fetched(replan, caplog):
    assert replan("a,gone,0,7")[1] == ("b", "n", 11, 21)
    assert "gone" in caplog.text


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("z,n,0,1", "not in the workflow"),
        ("a,gone,0,", "not one of the nodes"),
        ("a,n,5,1", "before the start"),
        ("a,n,60,", "after now"),
        ("b,n,0,1", "its parent 'a' is not listed"),
        ("a,n,0,\nb,n,1,", "its parent 'a' has not finished"),
    ],
)
def test_an_impossible_state_is_refused(replan, rows, cause):
    with pytest.raises(KdqnError, match=cause):
        replan(rows, now=50)
