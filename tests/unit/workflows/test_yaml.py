import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows import reading, runtimes

PEGASUS = """
x-pegasus: {apiLang: python}
pegasus: 5.0.4
siteCatalog:
transformationCatalog:
  transformations:
  - name: blur
    sites: [{name: pool, pfn: "file:///opt/blur", profiles: {pegasus: {runtime: 7}}}]
jobs:
- type: job
  id: 007
  name: fetch
  arguments: [-n 2, "'a b'", 1.10]
  stdout: raw
  profiles: {pegasus: {runtime: "12.5", cores: 2}, env: {A: b}}
  uses: [{lfn: raw, type: output, metadata: {size: "2048"}, stageOut: false}]
- id: no
  name: blur
  uses: [{lfn: raw, type: input}, {lfn: hints, type: input, optional: true}]
- {id: last, name: blur, profiles: {pegasus: {runtime: 1}}}
jobDependencies:
- {id: no, children: [last]}
"""
OURS = """
tasks:
  b: {command: [tr, " ", no, 010], stdin: ./x, runtime: 2}
  a: {command: [/bin/date], stdout: x}
  c: {command: [/bin/date], after: [a, b]}
"""


@pytest.fixture
def write(tmp_path):
    def file(body, name="flow.yml"):
        (tmp_path / name).write_text(body)
        return tmp_path / name

    return file


def test_pegasus_yaml_gives_its_graph_and_commands(write):
    workflow = reading.read_workflow(write(PEGASUS))
    assert (workflow.tasks, workflow.runtimes) == (["007", "no", "last"], [12.5, 7, 1])
    assert workflow.parents == [{}, {0: 2048}, {1: 0}]
    fetch, blur, _ = reading.read_tasks(write(PEGASUS))[0]
    assert (fetch.command, fetch.streams) == (
        ["fetch", "-n", "2", "a b", "1.10"],
        {"stdout": "raw"},
    )
    assert (blur.command, list(blur.reads)) == (["/opt/blur"], ["raw"])


def test_our_yaml_links_tasks_by_their_files_and_keeps_arguments_as_written(write):
    assert reading.read_workflow(write(OURS)).parents == [{1: 0}, {}, {0: 0, 1: 0}]
    assert reading.read_tasks(write(OURS))[0][0].command == ["tr", " ", "no", "010"]


def test_runtimes_come_from_a_table_by_id_or_program(write):
    known = runtimes.read_runtimes(write("Task;Runtime\ndate;1,5\nflow/c;9\nb;\n", "times.csv"))
    assert reading.read_workflow(write(OURS), known).runtimes == [2, 1.5, 9]
    dax = write('<adag><job id="1" name="date"/></adag>')
    assert reading.read_workflow(dax, known).runtimes == [1.5]
    with pytest.raises(KdqnError, match="name none of its tasks"):
        reading.read_workflow(dax, {"other": 1})


def test_a_task_that_never_ran_is_guessed_from_its_program(write):
    tasks, _ = reading.read_tasks(write(OURS))
    tasks[1].runtime = 30
    runtimes.guess_the_rest(tasks)
    assert tasks[2].runtime == 30


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (PEGASUS.replace("type: job", "type: pegasusWorkflow"), "line 10, jobs.0.type: is a sub-"),
        (PEGASUS.replace('"12.5"', "soon"), "line 15, jobs.0.profiles.pegasus.runtime: 'soon'"),
        (PEGASUS.replace("[last]", "[lost]"), "unknown child, 'lost'"),
        (OURS.replace("[/bin/date], s", "date -u, s"), "line 4, tasks.a.command: must be a list"),
        (OURS.replace("after", "afterr"), "did you mean after"),
        (OURS.replace("after: [a, b]", "outputs: x"), "tasks.c: writes 'x', as a does"),
        (OURS.replace("runtime: 2", "stdout: x"), "both reads and writes"),
        (OURS.replace("stdout: x", "stdout: x, after: c"), "cycle"),
        (OURS.replace(", runtime: 2", ""), "give --runtimes"),
    ],
)
def test_a_fault_is_named(write, body, message):
    with pytest.raises(KdqnError, match=message):
        reading.read_workflow(write(body))
