import functools
import heapq

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdqn_daemon.cli.main import main
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows import declared, network, reading
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.nodes import Node
from kdqn_daemon.workflows.running import journal, replanning
from kdqn_daemon.workflows.running.dispatcher import Dispatcher
from tests.unit.workflows.cases import fleets, quick, workflows

PLANNER = functools.partial(replanning.plan, weights=network.load())


def simulate(workflow, nodes, seconds, mishap=lambda: False, follows_drift=True):
    """Return each task's (node, start, end). A mishap fails a task, and may take its node."""
    dispatcher, now, ends, ran = Dispatcher(workflow, PLANNER), 0.0, [], {}
    while dispatcher.left:
        dispatcher.set_nodes(nodes)
        if dispatcher.needs_plan or (follows_drift and dispatcher.has_drifted(now)):
            dispatcher.plan(now)
        for task, node in dispatcher.starts(now):
            assert node in {each.name for each in nodes} - {each[1] for each in ends}
            heapq.heappush(ends, (now + seconds(task, node), node, task, now))
        now, node, task, start = heapq.heappop(ends)
        if mishap():
            dispatcher.put_back(node)
            nodes = [each for each in nodes if each.name != node] or nodes
        else:
            assert task not in ran
            dispatcher.finish(node, now - start, now)
            ran[task] = node, start, now
    return ran


@quick
@given(workflows(), fleets(), st.integers(0, 99))
def test_every_task_runs_once_after_its_parents_whatever_goes_wrong(workflow, nodes, seed):
    rng = np.random.default_rng(seed)
    brief = Workflow(workflow.tasks, [each / 1000 for each in workflow.runtimes], workflow.parents)
    ran = simulate(brief, nodes, lambda *_: rng.exponential(0.03), lambda: rng.random() < 0.2)
    assert len(ran) == len(workflow.tasks)
    for task, parents in enumerate(workflow.parents):
        assert all(ran[parent][2] <= ran[task][1] for parent in parents)


def test_work_leaves_a_node_that_is_slower_than_stated():
    workflow = Workflow([f"t{i}" for i in range(30)], [0.01] * 30, [{}] * 30)
    nodes, seconds = [Node("a", 1), Node("b", 1)], {"a": 0.01, "b": 0.04}
    fixed, following = (
        max(
            end
            for *_, end in simulate(
                workflow, nodes, lambda _, n: seconds[n], follows_drift=f
            ).values()
        )
        for f in (False, True)
    )
    assert fixed == pytest.approx(0.6)
    assert following < 0.3


CHAIN = """
tasks:
  first: {command: [make], inputs: source, outputs: one}
  second: {command: [make], inputs: one, outputs: two}
  third: {command: [make], after: second}
"""


@pytest.fixture
def still_finished(tmp_path):
    """Call it to learn which tasks of a chain that has run would be skipped."""
    path = tmp_path / "chain.yaml"
    path.write_text(CHAIN)
    for file in ("source", "one", "two"):
        (tmp_path / file).write_text("text")

    def ask(started=(), finished=()):
        tasks, edges = reading.read_tasks(path)
        tasks[0].runtime = 1
        with journal.opened(tmp_path, "chain") as record:
            for index in finished:
                record.note_end(tasks[index], {}, [], **record.signatures(tasks[index]), runtime=2)
            for index in started:
                record.note_start(tasks[index])
        with journal.opened(tmp_path, "chain") as record:
            return record.finished(tasks, declared.link(tasks, edges)[0])

    assert ask(finished=[0, 1, 2]) == {0, 1, 2}
    return ask


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (lambda folder: (folder / "source").write_text("other text"), set()),
        (lambda folder: (folder / "two").unlink(), {0}),
        (
            lambda f: (f / "chain.yaml").write_text(CHAIN.replace("], after", ", -B], after")),
            {0, 1},
        ),
    ],
)
def test_a_change_repeats_the_tasks_that_it_reaches(still_finished, tmp_path, change, left):
    change(tmp_path)
    assert still_finished() == left


def test_a_task_that_began_again_outdates_itself_and_its_children(still_finished, tmp_path):
    with open(tmp_path / "chain.run/journal.jsonl", "a") as stream:
        stream.write('{"version": 1, "ta')
    assert still_finished(started=[1]) == {0}
    assert still_finished(finished=[1]) == {0, 1}


def test_two_runs_cannot_share_a_folder(tmp_path):
    with journal.opened(tmp_path, "a"), pytest.raises(KdqnError, match="Another run"):
        journal.opened(tmp_path, "a").__enter__()


@pytest.mark.parametrize(
    ("body", "flags", "message"),
    [
        (CHAIN, [], "task 'first' needs 'source', which no task writes"),
        ('<adag><job id="a" runtime="1"/></adag>', [], "task 'a' has no command"),
        (CHAIN, ["--scheduler", "tls://127.0.0.1:1"], "needs --tls-ca"),
        (CHAIN, ["--stack", "web"], "need --scheduler"),
    ],
)
def test_a_run_that_cannot_work_does_not_begin(tmp_path, capsys, body, flags, message):
    (tmp_path / "flow").write_text(body)
    assert main(["workflow", "run", f"{tmp_path}/flow", *flags]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "flow.run").exists()
